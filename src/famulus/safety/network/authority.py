"""The certificate authority with which the proxy ends TLS. Only commands in the sandbox are told to trust it."""

import ssl
import tempfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from ipaddress import ip_address
from pathlib import Path

from famulus.core.home import Home
from famulus.safety.network.addresses import is_address
from famulus.support.files import write_atomically

_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO"),
    *("AWS_CA_BUNDLE", "DENO_CERT"),
)
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_CERTIFICATE = b"-----BEGIN CERTIFICATE-----"


class Authority:
    def __init__(self, home: Home) -> None:
        self._home, self._file = home, _folder(home) / "authority.pem"
        self.context_for = lru_cache(maxsize=128)(self._context_for)

    def variables(self, folder: Path, env: Mapping[str, str]) -> dict[str, str]:
        """Puts what is to be trusted in `folder`, which commands can read."""
        own = self._pem[self._pem.index(_CERTIFICATE) :]
        usual = (env.get("SSL_CERT_FILE"), ssl.get_default_verify_paths().cafile, *_SYSTEM_BUNDLES)
        extra = _first_of(env.get("NODE_EXTRA_CA_CERTS"))
        everything = [own, _first_of(*usual), *(_first_of(env.get(name)) for name in _VARIABLES), extra]
        bundle = _stored(folder, b"\n".join(dict.fromkeys(everything)))
        return dict.fromkeys(_VARIABLES, bundle) | {"NODE_EXTRA_CA_CERTS": _stored(folder, own + extra)}

    @cached_property
    def _pem(self) -> bytes:
        """Its key and its certificate. They are kept, so that a command needs no cryptography until it connects."""
        if _CERTIFICATE not in _first_of(str(self._file)):
            write_atomically(self._file, issue(), mode=0o600)
        return self._file.read_bytes()

    def _context_for(self, host: str) -> ssl.SSLContext:
        return serving(issue(host, self._pem), self._home)


def serving(pem: bytes, home: Home) -> ssl.SSLContext:
    """For ending TLS with this key and certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    _folder(home).mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=_folder(home)) as file:  # `ssl` reads keys only from files.
        file.write(pem)
        file.flush()
        context.load_cert_chain(file.name)
    return context


def issue(host: str = "", authority: bytes = b"") -> bytes:
    """A new key and its certificate, as PEM: for a host, or with no arguments for a new authority."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    signer = serialization.load_pem_private_key(authority, None) if authority else key
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    title = "Famulus proxy" if host else f"Famulus sandbox authority {x509.random_serial_number() % 2**32:08x}"
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, title)])
    builder = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(x509.load_pem_x509_certificate(authority).subject if authority else name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=800 if host else 36500))
        .add_extension(x509.BasicConstraints(ca=not host, path_length=None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )
    if host:
        subject = x509.IPAddress(ip_address(host)) if is_address(host) else x509.DNSName(host)
        builder = builder.add_extension(x509.SubjectAlternativeName([subject]), critical=False)
        builder = builder.add_extension(
            x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.SERVER_AUTH]), critical=False
        )
    else:
        signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        builder = builder.add_extension(signs_certificates, critical=True)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private + builder.sign(signer, hashes.SHA256()).public_bytes(pem)


def _folder(home: Home) -> Path:
    return home.cache.absolute() / "proxy"


def _stored(folder: Path, data: bytes) -> str:
    """Named by its contents, since two processes may each have made an authority."""
    if not (path := folder / f"{zlib.crc32(data):08x}.pem").exists():
        write_atomically(path, data)
    return str(path)


def _first_of(*paths: str | None) -> bytes:
    for path in filter(None, paths):
        with suppress(OSError):
            return Path(path).read_bytes()
    return b""
