"""The proxy by itself, between a client and a server that are both in this process."""

import asyncio
import base64
import random
import socket
import ssl
from types import SimpleNamespace

import pytest

from famulus.core.errors import Refused
from famulus.core.reach import Route
from famulus.safety.network import proxy
from famulus.safety.network.authority import issue, serving

LOGIN = b"Proxy-Authorization: Basic " + base64.b64encode(b"famulus:token") + b"\r\n"


class Visitor:
    """It may read from one port of loopback, and is refused everything else."""

    def __init__(self, config, port=None):
        self.config, self.port = config, port

    async def may_tunnel(self, place):
        return False

    async def route(self, request):
        if not (request.reading and request.port == self.port):
            raise Refused("Not granted.")
        return Route(("127.0.0.1",))

    async def secrets_for(self, place, wanted, *, encrypted):
        return {}

    def was_sent_to(self, url, source):
        pass

    def note(self, trouble):
        pass


async def connected(visitor, context=None):
    """The client's streams, and the task that serves them."""

    async def no_server_of_its_own(port):
        return None

    near, far = socket.socketpair()
    far.setblocking(False)
    sandbox = SimpleNamespace(visitors={"token": visitor}, connect=no_server_of_its_own)
    return *await asyncio.open_connection(sock=near), asyncio.create_task(proxy.serve(far, sandbox, lambda _: context))


@pytest.mark.parametrize("ending", ["close", "abort"])
async def test_a_download_that_ends_with_its_connection_reaches_a_slow_reader_whole(setup, tmp_path, ending):
    authority, body = issue(), random.Random(1).randbytes(3 * 2**20)
    (trusted := tmp_path / "trusted.pem").write_bytes(authority[authority.index(b"-----BEGIN CERT") :])
    setup.env["SSL_CERT_FILE"] = str(trusted)
    context = serving(issue("site.test", authority), setup.config().home)

    def answer(listener):
        with context.wrap_socket(listener.accept()[0], server_side=True) as client:
            client.recv(2**16)
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + body)
            if ending == "close":
                client.unwrap()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        port, answering = listener.getsockname()[1], asyncio.create_task(asyncio.to_thread(answer, listener))
        reader, writer, served = await connected(Visitor(setup.config(), port), context)
        writer.write(b"CONNECT site.test:%d HTTP/1.1\r\nHost: site.test\r\n%b\r\n" % (port, LOGIN))
        await reader.readuntil(b"\r\n\r\n")
        await writer.start_tls(ssl.create_default_context(cafile=trusted), server_hostname="site.test")
        writer.write(b"GET / HTTP/1.1\r\nHost: site.test\r\n\r\n")
        await reader.readuntil(b"\r\n\r\n")
        received = bytearray()
        while piece := await reader.read(2**14):
            received += piece
            await asyncio.sleep(0)
        writer.close()
        await asyncio.gather(served, answering, return_exceptions=True)
    assert (len(received), received == body) == (len(body), True)


REQUESTS = (
    b"GET http://site.test/a?b=famulus.A.stand-in HTTP/1.1\r\nHost: site.test\r\n%b\r\n" % LOGIN,
    b"POST https://[::1]:8/ HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n%b\r\n1\r\na\r\n0\r\n\r\n" % LOGIN,
    b"CONNECT site.test:80 HTTP/1.1\r\nHost: a\r\n%b\r\nGET /a HTTP/1.1\r\nHost: a\r\nUpgrade: b\r\n\r\n" % LOGIN,
    b"POST http://a.test/git-upload-pack HTTP/1.1\r\nHost: a\r\nAuthorization: Basic YTpi\r\n%b"
    b"Content-Type: application/x-git-upload-pack-request\r\nContent-Length: 1\r\n\r\na" % LOGIN,
)
NOISE = (b"", b"\r\n", b" ", b"\0", b"\xff", b"[", b"]", b":", b"@", b"*", b"%", b"/", b"#", b".", b"9" * 9, b"a" * 300)


async def test_a_mangled_request_is_refused_or_dropped(setup):
    chance, visitor = random.Random(1), Visitor(setup.config())
    for _ in range(300):
        request = chance.choice(REQUESTS)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(request))
            request = request[:at] + chance.choice(NOISE) + request[at + chance.randint(0, 3) :]
        reader, writer, served = await connected(visitor)
        writer.write(request)
        writer.write_eof()
        await served
        try:
            answer = (await reader.read()).removeprefix(b"HTTP/1.1 200 Connected\r\n\r\n")
        except ConnectionResetError:
            answer = b""
        writer.close()
        assert answer[:12] in (b"", b"HTTP/1.1 400", b"HTTP/1.1 403", b"HTTP/1.1 407"), request
