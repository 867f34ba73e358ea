"""Telegram's Bot API on a loopback port, with its length limits, markup rules and flood control.

Where $FAMULUS_EVAL_DATA has the API's specification, every request and every update is checked against it too.
"""

import html
import itertools
import json
import math
import re
import threading
import time
import urllib.error
import urllib.request
from collections import defaultdict, deque
from dataclasses import dataclass, field
from email import policy
from email.parser import BytesParser

from tests.fakes import specs
from tests.fakes.chat import Loopback

TOKEN = "4242:test-token_that-opens-nothing-0123456789"
BOT = {"id": 4242, "is_bot": True, "first_name": "Famulus", "username": "famulus_bot"}
TAGS = {"b", "strong", "i", "em", "u", "ins", "s", "strike", "del", "a", "code", "pre", "blockquote", "tg-spoiler"}
UPLOAD_LIMITS = {"photo": 10 * 2**20, **dict.fromkeys(("document", "voice", "audio", "video"), 50 * 2**20)}


class Refusal(Exception):
    def __init__(self, description, status=400, **parameters):
        self.status, self.body = status, {"ok": False, "error_code": status, "description": description}
        self.body |= {"parameters": parameters} if parameters else {}


@dataclass
class Upload:
    name: str
    data: bytes


@dataclass
class Shown:
    """One of the bot's messages, as people see it now."""

    id: int
    chat: int
    thread: int | None
    text: str
    source: str
    buttons: dict
    reply_to: int | None = None
    kind: str = "text"
    file: Upload | None = None
    earlier: list = field(default_factory=list)


def specification():
    return specs.specification("telegram-bot-api")


def departures(value, fields, where):
    """How an object differs from the specification's fields."""
    known = {entry["name"]: entry for entry in fields}
    found = [f"{where} has no {name}" for name in value.keys() - known.keys()]
    found += [f"{where} needs {name}" for name, entry in known.items() if entry["required"] and name not in value]
    wrong = [name for name in value if name in known and not any(_is(value[name], t) for t in known[name]["types"])]
    return found + [f"{where}.{name} is no {known[name]['types']}: {value[name]!r}" for name in wrong]


def _is(value, kind):
    if kind.startswith("Array of "):
        return isinstance(value, list) and all(_is(item, kind.removeprefix("Array of ")) for item in value)
    if simple := {"Integer": int, "String": str, "Boolean": bool, "Float": float, "InputFile": Upload}.get(kind):
        return type(value) is simple
    declared = specification()["types"][kind]
    if "subtypes" in declared:
        return any(_is(value, subtype) for subtype in declared["subtypes"])
    return isinstance(value, dict) and not departures(value, declared.get("fields", ()), kind)


def units(text):
    return len(text.encode("utf-16-le")) // 2


def visible(source):
    """The text of Telegram's HTML, which has few tags, four named entities and no bare `<`."""
    text, stack = [], []
    for token in re.split(r"(<[^<>]*>)", source):
        if not (tag := re.fullmatch(r'<(/?)([\w-]+)((?: [\w-]+="[^"]*")*)>', token)):
            if re.search(r"[<>]|&(?!(?:lt|gt|amp|quot|#\d+|#x[\da-f]+);)", token):
                raise Refusal("Bad Request: can't parse entities: unescaped character")
            text.append(html.unescape(token))
        elif tag[2] not in TAGS or (not tag[1] and tag[2] == "blockquote" and "blockquote" in stack):
            raise Refusal(f'Bad Request: can\'t parse entities: Unsupported start tag "{tag[2]}"')
        elif not tag[1]:
            stack.append(tag[2])
        elif not stack or stack.pop() != tag[2]:
            raise Refusal("Bad Request: can't parse entities: Unmatched end tag")
    if stack:
        raise Refusal("Bad Request: can't parse entities: Can't find end tag corresponding to start tag")
    return "".join(text)


