"""Slack's Web API and Socket Mode on a loopback port.

With the specifications at hand, each request's arguments and each event's envelope are checked against them.
"""

import itertools
import json
import re
import threading
import time
from collections import defaultdict, deque

from famulus.channels.slack import APP
from tests.fakes.sockets import SocketServer
from tests.fakes.specs import departures, specification

BOT_TOKEN, APP_TOKEN, BOT, GENERAL = "xoxb-opens-nothing", "xapp-opens-nothing", "UBOT", "C1"
NEWER_THAN_THE_SPECIFICATION = ("apps.connections.open", "files.getUploadURLExternal", "files.completeUploadExternal")
SCOPE_FOR = {"chat": "chat:write", "files": "files:write", "users.info": "users:read", "conversations.open": "im:write"}


class Refusal(Exception):
    def __init__(self, error, status=200, headers=None, **more):
        self.status, self.headers, self.body = status, headers, {"ok": False, "error": error, **more}


def visible(text):
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


class FakeSlack(SocketServer):
    """The app was made from Famulus's manifest. The DM with user U1 is DU1."""

    def __init__(self):
        super().__init__()
        self.scopes = list(APP["oauth_config"]["scopes"]["bot"])
        self.rooms = {GENERAL: {"id": GENERAL, "name": "general", "is_member": True, "is_im": False}}
        self.history, self.files, self.acks = defaultdict(list), {}, {}
        self.violations, self.troubles, self.page_size = [], defaultdict(deque), 200
        self._lock, self._counter, self._latest = threading.RLock(), itertools.count(1), 0

    # What people do.

    def dm(self, user):
        return self.rooms.setdefault(f"D{user}", {"id": f"D{user}", "is_im": True, "user": user})["id"]

    def say(self, text, *, user="U1", room=None, file=None, **fields):
        """`text` is as Slack sends it. Returns the event."""
        if file:
            self.files[id := f"F{next(self._counter)}"] = file[1]
            about = {
                "id": id,
                "name": file[0],
                "size": len(file[1]),
                "url_private_download": f"{self.origin}/file/{id}",
            }
            fields |= {"subtype": "file_share", "files": [about]}
        return self._publish(room or self.dm(user), {"user": user, "text": text, **fields})

    def press(self, room, message, label, *, user="U1"):
        (button,) = (b for b in message["blocks"][-1]["elements"] if b["text"]["text"] == label)
        action = {"type": "block_actions", "actions": [{**button, "action_ts": self._ts()}], "message": message}
        return self.push("interactive", {**action, "user": {"id": user}, "channel": {"id": room}})

    def command(self, text, room, *, user="U1"):
        origin = {"channel_id": room, "user_id": user, "trigger_id": self._ts()}
        return self.push("slash_commands", {"command": "/famulus", "text": text, **origin})

    def event(self, event):
        ids = {"token": "t", "team_id": "T1", "api_app_id": "A1", "event_id": "Ev1", "authed_users": [BOT]}
        payload = {"type": "event_callback", "event": event, "event_time": int(time.time()), **ids}
        if spec := specification("slack-events-asyncapi"):
            assert not departures(payload, {"$ref": "#/components/schemas/GenericEventWrapper"}, spec)
        return self.push("events_api", payload)

    def push(self, kind, payload):
        """Returns the envelope's id. With no connection, it is lost."""
        id = f"envelope{next(self._counter)}"
        for peer in self.peers[-1:]:
            peer.send({"type": kind, "envelope_id": id, "payload": payload})
        return id

    def posts(self, room):
        return [message for message in self.history[room] if message.get("user") == BOT]

    # What the bot does.

    def handle(self, exchange):
        token = exchange.headers.get("Authorization", "").removeprefix("Bearer ")
        match exchange.route.strip("/").split("/"):
            case ["link"]:
                with self._lock:
                    (peer := self.accept(exchange)).send({"type": "hello", "num_connections": 1})
                for ack in map(json.loads, peer):
                    self.acks[ack["envelope_id"]] = ack.get("payload")
            case ["file", id]:
                exchange.answer(self.files[id]) if token == BOT_TOKEN else exchange.answer(b"", 403)
            case ["upload", id]:
                self.files[id] = exchange.raw
                exchange.answer(b"OK", headers={"Content-Type": "text/plain"})
            case ["api", method]:
                as_json = "json" in exchange.headers.get("Content-Type", "")
                arguments = exchange.query | (json.loads(exchange.raw or "{}") if as_json else exchange.form)
                try:
                    with self._lock:
                        result = self._call(method, token, arguments)
                except Refusal as refusal:
                    exchange.answer(refusal.body, refusal.status, refusal.headers)
                else:
                    exchange.answer({"ok": True, **result}, headers={"x-oauth-scopes": ",".join(self.scopes)})

    def _call(self, method, token, arguments):
        if token not in (BOT_TOKEN, APP_TOKEN):
            raise Refusal("invalid_auth")
        if (token == APP_TOKEN) != (method == "apps.connections.open"):
            raise Refusal("not_allowed_token_type")
        if (scope := SCOPE_FOR.get(method) or SCOPE_FOR.get(method.partition(".")[0])) and scope not in self.scopes:
            raise Refusal("missing_scope", needed=scope)
        if (spec := specification("slack-web-openapi-v2")) and method not in NEWER_THAN_THE_SPECIFICATION:
            (operation,) = spec["paths"][f"/{method}"].values()
            known = {p["name"]: p.get("required") for p in operation["parameters"] if p["name"] != "token"}
            self._require(arguments.keys() <= known.keys(), f"{method} does not take all of {list(arguments)}")
            self._require(all(name in arguments for name in known if known[name]), f"{method} needs more")
        if self.troubles[method]:
            raise self.troubles[method].popleft()
        if (room := arguments.get("channel") or arguments.get("channel_id")) and room not in self.rooms:
            raise Refusal("channel_not_found")
        return self._answer(method, room, arguments)

    def _answer(self, method, room, arguments):
        thread = {"thread_ts": arguments["thread_ts"]} if "thread_ts" in arguments else {}
        match method:
            case "auth.test":
                return {"user_id": BOT, "bot_id": "B1", "user": "famulus", "team": "Home"}
            case "apps.connections.open":
                return {"url": f"{self.ws_origin}/link?ticket=1"}
            case "users.info":
                return {"user": {"id": arguments["user"], "real_name": f"User {arguments['user']}"}}
            case "users.conversations":
                return self._page("channels", list(self.rooms.values()), arguments)
            case "conversations.info":
                return {"channel": self.rooms[room]}
            case "conversations.open":
                return {"channel": {"id": self.dm(arguments["users"])}}
            case "conversations.history":
                roots = [m for m in self.history[room] if m.get("thread_ts", m["ts"]) == m["ts"]]
                return self._page("messages", roots[::-1], arguments)
            case "conversations.replies":
                root, *replies = (m for m in self.history[room] if m.get("thread_ts") == arguments["ts"])
                return self._page("messages", [root, *(m for m in replies if m["ts"] > arguments["oldest"])], arguments)
            case "chat.postMessage":
                self._require(arguments.get("unfurl_links") is arguments.get("unfurl_media") is False, "it unfurls")
                return {
                    "ts": self._publish(room, {"user": BOT, "bot_id": "B1", **self._content(arguments), **thread})["ts"]
                }
            case "chat.update":
                self._require(len(arguments["text"].encode()) <= 4000, "msg_too_long")
                for message in (m for m in self.posts(room) if m["ts"] == arguments["ts"]):
                    message |= self._content(arguments)
                    return {}
                raise Refusal("message_not_found")
            case "files.getUploadURLExternal":
                id = f"F{next(self._counter)}"
                return {"file_id": id, "upload_url": f"{self.origin}/upload/{id}"}
            case "files.completeUploadExternal":
                files = json.loads(arguments["files"])
                self._publish(room, {"user": BOT, "text": "", "subtype": "file_share", "files": files, **thread})
                return {"files": files}
        return self._require(False, f"no method {method}")

    def _page(self, key, items, arguments):
        end = (start := int(arguments.get("cursor", 0))) + min(int(arguments["limit"]), self.page_size)
        return {key: items[start:end], "response_metadata": {"next_cursor": str(end) if end < len(items) else ""}}

    def _content(self, arguments):
        text, blocks = arguments["text"], arguments.get("blocks")
        self._require(0 < len(text) <= 4000, "msg_too_long")
        self._require(not re.search(r"<(?!https?://|mailto:)", text), f"a ping or a bare bracket in {text!r}")
        for block in blocks or ():
            self._require(len(block.get("text", {}).get("text", "")) <= 3000, "invalid_blocks")
            self._require(all(len(b["text"]["text"]) <= 75 for b in block.get("elements", ())), "invalid_blocks")
        return {"text": text, **({} if blocks is None else {"blocks": blocks})}

    def _require(self, condition, complaint):
        if not condition:
            self.violations.append(complaint)
            raise Refusal("invalid_arguments")

    def _ts(self):
        self._latest = max(self._latest + 1, time.time_ns() // 1000)
        return f"{self._latest // 10**6}.{self._latest % 10**6:06}"

    def _publish(self, room, fields):
        with self._lock:
            message = {"type": "message", "ts": self._ts(), **fields}
            for root in (m for m in self.history[room] if m["ts"] == fields.get("thread_ts")):
                root |= {"thread_ts": root["ts"], "latest_reply": message["ts"]}
            self.history[room].append(message)
            kind = "im" if self.rooms[room]["is_im"] else "channel"
            self.event(event := {**message, "channel": room, "channel_type": kind, "event_ts": message["ts"]})
            return event
