"""Yuanbao's API and WebSocket, and the object store that its files pass through."""

import hashlib
import hmac
import json
from urllib.parse import quote, unquote

from tests.fakes.bots import APP, SECRET, FakePlatform, Shown, as_seen
from tests.fakes.protos import messages

BOT, GROUP = "bot_1", "4242"
PB = messages(
    "yuanbao",
    Head="cmdType:uint32:1 cmd:string:2 seqNo:uint32:3 msgId:string:4 module:string:5 needAck:bool:6 status:int32:10",
    ConnMsg="head:Head:1 data:bytes:2",
    AuthInfo="uid:string:1 source:string:2 token:string:3",
    AuthBindReq="bizId:string:1 authInfo:AuthInfo:2",
    Outcome="code:int32:1 message:string:2",
    PushMsg="cmd:string:1 module:string:2 msgId:string:3 data:bytes:4",
    Image="type:uint32:1 size:uint32:2 url:string:5",
    Content="text:string:1 data:string:4 image_info_array:Image*:8 url:string:10 "
    "file_size:uint32:11 file_name:string:12",
    Element="msg_type:string:1 msg_content:Content:2",
    ToPerson="to:string:2 sender:string:3 random:uint32:4 body:Element*:5",
    ToGroup="to:string:2 sender:string:3 random:string:5 body:Element*:6 refMsgId:string:7",
    Inbound="callback_command:string:1 from_account:string:2 group_code:string:6 msg_id:string:12 msg_body:Element*:13",
)


class FakeYuanbao(FakePlatform):
    garbles_pongs = True

    def __init__(self):
        super().__init__()
        self.receipts = []

    def chat_of(self, user, group=False):
        return GROUP if group else user

    def say(self, text, **options):
        self.push(json.dumps(self.message(text, **options)).encode())

    def message(self, text, *, user, group=False, mention=False, file=None):
        named = json.dumps({"elem_type": 1002, "text": "@Famulus", "user_id": BOT})
        body = [{"msg_type": "TIMCustomElem", "msg_content": {"data": named}}] * mention
        body.append({"msg_type": "TIMTextElem", "msg_content": {"text": text}})
        if file:
            content = {"url": self._resource(self.keep(file[1])), "file_name": file[0], "file_size": len(file[1])}
            body.append({"msg_type": "TIMFileElem", "msg_content": content})
        return {
            "callback_command": f"{'Group' if group else 'C2C'}.CallbackAfterSendMsg",
            "from_account": user,
            "group_code": GROUP * group,
            "msg_id": self.new_id(),
            "msg_body": body,
        }

    def push(self, data):
        self.last, head = data, {"cmdType": 2, "cmd": "inbound_message", "msgId": self.new_id(), "needAck": True}
        self.live.send(PB.ConnMsg(head=head, data=data).SerializeToString())

    def _resource(self, key):
        return f"{self.origin}/api/resource/download?resourceId={key}"

    def _converse(self, peer):
        for frame in map(PB.ConnMsg.FromString, peer):
            if frame.head.cmdType == 3:
                self.receipts.append(frame.head.msgId)
                continue
            outcome = PB.Outcome(code=self._answer(peer, frame.head.module, frame.head.cmd, frame.data))
            frame.head.cmdType, frame.data = 1, outcome.SerializeToString()
            peer.send(frame.SerializeToString())

    def _answer(self, peer, module, command, data):
        if (module, command) == ("conn_access", "auth-bind"):
            request = PB.AuthBindReq.FromString(data)
            assert (request.bizId, request.authInfo.uid, request.authInfo.source) == ("ybBot", BOT, "web")
            assert request.authInfo.token in self.tokens
            self.live = peer
            return 0
        if (module, command) == ("conn_access", "ping"):
            return 0
        if self.refusals:
            return self.refusals.pop(0)
        message = {"send_c2c_message": PB.ToPerson, "send_group_message": PB.ToGroup}[command].FromString(data)
        assert peer is self.live and module == "yuanbao_openclaw_proxy" and message.sender == BOT and message.random
        (element,) = message.body
        content = element.msg_content
        url = content.image_info_array[0].url if element.msg_type == "TIMImageElem" else content.url
        file = self.blobs[url.rpartition("=")[2]][1] if url else None
        self.chats[message.to].append(Shown(as_seen(content.text), file, raw=message))
        return 0

    def serve(self, exchange):
        if exchange.route == "/wss/connection":
            return self._converse(self.accept(exchange))
        if exchange.command == "PUT":
            return self._store(exchange)
        body = json.loads(exchange.raw or "{}")
        if exchange.route == "/api/v5/robotLogic/sign-token":
            assert body["timestamp"].endswith("+08:00")
            if body["signature"] != _mac(SECRET, body["nonce"] + body["timestamp"] + APP + SECRET, "sha256"):
                return {"code": 10001, "msg": "bad signature"}
            return {"code": 0, "data": {"bot_id": BOT, "token": self.new_token(), "duration": 86400, "source": "web"}}
        if exchange.headers["X-Token"] not in self.tokens or exchange.headers["X-ID"] != BOT:
            return {}, 401
        if exchange.route == "/api/resource/v1/download":
            return {"realUrl": self.link(exchange.query["resourceId"])}
        assert exchange.route == "/api/resource/genUploadInfo"
        key = self.new_id("upload")
        place = {"bucketName": "b", "region": "r", "location": f"/{key}/{body['fileName']}"}
        keys = {"encryptTmpSecretId": "id", "encryptTmpSecretKey": "key", "encryptToken": "a/b+c"}
        return place | keys | {"startTime": 1, "expiredTime": 2, "resourceUrl": self._resource(key)}

    def _store(self, exchange):
        given = dict(pair.split("=") for pair in exchange.headers["Authorization"].split("&"))
        names, path = given["q-header-list"].split(";"), unquote(exchange.route)
        assert names == sorted(names) and "host" in names and exchange.headers["x-cos-security-token"] == "a/b+c"
        headers = "&".join(f"{name}={quote(exchange.headers[name], safe='')}" for name in names)
        digest = hashlib.sha1("\n".join(["put", path, "", headers, ""]).encode()).hexdigest()
        assert given["q-signature"] == _mac(_mac("key", "1;2"), f"sha1\n1;2\n{digest}\n")
        self.blobs[path.split("/")[1]] = (path, exchange.raw)
        return b""


def _mac(key, text, digest="sha1"):
    return hmac.new(key.encode(), text.encode(), digest).hexdigest()
