"""A loopback server that speaks both HTTP, with every verb, and WebSocket."""

import json
import socket
import threading
from contextlib import suppress
from email import policy
from email.parser import BytesParser
from urllib.parse import parse_qsl, urlsplit

from wsproto import ConnectionType, WSConnection, events
from wsproto.utilities import LocalProtocolError

from tests.fakes.chat import Exchange, Loopback


class AnyVerb(Exchange):
    do_PUT = do_PATCH = do_DELETE = Exchange.do_POST

    @property
    def route(self):
        return urlsplit(self.path).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))

    @property
    def form(self):
        """A form in either encoding. A file is its name, its type and its bytes."""
        kind = self.headers.get("Content-Type", "")
        if not kind.startswith("multipart/"):
            return dict(parse_qsl(self.raw.decode(), keep_blank_values=True))
        fields = {}
        body = BytesParser(policy=policy.HTTP).parsebytes(f"Content-Type: {kind}\r\n\r\n".encode() + self.raw)
        for part in body.iter_parts():
            name, data = part.get_param("name", header="content-disposition"), part.get_payload(decode=True)
            fields[name] = (file, part.get_content_type(), data) if (file := part.get_filename()) else data.decode()
        return fields


class Peer:
    """The server's end of a WebSocket. Iterate over it for the client's messages. Any thread may send."""

    def __init__(self, exchange, garbles_pongs):
        exchange.close_connection, self._garbles_pongs = True, garbles_pongs
        self._socket, self._lock = exchange.connection, threading.RLock()
        self._protocol = WSConnection(ConnectionType.SERVER)
        self._protocol.initiate_upgrade_connection(list(exchange.headers.items()), exchange.path)
        self._emit(events.AcceptConnection())
        self.close_code = None
        """What the client closed it with."""

    def send(self, message):
        """Bytes and text go as they are, and anything else as JSON."""
        self._emit(events.Message(message if isinstance(message, bytes | str) else json.dumps(message)))

    def close(self, code=1000, reason=""):
        self._emit(events.CloseConnection(code, reason))

    def drop(self):
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def __iter__(self):
        parts = []
        while data := self._socket.recv(65536):
            with self._lock:
                self._protocol.receive_data(data)
                received = list(self._protocol.events())
            for event in received:
                if isinstance(event, events.Ping) and self._garbles_pongs:
                    self._socket.sendall(b"\x0a\x00")  # a control frame must be final, and this is not
                elif isinstance(event, events.Ping | events.CloseConnection):
                    self._emit(event.response())
                if isinstance(event, events.CloseConnection):
                    self.close_code = event.code
                    return
                if isinstance(event, events.Message):
                    parts.append(event.data)
                    if event.message_finished:
                        yield event.data[:0].join(parts)
                        parts = []

    def _emit(self, event):
        with self._lock, suppress(OSError, LocalProtocolError):
            self._socket.sendall(self._protocol.send(event))


class SocketServer(Loopback):
    """In `handle`, `accept(exchange)` makes a WebSocket of a request."""

    garbles_pongs = False

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = AnyVerb
        self.ws_origin = self.origin.replace("http", "ws")
        self.peers = []

    def accept(self, exchange):
        self.peers.append(peer := Peer(exchange, self.garbles_pongs))
        return peer

    def drop_connections(self):
        for peer in self.peers:
            peer.drop()

    def __exit__(self, *_):
        self.drop_connections()
        super().__exit__()
