"""A BlueBubbles server's REST API, after its routers, validators and serializers."""

import json
import sqlite3
import time
from contextlib import closing

from tests.fakes.sockets import SocketServer

PASSWORD = "p&ss word"


class FakeBlueBubbles(SocketServer):
    def __init__(self):
        super().__init__()
        self.rows, self.files, self.troubles = [], {}, []

    def add(self, chat, text, *, sender=None, file=None, **fields):
        """Without a sender, it is the Mac's own."""
        row, attachments = len(self.rows) + 1, []
        if file:
            self.files[f"at_{row}"] = file[1]
            attachments = [{"guid": f"at_{row}", "transferName": file[0], "mimeType": None, "totalBytes": len(file[1])}]
        message = {
            "originalROWID": row,
            "guid": f"M-{row}",
            "text": "\ufffc" * bool(file) + text,
            "isFromMe": not sender,
            "handle": sender and {"address": sender, "service": "iMessage"},
            "dateCreated": int(time.time() * 1000),
            "dateEdited": None,
            "chats": [{"guid": chat, "style": 43 if ";+;" in chat else 45}],
            "attachments": attachments,
            "associatedMessageGuid": None,
            "threadOriginatorGuid": None,
            "error": 0,
        } | fields
        self.rows.append(message)
        return message

    def handle(self, exchange):
        def answer(data, status=200):
            exchange.answer({"status": status, "message": "", "data": data}, status)

        if exchange.query.get("password") != PASSWORD:
            return answer(None, 401)
        match exchange.command, exchange.route.removeprefix("/api/v1/").split("/"):
            case "GET", ["ping"]:
                return answer("pong")
            case "GET", ["attachment", guid, "download"]:
                return exchange.answer(self.files[guid])
            case "POST", ["message", "query"]:
                return answer(self._query(json.loads(exchange.raw)))
            case "POST", ["message", "text" | "attachment" as kind]:
                body = json.loads(exchange.raw) if kind == "text" else exchange.form
                if self.troubles:
                    return answer(*self.troubles.pop())
                if not (body.get("tempGuid") and ";" in body["chatGuid"] and (body.get("message") or body.get("name"))):
                    return answer(None, 400)
                file = kind == "attachment" and (body["name"], body["attachment"][2])
                return answer(self.add(body["chatGuid"], body.get("message", ""), file=file))
        return answer(None, 404)

    def _query(self, body):
        assert 1 <= body["limit"] <= 1000
        rows = [row for row in self.rows if row["dateCreated"] >= body.get("after", 0)]
        for clause in body.get("where", ()):
            rows = [row for row in rows if _satisfies(row, clause)]
        rows.sort(key=lambda row: row["dateCreated"], reverse=body["sort"] == "DESC")
        unasked = {name: [] for name in ("chats", "attachments") if name not in body.get("with", ())}
        return [row | unasked for row in rows[body.get("offset", 0) :][: body["limit"]]]


def _satisfies(row, clause):
    """The server hands the statement to SQLite, where dates are nanoseconds from 2001."""
    edited = (row["dateEdited"] - 978_307_200_000) * 10**6 + 999 if row["dateEdited"] else 0
    table = f"(SELECT {row['originalROWID']} AS ROWID, {edited} AS date_edited) AS message"
    with closing(sqlite3.connect(":memory:")) as database:
        return database.execute(f"SELECT 1 FROM {table} WHERE {clause['statement']}", clause["args"]).fetchall()
