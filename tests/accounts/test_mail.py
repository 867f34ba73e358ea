"""The `mail` tool against real Dovecot and aiosmtpd."""

import imaplib
import re
import subprocess
from datetime import UTC, datetime
from functools import partial

import pytest

from tests.accounts.world import ids, letter

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")]
on_both_servers = pytest.mark.parametrize("mail_server", ["usual_server", "old_server"], indirect=True)
DRAFTS = "Entwürfe und Ideen"


@pytest.fixture
def mail(post, call):
    return partial(call, "mail")


async def one(mail, query):
    (id,) = ids(await mail("search", query=query))
    return id


async def test_searches(post, mail):
    post.receive(letter("Grüße aus Köln", "Bis Mittwoch (urgent) 50%"), letter("Invoice", sender="shop@example.com"))
    post.receive(letter("Old lease"), folder="Büro", flags=["\\Seen"], when=datetime(2020, 5, 1, 12, tzinfo=UTC))
    post.receive(letter("Binned lease"), folder="Trash")
    for query, expected in {
        "": ["Invoice", "Grüße aus Köln"],
        "lease": ["Old lease"],
        "lease in:trash": ["Binned lease"],
        "in:büro": ["Old lease"],
        "subject:köln from:priya": ["Grüße aus Köln"],
        "“bis mittwoch”": ["Grüße aus Köln"],
        '"(urgent)" 50%': ["Grüße aus Köln"],
        "from:shop OR is:read": ["Invoice", "Old lease"],
        "-from:priya": ["Invoice"],
        "before:2021/1/1": ["Old lease"],
        "newer_than:2d from:priya": ["Grüße aus Köln"],
        'subject:"x\r\nA1 DELETE Trash"': [],
    }.items():
        lines = (await mail("search", query=query)).splitlines()
        assert [line.split(" | ")[4] for line in lines if ids(line)] == expected, query
    assert "Did you mean 'Büro'" in await mail("search", query="in:Buro", fails=True)
    assert "A search takes" in await mail("search", query="larger:5M", fails=True)
    assert "Old lease" in await mail("search", query="from:priya", limit=1, offset=1)
    assert "INBOX (inbox): 2 mails, 2 unread" in await mail("folders")


async def test_reading_marks_nothing_and_is_outside_text(post, mail, session):
    report = letter("Figures", "See attached.")
    report.add_attachment("Größe;Zahl\nA;42\n".encode("cp1252"), "text", "csv", filename="../../Übersicht.csv")
    post.receive(report)
    id = await one(mail, "has:attachment")
    result = await session.call("mail", {"action": "read", "id": id})
    assert result.untrusted and "Attachment 1: ../../Übersicht.csv" in result.text
    text = await mail("read", id=id, attachment=1)
    assert "Größe;Zahl" in text and f"{session.config.home.files}/mail/" in text
    assert "no attachment 2" in await mail("read", id=id, attachment=2, fails=True)
    assert [flags for _, flags in post.holds()] == [set()]


async def test_a_thread_spans_folders_and_drops_repeated_quotes(post, mail):
    post.receive(letter("Plan", "Shall we?", Message_ID="<1@x>"), folder="Archive")
    answer = "Yes.\n\nOn 1 May, priya@example.net wrote:\n> Shall we?"
    own = letter("Re: Plan", answer, "ann@example.org", Message_ID="<2@x>", In_Reply_To="<1@x>", References="<1@x>")
    post.receive(own, folder="Sent")
    post.receive(letter("Re: Plan", "Good.", In_Reply_To="<2@x>", References="<1@x> <2@x>"), letter("Plan", "Other."))
    for query in ("in:archive", "Good."):
        text = await mail("thread", id=await one(mail, query))
        assert "of 3" in text and text.count("Shall we?") == 1 and "Other." not in text


@on_both_servers
async def test_moves_and_labels_are_undone_and_nothing_is_expunged(post, mail):
    post.receive(letter("Marked by another program"), flags=["\\Deleted"])
    post.receive(letter("Was read"), flags=["\\Seen"])
    post.receive(letter("Was unread"))
    both = ",".join(ids(await mail("search")))
    await mail("label", id=both, labels=["read", "Später lesen"])
    assert len(ids(found := await mail("search", query='label:"Später lesen" is:read'))) == 2
    assert "label:Später_lesen" in found
    assert "Moved 2 mails" in await mail("move", id=both, folder="Büro/2031")
    assert not ids(await mail("search")) and len(ids(await mail("search", query="in:Büro/2031"))) == 2
    assert "2 mails had been moved" in await mail("archive", id=both)
    await mail("undo")
    await mail("undo")
    kept = {each["Subject"]: flags for each, flags in post.holds()}
    assert kept == {"Marked by another program": {"\\Deleted"}, "Was read": {"\\Seen"}, "Was unread": set()}
    assert not ids(await mail("search", query="in:Büro/2031"))
    assert "no change" in await mail("undo", fails=True)


async def test_after_renumbering_old_ids_touch_nothing_but_undo_works(post, mail):
    post.receive(letter("Stays"), letter("Goes"))
    await mail("archive", id=await one(mail, "Goes"))
    stale = await one(mail, "Stays")
    for folder in ("INBOX", "Archive"):
        command = f"doveadm -c {post.folder}/dovecot.conf mailbox update -u {post.user} --uid-validity 7 {folder}"
        subprocess.run(command.split(), check=True, capture_output=True)
    assert "renumbered" in await mail("move", id=stale, folder="trash", fails=True)
    await mail("undo")
    assert post.subjects() == ["Goes", "Stays"]


