"""The proxy between a client and a server that both say odd things, over pairs of sockets."""

import asyncio
import base64
import socket
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import patch

import h11
from hypothesis import example, given
from hypothesis import strategies as st

from famulus.core.errors import Refused
from famulus.core.reach import Route
from famulus.safety.network import proxy
from famulus.safety.network.stand_ins import Exchange, stand_in
from famulus.safety.network.upstream import Upstream
from tests.fuzz import fuzzed

SECRET, STAND_IN = b"open-sesame", stand_in("KEY").encode()
HOSTS = b"read.test:80 key.test:80 " * 4 + b"read.test other.test:80 read.test@a.test READ.test. [::1%25x]:80 [ :0 *.a"
HEADERS = [
    *(b"Content-Length: " + size for size in (b"0", b"7", b"00", b"-1", b"0, 7", b"9" * 30)),
    *(b"Transfer-Encoding: " + kind for kind in (b"chunked", b"Chunked ", b"gzip, chunked", b"identity")),
    *(b"Authorization: " + value for value in (STAND_IN, b"Basic " + base64.b64encode(STAND_IN), b"Basic =\xff")),
    *(b"Expect: 100-continue", b"Upgrade: websocket", b"Content-Encoding: gzip", b"Host: other.test", b" folded"),
    *(
        b"Location: http://[",
        b"Location: /" + SECRET,
        b"A: b\nContent-Length: 7",
        b"A : b",
        b"\x00",
        b"A: " + b"x" * 5000,
    ),
]
BODIES = [b"", b"PRIVATE", b"7\r\nPRIVATE\r\n0\r\nA: b\r\n\r\n", b"-1\r\n", b"PUT /PRIVATE HTTP/1.1\r\nHost: a\r\n\r\n"]
ANSWERS = [
    b"",
    SECRET,
    b"5\r\nopen-\r\n6;x\r\nsesame\r\n0\r\nA: " + SECRET + b"\r\n\r\n",
    b"HTTP/1.1 200 OK\r\n\r\n" + SECRET,
]
headers = st.lists(st.sampled_from(HEADERS), max_size=2).map(lambda lines: b"".join(line + b"\r\n" for line in lines))


@st.composite
def requests(draw):
    def one(words):
        return draw(st.sampled_from(words.split()))

    host, path = one(HOSTS), one(b"/ /a?b#c ?a //[ /\xff * /" + STAND_IN)
    opening = b"CONNECT %b HTTP/1.1\r\nHost: a\r\n\r\n" % host if draw(st.booleans()) else b""
    target = path if opening else b"http://" + host + path
    line = b" ".join([one(b"GET HEAD POST get CONNECT"), target, one(b"HTTP/1.1 HTTP/1.1 HTTP/1.0 HTTP/9")])
    return b"%b%b\r\nHost: a\r\n%b\r\n%b" % (opening, line, draw(headers), draw(st.sampled_from(BODIES)))


@st.composite
def answers(draw):
    status = draw(st.sampled_from([b"200 OK", b"302 " + SECRET, b"101 Up", b"100 Go", b"204", b"999 \xff", b"OK"]))
    return b"HTTP/1.1 %b\r\n%b\r\n%b" % (status, draw(headers), draw(st.sampled_from(ANSWERS)))


class Visitor:
    """read.test may be read, and key.test may be sent anything and the secret."""

    config = SimpleNamespace(env={})

    async def may_tunnel(self, place):
        return False

    async def route(self, request):
        if request.host != "key.test" and not (request.host == "read.test" and request.reading):
            raise Refused("Not granted.")
        return Route((request.host,))

    async def secrets_for(self, place, wanted, *, encrypted):
        return {"KEY": SECRET.decode()} if place.host == "key.test" else {}

    def was_sent_to(self, url, source):
        pass

    def note(self, trouble):
        pass


async def exchange(request, answer):
    """What each host was sent, and what the client got."""
    loop, servers = asyncio.get_running_loop(), {}

    def pair(first):
        ours, theirs = socket.socketpair()
        ours.sendall(first)
        ours.setblocking(False)
        theirs.setblocking(False)
        return ours, theirs

    async def rest(connection):
        data = b""
        with connection, suppress(ConnectionError):
            while piece := await loop.sock_recv(connection, 2**16):
                data += piece
        return data

    async def connect(upstream, addresses, tunnel=True):
        servers[addresses[0]], theirs = pair(answer)
        servers[addresses[0]].shutdown(socket.SHUT_WR)
        return theirs

    async def no_server(port):
        return None

    client, theirs = pair(request)
    leaving = loop.call_later(0.01, client.shutdown, socket.SHUT_WR)
    with patch.object(Upstream, "connect", connect):
        async with asyncio.timeout(30):
            await proxy.serve(theirs, SimpleNamespace(visitors={"": Visitor()}, connect=no_server), None)
            leaving.cancel()
            return {host: await rest(server) for host, server in servers.items()}, await rest(client)


@fuzzed
@given(requests(), answers())
@example(
    b"GET http://key.test/ HTTP/1.1\r\nHost: a\r\nA: %b\r\n\r\n" % STAND_IN,
    b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + ANSWERS[2],
)
def test_a_host_that_may_be_read_gets_one_request_without_a_body_and_the_client_no_secret(asked, answer):
    sent, got = asyncio.run(exchange(asked, answer))
    if read := sent.get("read.test"):
        (parser := h11.Connection(h11.SERVER)).receive_data(read)
        assert parser.next_event().method in (b"GET", b"HEAD")
        assert b"PRIVATE" not in read and SECRET not in read
    if to_its_host := sent.get("key.test"):
        is_http = b"\r\nHost: key.test\r\n" in to_its_host
        assert not is_http or (STAND_IN not in to_its_host and SECRET not in got)
        assert not (is_http and b"Transfer-Encoding" in got and b"sesame" in got)


letters = st.text("ab", min_size=2, max_size=5)


@fuzzed
@given(st.lists(letters, min_size=1, max_size=2), st.lists(st.text("abc", min_size=1, max_size=6), max_size=6))
@example(["ab", "abba"], ["cab", "bac"])
def test_every_byte_of_a_secret_is_masked_however_the_body_is_cut(secrets, pieces):
    body, masking = "".join(pieces), Exchange(dict(zip("AB", secrets, strict=False)))
    expected = list(body)
    for secret in secrets:
        for at in range(len(body)):
            if body.startswith(secret, at):
                expected[at : at + len(secret)] = "*" * len(secret)
    assert b"".join(masking.feed(piece.encode()) for piece in [*pieces, ""]).decode() == "".join(expected)
