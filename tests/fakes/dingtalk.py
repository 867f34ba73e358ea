"""DingTalk's robot API and Stream mode."""

import json

from tests.fakes.bots import APP, SECRET, FakePlatform, Shown, as_seen

GROUP, TOPIC = "cidQm9yZWQ/cmVhZGVy+w==", "/v1.0/im/bot/messages/get"


class FakeDingTalk(FakePlatform):
    def __init__(self):
        super().__init__()
        self.receipts, self.tickets = [], set()

    def chat_of(self, user, group=False):
        return GROUP if group else user

    def say(self, text, *, user, group=False, mention=False, file=None, **fields):
        if group and not mention:
            return
        said = {"msgtype": "text", "text": {"content": f" {text}"}}
        if file:
            said = {"msgtype": "file", "content": {"downloadCode": self.keep(file[1]), "fileName": file[0]}}
        message = {
            "msgId": self.new_id("msg"),
            "conversationId": GROUP if group else f"cid{user}",
            "conversationType": "2" if group else "1",
            "senderId": f"$:LWCP_v1:${user}",
            "senderStaffId": user,
            "senderNick": user.title(),
            "senderCorpId": "ding1",
            "chatbotCorpId": "ding1",
            "isInAtList": mention,
        }
        self.push(message | said | fields)

    def push(self, data, kind="CALLBACK", topic=TOPIC):
        self.last, headers = data, {"topic": topic, "messageId": self.new_id(), "contentType": "application/json"}
        with self.lock:
            self.live.send({"specVersion": "1.0", "type": kind, "headers": headers, "data": json.dumps(data)})

    def serve(self, exchange):
        if exchange.route == "/connect":
            self.tickets.remove(exchange.query["ticket"])
            with self.lock:
                peer = self.live = self.accept(exchange)
            for receipt in map(json.loads, peer):
                assert receipt["code"] == 200 and receipt["headers"]["messageId"]
                self.receipts.append(json.loads(receipt["data"]))
            return None
        if exchange.route == "/media/upload":
            if exchange.query["access_token"] not in self.tokens:
                return {"errcode": 40014, "errmsg": "invalid access_token"}
            assert exchange.form["type"] in ("image", "file")
            return {"errcode": 0, "media_id": self.keep(exchange.form["media"][2])}
        route, body = exchange.route.removeprefix("/v1.0/"), json.loads(exchange.raw)
        if route == "oauth2/accessToken":
            if (body["appKey"], body["appSecret"]) != (APP, SECRET):
                return {"code": "invalidClientIdOrSecret", "message": "invalid"}, 400
            return {"accessToken": self.new_token(), "expireIn": 7200}
        if route == "gateway/connections/open":
            assert (body["clientId"], body["clientSecret"]) == (APP, SECRET)
            assert body["subscriptions"] == [{"type": "CALLBACK", "topic": TOPIC}]
            self.tickets.add(ticket := self.new_id("a+b/"))
            return {"endpoint": f"{self.ws_origin}/connect", "ticket": ticket}
        if exchange.headers["x-acs-dingtalk-access-token"] not in self.tokens:
            return {"code": "InvalidAuthentication", "message": "invalid access_token"}, 400
        assert body["robotCode"] == APP
        if route == "robot/messageFiles/download":
            return {"downloadUrl": self.link(body["downloadCode"])}
        if self.quota_used_up:
            return {"code": "Forbidden.AccessDenied.ApiCountLimitForOrg", "message": "over the limit"}, 403
        if self.refusals:
            return {"code": self.refusals.pop(0), "message": "refused"}, 400
        assert route in ("robot/groupMessages/send", "robot/oToMessages/batchSend")
        chat = body["openConversationId"] if "group" in route else body["userIds"][0]
        assert (chat == GROUP) == ("group" in route)
        self.chats[chat].append(self._shown(body["msgKey"], json.loads(body["msgParam"]))._replace(raw=body))
        return {"processQueryKey": self.new_id()}

    def _shown(self, template, values):
        match template, values:
            case "sampleText", {"content": text}:
                return Shown(text)
            case "sampleMarkdown", {"title": title, "text": text} if title:
                return Shown(as_seen(text))
            case ("sampleImageMsg", {"photoURL": key}) | ("sampleFile", {"mediaId": key, "fileName": _, "fileType": _}):
                return Shown(file=self.blobs[key][1])
        raise AssertionError("no such template")