async def test_a_reply_is_drafted_in_its_thread_and_the_draft_is_sent(post, mail, allow):
    headers = {"Cc": "Müller <mueller@example.net>", "Reply_To": "desk@example.net", "References": "<0@x>"}
    post.receive(letter("RE: Grüße", Message_ID="<1@x>", **headers))
    saved = await mail(
        "draft", id=await one(mail, ""), body="Schön.\n.\nBis dann", reply_all=True, bcc=["b@example.com"]
    )
    ((draft, flags),) = post.holds(DRAFTS)
    assert (draft["Subject"], draft["To"], draft["Cc"]) == ("Re: Grüße", "desk@example.net", headers["Cc"])
    assert (draft["In-Reply-To"], draft["References"].split()) == ("<1@x>", ["<0@x>", "<1@x>"])
    assert "\\Draft" in flags and not post.sent

    await allow("recipient", "desk@example.net", "mueller@example.net")
    assert "it writes to b@example.com." in await mail("send", id=ids(saved)[0], fails=True)
    await allow("recipient", "b@example.com")
    await mail("send", id=ids(saved)[0])
    ((envelope, sent),) = post.sent
    assert envelope == ["desk@example.net", "mueller@example.net", "b@example.com"]
    assert b"b@example.com" not in sent.as_bytes() and sent.get_content().split() == ["Schön.", ".", "Bis", "dann"]
    assert post.holds("Sent")[0][0]["Bcc"] == "b@example.com"
    assert not post.holds(DRAFTS) and post.subjects("Trash") == ["Re: Grüße"]


@on_both_servers
async def test_forwarding_with_a_file_and_a_recipient_that_is_refused(post, mail, allow, setup):
    original = letter("Contract", "Sign here.")
    original.add_attachment(b"%PDF-\xff", "application", "pdf", filename="c.pdf")
    post.receive(original)
    (setup.workspace / "note.txt").write_text("mine")
    post.refused.add("gone@example.com")
    await allow("recipient", *(to := ["bo@example.com", "gone@example.com"]))
    text = await mail("send", id=await one(mail, ""), forward=True, to=to, body="FYI", files=["note.txt"])
    assert "Sent to bo@example.com." in text and "refused gone@example.com" in text
    ((_, sent),) = post.sent
    assert [part.get_filename() for part in sent.iter_attachments()] == ["note.txt", "c.pdf"]
    assert sent["Subject"] == "Fwd: Contract" and "Sign here." in sent.get_body().get_content()
    assert "Fwd: Contract" in await mail("search", query="in:sent")


async def test_no_text_becomes_a_header_or_a_recipient(post, mail, allow, setup):
    await allow("recipient", "bo@example.com")
    for to in ("bo@example.com\r\nBcc: eve@example.net", "bo@example.com, eve@example.net", "Bo", "bo@exаmple.com"):
        await mail("send", to=[to], subject="Hi", body="Hi", fails=True)
    (setup.home / ".env").write_text("SOME_TOKEN=hidden-from-commands")
    await mail("send", to=["bo@example.com"], body="Hi", files=[str(setup.home / ".env")], fails=True)
    assert not post.sent
    name = "=?utf-8?q?J=C3=B6=2C_eve=40example=2Enet=0D=0ABcc=3A_eve=40example=2Enet?="
    post.receive(f"From: {name} <bo@example.com>\r\nSubject: {name}\r\n\r\nHi".encode())
    await mail("send", id=await one(mail, ""), body="Hi")
    await mail("send", to=["bo@example.com"], subject=f"Hi\r\nBcc: eve@example.net {name}", body="Hi")
    for envelope, sent in post.sent:
        assert envelope == ["bo@example.com"] == [each.addr_spec for each in sent["To"].addresses] and not sent["Bcc"]
    assert "\\Answered" in post.holds()[0][1]


async def test_a_send_that_was_cut_off_is_not_repeated_unasked(post, mail, allow):
    await allow("recipient", "bo@example.com")
    post.hang_up = True
    assert "outcome is unknown" in await mail("send", to=["bo@example.com"], subject="Hi", body="One", fails=True)
    post.hang_up = False
    assert "may have arrived" in await mail("send", to=["bo@example.com"], subject="Hi", body="Two", fails=True)
    assert len(post.sent) == 1


async def test_a_search_in_50_000_mails_does_not_download_them(post, mail, monkeypatch):
    post.receive(letter("First"))
    folder, body = post.folder / "home" / post.user / "Maildir" / "cur", "Some words. " * 20
    for sender in ("priya", "list"):
        (folder.parent / sender).write_text(f"From: {sender}@example.com\nSubject: Hello\n\n{body}\n")
    for number in range(50_000):  # as links, which are quicker to make and to remove
        (folder / f"{number}.test:2,S").hardlink_to(folder.parent / ("priya" if number % 10_000 == 7 else "list"))
    received = []
    monkeypatch.setattr("imaplib.IMAP4.read", counting(imaplib.IMAP4.read, received))
    monkeypatch.setattr("imaplib.IMAP4.readline", counting(imaplib.IMAP4.readline, received))
    assert len(ids(await mail("search", query="from:priya@example.com"))) == 5
    assert 0 < sum(received) < 10_000
    assert re.match(r"Mails 1 to 25 of 50,001", await mail("search"))
    assert sum(received) < 400_000  # their numbers, of 14 MB of mail


def counting(read, sizes):
    def counted(*arguments):
        sizes.append(len(data := read(*arguments)))
        return data

    return counted