class FakeTelegram(Loopback):
    """A private chat's id is its user's, and a group's is negative."""

    def __init__(self):
        super().__init__()
        self.shown, self.calls, self.unconfirmed, self.files = [], [], [], {}
        self.violations = []
        """Requests that were malformed or came too fast. A test ends with none."""
        self.troubles = defaultdict(deque)
        """By method: a `Refusal`, "drop" to act and then hang up, or an `Event` to act and then wait for."""
        self.downloads = {}
        """By file id: an `Event` that the download waits for."""
        self.webhook = None
        self._changed = threading.Condition()
        self._ids, self.new_update_id = itertools.count(1), itertools.count(700).__next__
        self._sent_at, self._poller = defaultdict(list), None

    def __exit__(self, *_):
        self.closing.set()
        with self._changed:
            self._changed.notify_all()
        super().__exit__()

    # What people do.

    def say(self, text="", *, user=1, chat=None, topic=None, name=None, bot=False, **fields):
        """Returns the update."""
        chat = chat or user
        message = {
            "message_id": next(self._ids),
            "date": int(time.time()),
            "chat": {"id": chat, "type": "private" if chat > 0 else "supergroup"},
            "from": {"id": user, "is_bot": bot, "first_name": name or f"User{user}"},
            **({"caption" if fields.keys() & UPLOAD_LIMITS else "text": text} if text else {}),
            **({"message_thread_id": topic, "is_topic_message": True} if topic else {}),
        }
        return self.push({"update_id": self.new_update_id(), "message": message | fields})

    def file(self, data, **fields):
        """What a message says about a file."""
        self.files[id := f"file{next(self._ids)}"] = data
        return {"file_id": id, "file_unique_id": id, "file_size": len(data), **fields}

    def press(self, shown, label, *, user=1):
        person = {"id": user, "is_bot": False, "first_name": f"User{user}"}
        query = {"id": str(next(self._ids)), "from": person, "chat_instance": "1", "data": shown.buttons[label]}
        return self.push({"update_id": self.new_update_id(), "callback_query": query | {"message": self.quote(shown)}})

    def quote(self, shown):
        chat = {"id": shown.chat, "type": "private" if shown.chat > 0 else "supergroup"}
        topic = {"message_thread_id": shown.thread, "is_topic_message": True} if shown.thread else {}
        return {
            "message_id": shown.id,
            "date": int(time.time()),
            "chat": chat,
            "from": BOT,
            "text": shown.text,
            **topic,
        }

    def push(self, update):
        assert not specification() or _is(update, "Update"), update
        with self._changed:
            self.unconfirmed.append(update)
            self._changed.notify_all()
        return update

    def call_webhook(self, update, secret=None):
        """The status that the bot answers with."""
        headers = {"X-Telegram-Bot-Api-Secret-Token": secret or self.webhook["secret_token"]}
        body = update if isinstance(update, bytes) else json.dumps(update).encode()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(urllib.request.Request(self.webhook["url"], body, headers), timeout=30) as response:
                return response.status
        except urllib.error.HTTPError as error:
            with error:
                return error.code

    def messages(self, chat=1):
        return [shown for shown in self.shown if shown.chat == chat]

    def texts(self, chat=1):
        return [shown.text for shown in self.messages(chat)]

    def called(self, method):
        return [fields for name, fields in self.calls if name == method]

    # What the bot does.

    def handle(self, exchange):
        if download := re.fullmatch(rf"/file/bot{TOKEN}/(\w+)", exchange.path):
            if gate := self.downloads.get(download[1]):
                gate.wait(60)
            return exchange.answer(self.files[download[1]])
        token, _, method = exchange.path.removeprefix("/bot").partition("/")
        fields = _fields(exchange)
        with self._changed:
            self.calls.append((method, fields))
            trouble = self.troubles[method].popleft() if self.troubles[method] else None
            if token != TOKEN:
                trouble = Refusal("Unauthorized", 401)
            try:
                result = None if isinstance(trouble, Refusal) else self._call(method, fields)
            except Refusal as refusal:
                trouble = refusal
                if refusal.status != 409 and not re.search("not modified|not found", refusal.body["description"]):
                    self.violations.append(f"{method}: {refusal.body['description']}")
        if isinstance(trouble, Refusal):
            return exchange.answer(trouble.body, trouble.status)
        if trouble == "drop" or (trouble and not trouble.wait(60)):
            raise ConnectionAbortedError
        return exchange.answer({"ok": True, "result": result})

    def _call(self, method, fields):
        spec = specification()
        wrong = departures(fields, spec["methods"][method].get("fields", ()), method) if spec else []
        _require(not wrong, "; ".join(wrong))
        match method:
            case "getMe":
                return BOT
            case "getUpdates":
                return self._updates(fields)
            case "setWebhook" | "deleteWebhook":
                _require(not fields.get("drop_pending_updates"), "updates would be lost")
                _require(re.fullmatch(r"[\w-]{1,256}", fields.get("secret_token", "x"), re.ASCII), "bad secret token")
                self.webhook = fields if method == "setWebhook" else None
            case "setMyCommands":
                _require(all(re.fullmatch("[a-z0-9_]{1,32}", c["command"]) for c in fields["commands"]), "bad command")
            case "getFile":
                _require(len(self.files[fields["file_id"]]) <= 20 * 2**20, "file is too big")
                return {"file_id": fields["file_id"], "file_unique_id": "u", "file_path": fields["file_id"]}
            case "editMessageText":
                return self._edit(fields)
            case "sendChatAction" | "answerCallbackQuery" | "answerGuestQuery" | "answerInlineQuery":
                pass
            case _ if method == "sendMessage" or method.removeprefix("send").lower() in UPLOAD_LIMITS:
                return self._send(method.removeprefix("send").lower(), fields)
            case _:
                raise Refusal("Not Found", 404)
        return True

    def _updates(self, fields):
        if self.webhook:
            raise Refusal("Conflict: can't use getUpdates method while webhook is active", 409)
        self.unconfirmed = [u for u in self.unconfirmed if u["update_id"] >= fields.get("offset", 0)]
        self._poller = poller = object()
        self._changed.notify_all()
        ended = lambda: self._poller is not poller or self.closing.is_set()  # noqa: E731
        self._changed.wait_for(lambda: self.unconfirmed or ended(), fields.get("timeout", 0))
        if ended():
            raise Refusal("Conflict: terminated by other getUpdates request", 409)
        return self.unconfirmed[:100]

    def _send(self, kind, fields):
        chat, file = int(fields["chat_id"]), fields.get(kind)
        _require(fields.get("message_thread_id") != 1, "message thread is invalid")
        _require(not file or 0 < len(file.data) <= UPLOAD_LIMITS[kind], "file is empty or too big")
        source, text, buttons = _content(fields, "caption" if file else "text")
        self._count(chat)
        shown = Shown(next(self._ids), chat, fields.get("message_thread_id"), text, source, buttons, file=file)
        shown.kind, shown.reply_to = kind if file else "text", fields.get("reply_parameters", {}).get("message_id")
        self.shown.append(shown)
        return self.quote(shown)

    def _edit(self, fields):
        place = int(fields["chat_id"]), fields["message_id"]
        shown = next((shown for shown in self.shown if (shown.chat, shown.id) == place), None)
        _require(shown, "message to edit not found")
        source, text, buttons = _content(fields, "text")
        _require((source, buttons) != (shown.source, shown.buttons), "message is not modified")
        self._count(shown.chat)
        shown.earlier.append(shown.text)
        shown.source, shown.text, shown.buttons = source, text, buttons
        return self.quote(shown)

    def _count(self, chat):
        """About one a second in a chat and 30 over all, with short bursts, and 20 a minute in a group."""
        now = time.monotonic()
        for key, limit, seconds in ((chat, 9, 5), ("all", 95, 2), *([(chat, 20, 60)] if chat < 0 else [])):
            recent = [at for at in self._sent_at[key] if at > now - seconds]
            if len(recent) >= limit:
                wait = math.ceil(recent[0] + seconds - now)
                raise Refusal(f"Too Many Requests: retry after {wait}", 429, retry_after=wait)
        self._sent_at[chat].append(now)
        self._sent_at["all"].append(now)


