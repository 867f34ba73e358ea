"""Gmail, whose folders are labels. A model of it stands in for the IMAP library's client."""

from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import partial

import pytest

from famulus.channels.email import servers
from tests.accounts.world import ids, letter

ALL, TRASH = "[Gmail]/Alle Nachrichten", "[Gmail]/Papierkorb"


class Gmail:
    def __init__(self):
        self.folders = {"INBOX": (), "[Gmail]": (b"\\Noselect",), ALL: (b"\\All",), TRASH: (b"\\Trash",), "2031": ()}
        self.mails, self.last = {}, 0

    def receive(self, mail, *labels, folder=ALL):
        self.last += 1
        self.mails[self.last] = {"data": mail, "labels": set(labels), "folder": folder}

    def state(self):
        return sorted((mail["data"]["Subject"], mail["folder"], sorted(mail["labels"])) for mail in self.mails.values())

    def has_capability(self, name):
        return name in ("X-GM-EXT-1", "MOVE", "UIDPLUS")

    def list_folders(self):
        return [(flags, b"/", name) for name, flags in self.folders.items()]

    def select_folder(self, name, readonly):
        assert name in (ALL, TRASH), "in a label's folder, that label is neither shown nor removed"
        self.open, self.readonly = name, readonly
        return {b"UIDVALIDITY": 1, b"EXISTS": len(self.mails)}

    def search(self, criteria, charset):
        found = {uid for uid, mail in self.mails.items() if mail["folder"] == self.open}
        match criteria[2:]:
            case ["X-GM-LABELS", label]:
                return {uid for uid in found if label in self.mails[uid]["labels"]}
            case ["NOT", "X-GM-LABELS", label]:
                return {uid for uid in found if label not in self.mails[uid]["labels"]}
        return found

    def fetch(self, uids, items):
        return {
            uid: {
                b"FLAGS": (),
                b"X-GM-LABELS": [int(label) if label.isdigit() else label.encode() for label in mail["labels"]],
                b"INTERNALDATE": datetime.now(UTC),
                b"RFC822.SIZE": 1,
                b"BODY[]": mail["data"].as_bytes(),
            }
            for uid, mail in self.mails.items()
            if uid in uids and mail["folder"] == self.open
        }

    def add_gmail_labels(self, uids, labels, silent):
        assert not self.readonly
        for uid in uids:
            self.mails[uid]["labels"] |= set(labels)

    def remove_gmail_labels(self, uids, labels, silent):
        assert not self.readonly
        for uid in uids:
            self.mails[uid]["labels"] -= set(labels)

    def move(self, uids, target):
        assert not self.readonly and TRASH in (target, self.open), "nothing else takes a mail out of All Mail"
        for uid in uids:
            self.receive(self.mails.pop(uid)["data"], folder=target)


@pytest.fixture
def gmail(setup, monkeypatch):
    @asynccontextmanager
    async def imap(login):
        yield server

    server = Gmail()
    monkeypatch.setattr(servers, "imap", imap)
    setup.configure(accounts={"g": {"address": "ann@example.org", "imap": "imap://127.0.0.1"}})
    return server


async def test_archiving_and_filing_change_labels_and_the_trash_gives_them_back(gmail, call):
    mail = partial(call, "mail")
    gmail.receive(letter("New"), "\\Inbox", "Work")
    gmail.receive(letter("Old"), "2031")
    before = gmail.state()
    text = await mail("search", query="in:all")
    assert len(ids(text)) == 2 and "label:2031" in text
    (new,) = ids(await mail("search"))
    await mail("archive", id=new)
    assert not ids(await mail("search")) and new in await mail("search", query="in:archive")
    await mail("move", id=new, folder="inbox")
    await mail("move", id=new, folder="2031")
    await mail("label", id=new, labels=["To do", "-Work"])
    assert gmail.state()[0] == ("New", ALL, ["2031", "To do"])
    await mail("move", id=new, folder="trash")
    assert gmail.state()[0] == ("New", TRASH, [])
    for _ in range(5):
        await mail("undo")
    assert gmail.state() == before
