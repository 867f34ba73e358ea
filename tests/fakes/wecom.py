"""WeCom's long connection for AI bots, and its API and callbacks for self-built apps."""

import base64
import hashlib
import json
import os
from urllib.parse import quote

import httpx2

from tests.fakes.bots import APP, SECRET, FakePlatform, Shown, as_seen, sealed

GROUP, COMPANY, TOKEN = "wrGroup", "ww1", "callback-token"
_KEY = bytes(range(32))
AES_KEY = base64.b64encode(_KEY).decode().rstrip("=")


class FakeWeCom(FakePlatform):
    garbles_pongs = True
    groups_take_only_replies = False
    """The maker's SDK says that a bot may post in a group at will, but some users report that it is refused."""

    def __init__(self):
        super().__init__()
        self._uploads, self._requests = {}, {}

    def chat_of(self, user, group=False):
        return GROUP if group else user

    def say(self, text, *, user, group=False, mention=False, file=None, **fields):
        if group and not mention:
            return
        said = {"msgtype": "text", "text": {"content": "@Famulus " * mention + text}}
        if file:
            key = self.keep(sealed(file[1], _KEY, _KEY[:16], 32), quote(file[0]))
            said = {"msgtype": "file", "file": {"url": self.link(key), "aeskey": AES_KEY}}
        place = {"chattype": "group", "chatid": GROUP} if group else {"chattype": "single"}
        self.push({"msgid": self.new_id(), "aibotid": APP, "from": {"userid": user}} | place | said | fields)

    def press(self, shown, label, *, user):
        event = {"eventtype": "template_card_event", "template_card_event": {"event_key": shown.buttons[label]}}
        self.push({"msgid": self.new_id(), "from": {"userid": user}, "msgtype": "event", "event": event})

    def push(self, body):
        self.last, command = body, "aibot_event_callback" if "event" in body else "aibot_msg_callback"
        id = self.new_id()
        if "event" not in body:  # only a message can be replied to
            self._requests[self.live, id] = body.get("chatid") or body["from"]["userid"]
        self.live.send({"cmd": command, "headers": {"req_id": id}, "body": body})

    def serve(self, exchange):
        for frame in map(json.loads, peer := self.accept(exchange)):
            answer = self._answer(peer, frame["cmd"], frame["headers"]["req_id"], frame.get("body"))
            peer.send({"headers": frame["headers"], "errcode": 0, "errmsg": "ok"} | answer)

    def _answer(self, peer, command, id, body):
        if command == "aibot_subscribe":
            if (body["bot_id"], body["secret"]) != (APP, SECRET):
                return {"errcode": 853000, "errmsg": "invalid bot_id or secret"}
            if self.live:
                self.push({"msgtype": "event", "event": {"eventtype": "disconnected_event"}})
            self.live = peer
            return {}
        assert peer is self.live
        match command.removeprefix("aibot_"):
            case "send_msg" if self.refusals:
                return {"errcode": self.refusals.pop(0), "errmsg": "refused"}
            case "send_msg" if self.groups_take_only_replies and body["chatid"] == GROUP:
                return {"errcode": 600039, "errmsg": "device type not support"}
            case "respond_msg" if (peer, id) not in self._requests:
                return {"errcode": 846605, "errmsg": "invalid req_id"}
            case "send_msg" | "respond_msg":
                chat = self._requests.get((peer, id)) or body["chatid"]
                self.chats[chat].append(self._shown(body["msgtype"], body[body["msgtype"]])._replace(raw=body))
            case "upload_media_init":
                self._uploads[id := self.new_id()] = (body, [None] * body["total_chunks"])
                return {"body": {"upload_id": id}}
            case "upload_media_chunk":
                chunk = self._uploads[body["upload_id"]][1][body["chunk_index"]] = base64.b64decode(body["base64_data"])
                assert len(chunk) <= 512 * 1024
            case "upload_media_finish":
                plan, chunks = self._uploads[body["upload_id"]]
                data = b"".join(chunks)
                assert (len(data), hashlib.md5(data).hexdigest()) == (plan["total_size"], plan["md5"])
                return {"body": {"media_id": self.keep(data)}}
            case other:
                assert other == "ping"
        return {}

    def _shown(self, kind, content):
        if kind == "markdown":
            assert len(content["content"].encode()) <= 20480
            return Shown(as_seen(content["content"]))
        if kind == "template_card":
            assert content["task_id"] and content["main_title"] and len(content["button_list"]) <= 6
            return Shown(buttons={button["text"]: button["key"] for button in content["button_list"]})
        return Shown(file=self.blobs[content["media_id"]][1])


class FakeWeComApp(FakePlatform):
    callback_url = ""

    def chat_of(self, user, group=False):
        return user

    async def say(self, text, *, user, group=False, mention=False, file=None):
        said = {"MsgType": "text", "Content": text}
        if file:
            said = {"MsgType": "file", "MediaId": self.keep(file[1]), "FileName": file[0]}
        assert await self.push({"FromUserName": user.title(), "MsgId": self.new_id(), "AgentID": APP} | said) == 200

    async def push(self, fields, **forgery):
        self.last = fields
        query, body = self.callback(fields, **forgery)
        async with httpx2.AsyncClient(trust_env=False, verify=False) as client:
            return (await client.post(self.callback_url, params=query, content=body)).status_code

    def callback(self, fields, **forgery):
        query, text = self.seal(_xml(fields), **forgery)
        return query, _xml({"ToUserName": COMPANY, "Encrypt": text})

    def seal(self, text, token=TOKEN, company=COMPANY):
        plain = os.urandom(16) + len(text.encode()).to_bytes(4) + text.encode() + company.encode()
        encrypted = base64.b64encode(sealed(plain, _KEY, _KEY[:16], 32)).decode()
        query = {"timestamp": "1700000000", "nonce": self.new_id()}
        signature = hashlib.sha1("".join(sorted([token, encrypted, *query.values()])).encode()).hexdigest()
        return query | {"msg_signature": signature}, encrypted

    def serve(self, exchange):
        route, query = exchange.route.removeprefix("/cgi-bin/"), exchange.query
        if route == "gettoken":
            if (query["corpid"], query["corpsecret"]) != (COMPANY, SECRET):
                return {"errcode": 40001, "errmsg": "invalid credential"}
            return {"errcode": 0, "access_token": self.new_token(), "expires_in": 7200}
        if query["access_token"] not in self.tokens:
            return {"errcode": 42001, "errmsg": "access_token expired"}
        if route == "media/get":
            return self.blobs.get(query["media_id"], ("", {"errcode": 40007, "errmsg": "invalid media_id"}))[1]
        if route == "media/upload":
            assert query["type"] in ("image", "file")
            return {"errcode": 0, "media_id": self.keep(exchange.form["media"][2])}
        if self.refusals:
            return {"errcode": self.refusals.pop(0), "errmsg": "refused"}
        body = json.loads(exchange.raw)
        content = body[body["msgtype"]]
        text, file = content.get("content", ""), self.blobs.get(content.get("media_id"), ("", None))[1]
        assert route == "message/send" and body["agentid"] == int(APP) and len(text.encode()) <= 2048
        self.chats[body["touser"].lower()].append(Shown(text, file, raw=body))
        return {"errcode": 0, "errmsg": "ok"}


def _xml(fields):
    return f"<xml>{''.join(f'<{name}><![CDATA[{value}]]></{name}>' for name, value in fields.items())}</xml>"
