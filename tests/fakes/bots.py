"""What the fakes of Feishu, DingTalk, WeCom, Weixin, QQ and Yuanbao share."""

import itertools
import threading
from collections import defaultdict
from typing import Any, NamedTuple

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from markdown_it import MarkdownIt

from tests.fakes.sockets import SocketServer

APP, SECRET = "1000002", "the-secret"
_MARKDOWN = MarkdownIt("commonmark")


class Shown(NamedTuple):
    """One of the bot's messages."""

    text: str = ""
    file: bytes | None = None
    buttons: dict = {}
    """What each label stands for."""
    id: str = ""
    raw: Any = None


class FakePlatform(SocketServer):
    """Subclasses write `serve(exchange)`, where a failed assertion is a breach of the protocol."""

    def __init__(self):
        super().__init__()
        self.chats, self.blobs, self.tokens, self.violations = defaultdict(list), {}, set(), []
        self.refusals = []
        """The error codes that the next posts get."""
        self.quota_used_up = False
        self.lock, self.live, self.last = threading.RLock(), None, None
        self._numbers = itertools.count(1)

    def handle(self, exchange):
        try:
            if exchange.route.startswith("/blob/"):
                name, data = self.blobs[exchange.route.removeprefix("/blob/")]
                return exchange.answer(data, headers={"Content-Disposition": f'attachment; filename="{name}"'})
            if (answer := self.serve(exchange)) is not None:
                exchange.answer(*answer if isinstance(answer, tuple) else (answer,))
        except (AssertionError, LookupError, ValueError) as error:
            self.violations.append(f"{exchange.path}: {error!r}")
            exchange.close_connection = True
            exchange.answer({}, 400)

    def new_id(self, prefix=""):
        return f"{prefix}{next(self._numbers)}"

    def new_token(self):
        self.tokens.add(token := self.new_id("token"))
        return token

    def keep(self, data, name="blob"):
        self.blobs[key := self.new_id("blob")] = (name, data)
        return key

    def link(self, key):
        return f"{self.origin}/blob/{key}"


def as_seen(markdown):
    """Tags vanish, as they would in an app that took them for markup."""
    blocks = []
    for token in _MARKDOWN.parse(markdown):
        parts = [token] if token.type == "fence" else token.children or ()
        blocks.append("".join("\n" if "break" in p.type else p.content for p in parts if p.type != "html_inline"))
    return "\n".join(filter(None, blocks))


def sealed(data, key, iv=None, block=16):
    padding = block - len(data) % block
    return _aes(key, iv).encryptor().update(data + bytes([padding]) * padding)


def unsealed(data, key, iv=None):
    padded = _aes(key, iv).decryptor().update(data)
    return padded[: -padded[-1]]


def _aes(key, iv):
    return Cipher(algorithms.AES(key), modes.CBC(iv) if iv else modes.ECB())
