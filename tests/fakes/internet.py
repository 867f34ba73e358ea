"""A proxy that answers for real hosts' names with fakes, so that built-in addresses are tested. It forwards nothing."""

import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.fakes.chat import Exchange, Loopback


class Tunnel(Exchange):
    def do_CONNECT(self):
        self.begin(200, {})
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            Exchange(inner, self.client_address, self.server)
        self.close_connection = True


class Internet(Loopback):
    """Give Famulus `env`."""

    def __init__(self, folder, hosts):
        super().__init__()
        self.RequestHandlerClass, self.hosts = Tunnel, hosts
        (pem := folder / "internet.pem").write_bytes(self_signed(hosts))
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(pem)
        self.env = {"HTTPS_PROXY": self.origin, "SSL_CERT_FILE": str(pem)}

    def handle(self, exchange):
        self.hosts[exchange.headers["Host"]].handle(exchange)


def self_signed(hosts):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=fake"), timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName(map(x509.DNSName, hosts)), critical=False)
    builder = builder.add_extension(x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return builder.sign(key, hashes.SHA256()).public_bytes(pem) + private
