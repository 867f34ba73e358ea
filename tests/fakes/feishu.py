"""Feishu's API and long connection. Events that are not acknowledged come again on the next connection."""

import json
import time

from tests.fakes.bots import APP, SECRET, FakePlatform, Shown, as_seen
from tests.fakes.protos import messages

BOT, GROUP = "ou_bot", "oc_group"
_PB = messages(
    "feishu",
    Header="key:string!:1 value:string!:2",
    Frame="SeqID:uint64!:1 LogID:uint64!:2 service:int32!:3 method:int32!:4 headers:Header*:5 payload:bytes:8",
)
_FRAME_BYTES = 300  # so that most events take several


class FakeFeishu(FakePlatform):
    def __init__(self):
        super().__init__()
        self.history, self.unacknowledged, self.uuids = [], {}, {}

    def chat_of(self, user, group=False):
        return GROUP if group else user.replace("ou_", "oc_")

    def say(self, text, *, user, group=False, mention=False, file=None, **fields):
        self.push(self.event("im.message.receive_v1", self.written(text, user, group, mention, file, **fields)))
        return self.history[-1]["message_id"]

    def written(self, text, user, group=False, mention=False, file=None, **fields):
        """It enters the chat's history, and no event tells of it."""
        content = (
            {"file_key": self.keep(file[1]), "file_name": file[0]} if file else {"text": "@_user_1 " * mention + text}
        )
        message = {
            "message_id": self.new_id("om_"),
            "chat_id": self.chat_of(user, group),
            "create_time": str(int(time.time() * 1000) + len(self.history)),
            "chat_type": "group" if group else "p2p",
            "message_type": "file" if file else "text",
            "content": json.dumps(content),
            "mentions": [{"key": "@_user_1", "id": {"open_id": BOT}, "name": "Famulus"}] * mention,
        } | fields
        listed = {k: v for k, v in message.items() if k not in ("chat_type", "message_type", "content")} | {
            "msg_type": message["message_type"],
            "body": {"content": message["content"]},
            "sender": {"id": user, "id_type": "open_id", "sender_type": "user"},
            "mentions": [mention | {"id": mention["id"]["open_id"]} for mention in message["mentions"]],
        }
        self.history.append(listed)
        return {"sender": {"sender_id": {"open_id": user}, "sender_type": "user"}, "message": message}

    def press(self, shown, label, *, user):
        context = {"open_message_id": shown.id, "open_chat_id": self.chat_of(user)}
        press = {"operator": {"open_id": user}, "action": {"value": shown.buttons[label]}, "context": context}
        self.push(self.event("card.action.trigger", press))

    def event(self, kind, event):
        return {"schema": "2.0", "header": {"event_id": self.new_id("event"), "event_type": kind}, "event": event}

    def push(self, envelope):
        with self.lock:
            self.last = self.unacknowledged[id := self.new_id()] = envelope
            if self.live:
                self._deliver(id, envelope)

    def _deliver(self, id, envelope):
        data = json.dumps(envelope).encode()
        parts = [data[start : start + _FRAME_BYTES] for start in range(0, len(data), _FRAME_BYTES)]
        for seq, part in reversed(list(enumerate(parts))):
            headers = {"type": "event", "message_id": id, "trace_id": id, "sum": str(len(parts)), "seq": str(seq)}
            listed = [{"key": key, "value": value} for key, value in headers.items()]
            frame = _PB.Frame(SeqID=1, LogID=2**63 + 1, service=7, method=1, headers=listed, payload=part)
            self.live.send(frame.SerializeToString())

    def _converse(self, peer):
        with self.lock:
            self.live = peer
            for id, envelope in self.unacknowledged.items():
                self._deliver(id, envelope)
        for data in peer:
            frame = _PB.Frame.FromString(data)
            assert frame.IsInitialized() and frame.service == 7
            headers = {header.key: header.value for header in frame.headers}
            if headers["type"] == "ping":
                frame.headers[0].value = "pong"
                peer.send(frame.SerializeToString())
            elif json.loads(frame.payload)["code"] == 200:
                assert frame.LogID == 2**63 + 1
                with self.lock:
                    self.unacknowledged.pop(headers["message_id"], None)

    def serve(self, exchange):
        route = exchange.route.removeprefix("/open-apis")
        body = json.loads(exchange.raw) if exchange.raw.startswith(b"{") else {}
        if route == "/ws":
            return self._converse(self.accept(exchange))
        if route == "/callback/ws/endpoint":
            assert (body["AppID"], body["AppSecret"]) == (APP, SECRET)
            return _ok(URL=f"{self.ws_origin}/ws?device_id=1&service_id=7", ClientConfig={"PingInterval": 120})
        if route == "/auth/v3/tenant_access_token/internal":
            if (body["app_id"], body["app_secret"]) != (APP, SECRET):
                return {"code": 10014, "msg": "app secret invalid"}
            return {"code": 0, "tenant_access_token": self.new_token(), "expire": 7200}
        if exchange.headers["Authorization"].removeprefix("Bearer ") not in self.tokens:
            return {"code": 99991663, "msg": "Invalid access token"}, 400
        if self.quota_used_up:
            return {"code": 99991403, "msg": "This month's API call quota has been exceeded"}, 429
        match exchange.command, route.removeprefix("/im/v1").split("/")[1:]:
            case "GET", ["bot", "v3", "info"]:
                return {"code": 0, "bot": {"open_id": BOT, "app_name": "Famulus"}}
            case "POST", ["images"]:
                assert exchange.form["image_type"] == "message"
                return _ok(image_key=self.keep(exchange.form["image"][2]))
            case "POST", ["files"]:
                assert exchange.form["file_type"] in ("opus", "stream") and exchange.form["file_name"]
                return _ok(file_key=self.keep(exchange.form["file"][2]))
            case "GET", ["messages", _, "resources", key]:
                assert exchange.query["type"] in ("file", "image")
                return self.blobs[key][1]
            case "GET", ["messages", id]:
                return _ok(items=[item for item in self.history if item["message_id"] == id])
            case "GET", ["messages"]:
                return self._page(exchange.query)
            case "POST", ["messages"]:
                assert exchange.query["receive_id_type"] == {"ou": "open_id", "oc": "chat_id"}[body["receive_id"][:2]]
                return self._post(self.chat_of(body["receive_id"]), body)
            case "POST", ["messages", id, "reply"]:
                (parent,) = (item for item in self.history if item["message_id"] == id)
                return self._post(parent["chat_id"], body | {"parent": id})
            case "PATCH", ["messages", id]:
                for chat in self.chats.values():
                    chat[:] = [self._shown(id, "interactive", body) if shown.id == id else shown for shown in chat]
                return _ok()
        raise AssertionError("no such call")

    def _page(self, query):
        since, start = int(query["start_time"]) * 1000, int(query.get("page_token", 0))
        items = [i for i in self.history if i["chat_id"] == query["container_id"] and int(i["create_time"]) >= since]
        return _ok(items=items[start : start + 2], has_more=len(items) > start + 2, page_token=str(start + 2))

    def _post(self, chat, body):
        if self.refusals:
            return {"code": self.refusals.pop(0), "msg": "refused"}, 400
        if not (id := self.uuids.get(body.get("uuid"))):
            id = self.uuids[body.get("uuid") or object()] = self.new_id("om_")
            self.chats[chat].append(self._shown(id, body["msg_type"], body))
        return _ok(message_id=id)

    def _shown(self, id, kind, body):
        content = json.loads(body["content"])
        if kind != "interactive":
            return Shown(file=self.blobs[content["image_key" if kind == "image" else "file_key"]][1], id=id, raw=body)
        assert len(json.dumps(body, ensure_ascii=False).encode()) <= 30_000 and content["schema"] == "2.0"
        first, *rest = content["body"]["elements"]
        text = as_seen(first["content"]) if first["tag"] == "markdown" else first["text"]["content"]
        return Shown(text, None, {b["text"]["content"]: b["behaviors"][0]["value"] for b in rest}, id, body)


def _ok(**data):
    return {"code": 0, "msg": "success", "data": data}
