"""Real servers on loopback ports. Each function skips the test where its server is not installed."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.hosts.helpers import free_port

PASSWORD = "correct-horse"
NTFY_TOKEN = "tk_" + "a" * 29


def _program(name, variable=""):
    found = os.environ.get(variable) or shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return found or pytest.skip(f"needs {name}: see .ci/setup.d/chat.sh")


@contextmanager
def _folder():
    """Not pytest's, which a server that gives up root cannot enter."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        Path(name).chmod(0o755)
        yield Path(name)


@contextmanager
def _serving(folder, port, *command):
    log, deadline = folder / "output", time.monotonic() + 150
    with log.open("wb") as out:
        env = {"PATH": os.environ["PATH"]}  # no proxy to go out through
        server = subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=out)
    try:
        while True:
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.05)
        yield
    finally:
        server.terminate()
        server.wait()


def certificate(folder):
    """A self-signed one for 127.0.0.1, and its key."""
    cert, key = folder / "cert.pem", folder / "key.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    command = [_program("openssl"), *options.split(), "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    key.chmod(0o644)
    return cert, key


@contextmanager
def dovecot(settings=""):
    """Yields its port, its folder, its certificate and its key. Any user logs in with `PASSWORD`."""
    program, port = _program("dovecot"), free_port()
    if os.geteuid():
        pytest.skip("Dovecot needs root")
    with _folder() as folder:
        (folder / "home").mkdir()
        shutil.chown(folder / "home", "nobody")
        cert, key = certificate(folder)
        (folder / "dovecot.conf").write_text(f"""
            base_dir = {folder}/run
            state_dir = {folder}/state
            log_path = /dev/stderr
            protocols = imap
            listen = 127.0.0.1
            ssl_cert = <{cert}
            ssl_key = <{key}
            auth_failure_delay = 0
            mail_location = maildir:~/Maildir
            {settings}
            passdb {{
              driver = static
              args = password={PASSWORD} nodelay=y
            }}
            userdb {{
              driver = static
              args = uid=nobody gid=nogroup home={folder}/home/%n
            }}
            service imap-login {{
              inet_listener imap {{
                port = {port}
              }}
              inet_listener imaps {{
                port = 0
              }}
            }}
        """)
        with _serving(folder, port, program, "-F", "-c", folder / "dovecot.conf"):
            yield port, folder, cert, key


@contextmanager
def radicale(password):
    """Yields its address. The user `ann` logs in with this password, and so does `ann0` up to `ann99`."""
    pytest.importorskip("radicale")
    with _folder() as folder:
        (folder / "users").write_text("".join(f"ann{number}:{password}\n" for number in ("", *range(100))))
        port = free_port()
        options = f"""--config= --server-hosts=127.0.0.1:{port} --storage-filesystem-folder=data --auth-type=htpasswd
            --auth-htpasswd-filename=users --auth-htpasswd-encryption=plain --auth-delay=0"""
        with _serving(folder, port, sys.executable, "-m", "radicale", *options.split()):
            yield f"http://127.0.0.1:{port}"


@contextmanager
def ngircd():
    """Yields its plain port, its TLS port and its certificate."""
    program, port, secure = _program("ngircd"), free_port(), free_port()
    with _folder() as folder:
        cert, key = certificate(folder)
        sections = {
            "Global": f"Name = irc.test\nInfo = test\nListen = 127.0.0.1\nPorts = {port}\nPassword = {PASSWORD}",
            "Limits": "MaxConnectionsIP = 0\nMaxPenaltyTime = 0\nMaxNickLength = 30",
            "Options": "PAM = no\nIdent = no\nDNS = no",
            "Operator": f"Name = root\nPassword = {PASSWORD}",
            "SSL": f"CertFile = {cert}\nKeyFile = {key}\nPorts = {secure}",
        }
        (folder / "ngircd.conf").write_text("".join(f"[{name}]\n{body}\n" for name, body in sections.items()))
        with _serving(folder, secure, program, "-n", "-f", folder / "ngircd.conf"):
            yield port, secure, cert


@contextmanager
def synapse():
    """Yields its address. Anyone may register. It knows no other server, not even for keys."""
    program, port = _program("synapse_homeserver", "FAMULUS_TEST_SYNAPSE"), free_port()
    free = {"per_second": 1000, "burst_count": 1000}
    config = {
        "server_name": "localhost",
        "report_stats": False,
        "signing_key": "ed25519 test " + "A" * 43,
        "media_store_path": "media",
        "macaroon_secret_key": "test",
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "listeners": [
            {"port": port, "type": "http", "bind_addresses": ["127.0.0.1"], "resources": [{"names": ["client"]}]}
        ],
        "trusted_key_servers": [],
        "federation_domain_whitelist": [],
        "send_federation": False,
        "enable_registration": True,
        "enable_registration_without_verification": True,
        "bcrypt_rounds": 4,
        "presence": {"enabled": False},
        "caches": {"sync_response_cache_duration": 0},
        **dict.fromkeys(("rc_message", "rc_registration", "rc_room_creation"), free),
        "rc_login": dict.fromkeys(("address", "account", "failed_attempts"), free),
        "rc_joins": {"local": free},
        "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), free),
    }
    with _folder() as folder:
        (folder / "synapse.yaml").write_text(json.dumps(config))
        with _serving(folder, port, program, "-c", "synapse.yaml"):
            yield f"http://127.0.0.1:{port}"


@contextmanager
def ntfy():
    """Yields its address. Topics that start with `open` are anyone's, and the rest need `NTFY_TOKEN`."""
    program, port = _program("ntfy", "FAMULUS_TEST_NTFY"), free_port()
    config = {
        "base-url": f"http://127.0.0.1:{port}",
        "listen-http": f"127.0.0.1:{port}",
        "cache-file": "cache.db",
        "attachment-cache-dir": "files",
        "auth-file": "users.db",
        "auth-default-access": "deny-all",
        "auth-users": [f"me:$2a$10${'.' * 53}:admin"],
        "auth-tokens": [f"me:{NTFY_TOKEN}"],
        "auth-access": ["everyone:open*:rw"],
        "visitor-request-limit-exempt-hosts": "127.0.0.1",
        "visitor-subscription-limit": 1000,
    }
    with _folder() as folder:
        (folder / "ntfy.yml").write_text(json.dumps(config))
        with _serving(folder, port, program, "serve", "--config", "ntfy.yml"):
            yield config["base-url"]