def _require(condition, complaint):
    if not condition:
        raise Refusal(f"Bad Request: {complaint}")


def _content(fields, name):
    _require(fields.get("parse_mode") in (None, "HTML"), "this fake only reads HTML")
    source = fields.get(name, "")
    text = (visible(source) if fields.get("parse_mode") else source).strip()
    _require(text or name == "caption", "message text is empty")
    _require(units(text) <= (4096 if name == "text" else 1024), f"message {name} is too long")
    keys = [key for row in fields.get("reply_markup", {}).get("inline_keyboard", ()) for key in row]
    _require(all(key["text"] and 0 < len(key["callback_data"].encode()) <= 64 for key in keys), "BUTTON_DATA_INVALID")
    return source, text, {key["text"]: key["callback_data"] for key in keys}


def _fields(exchange):
    kind = exchange.headers.get("Content-Type", "")
    if not kind.startswith("multipart/"):
        return json.loads(exchange.raw or "{}")
    fields = {}
    form = BytesParser(policy=policy.HTTP).parsebytes(f"Content-Type: {kind}\r\n\r\n".encode() + exchange.raw)
    for part in form.iter_parts():
        name, data = part.get_param("name", header="content-disposition"), part.get_payload(decode=True)
        if part.get_filename():
            fields[name] = Upload(part.get_filename(), data)
        else:
            fields[name] = data.decode() if name in ("chat_id", "caption", "parse_mode") else json.loads(data)
    return fields
