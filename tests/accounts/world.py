"""Ann's accounts on real servers, as her mail and calendar programs would see them."""

import itertools
import os
import re
from base64 import b64decode
from contextlib import contextmanager
from email import message_from_bytes, policy
from email.message import EmailMessage
from email.utils import make_msgid

import httpx2
from aiosmtpd.smtp import SMTP, AuthResult
from imapclient import IMAPClient

from tests.channels.servers import PASSWORD

ID = r"\b[0-9a-f]{6}-\d+"
_USERS = itertools.count()


def letter(subject, body="Hello.", sender="Priya Nair <priya@example.net>", **headers):
    mail = EmailMessage(policy.SMTP)
    headers = {"From": sender, "To": "ann@example.org", "Message_ID": make_msgid(domain="example.net"), **headers}
    for name, value in {"Subject": subject, **headers}.items():
        mail[name.replace("_", "-")] = value
    mail.set_content(body)
    return mail


def ids(text):
    return re.findall(ID, text)


class Post:
    """A mailbox of her own on Dovecot, and the SMTP server that she sends through."""

    def __init__(self, dovecot):
        self.port, self.folder, *_ = dovecot
        self.user, self.sent, self.refused, self.hang_up = f"ann{os.urandom(4).hex()}", [], set(), False

    def smtp(self):
        def authenticate(server, session, envelope, mechanism, login):
            return AuthResult(success=login.password == PASSWORD.encode(), handled=False)

        return SMTP(self, hostname="mx", authenticator=authenticate, auth_required=True, auth_require_tls=False)

    async def auth_XOAUTH2(self, server, arguments):
        return AuthResult(success=f"auth=Bearer {PASSWORD}\1".encode() in b64decode(arguments[1]), handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refused:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.sent.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
        if self.hang_up:
            server.transport.abort()
        return "250 OK"

    @contextmanager
    def client(self):
        with IMAPClient("127.0.0.1", self.port, ssl=False) as client:
            client.login(self.user, PASSWORD)
            yield client

    def receive(self, *mails, folder="INBOX", flags=(), when=None):
        with self.client() as client:
            if not client.folder_exists(folder):
                client.create_folder(folder)
            for mail in mails:
                client.append(folder, mail if isinstance(mail, bytes) else mail.as_bytes(), flags, when)

    def holds(self, folder="INBOX"):
        """Each mail with its flags."""
        with self.client() as client:
            client.select_folder(folder, readonly=True)
            found = client.fetch(client.search(), ["FLAGS", "BODY.PEEK[]"]).values()
        return [
            (
                message_from_bytes(each[b"BODY[]"], policy=policy.default),
                {*map(bytes.decode, each[b"FLAGS"])} - {"\\Recent"},
            )
            for each in found
        ]

    def subjects(self, folder="INBOX"):
        return sorted(mail["Subject"] for mail, flags in self.holds(folder) if "\\Deleted" not in flags)


class Diary:
    """A calendar and an address book of her own on Radicale."""

    def __init__(self, origin):
        self.origin, self.user = origin, f"ann{next(_USERS)}"
        self.http = httpx2.Client(base_url=f"{origin}/{self.user}/", auth=(self.user, PASSWORD), trust_env=False)
        self.http.request("MKCALENDAR", "home/").raise_for_status()
        book = """<mkcol xmlns="DAV:"><set><prop><resourcetype><collection/>
            <addressbook xmlns="urn:ietf:params:xml:ns:carddav"/></resourcetype></prop></set></mkcol>"""
        self.http.request("MKCOL", "people/", content=book).raise_for_status()

    def put(self, name, *events, calendar="home"):
        self.http.put(f"{calendar}/{name}.ics", content=ics(name, *events).encode()).raise_for_status()

    def get(self, name):
        return self.http.get(f"home/{name}.ics").text.replace("\r\n ", "")


def ics(uid, *events):
    """An event is its lines, with ` / ` between them."""
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:test"]
    for event in events:
        lines += [
            "BEGIN:VEVENT",
            *[f"UID:{uid}"] * bool(uid),
            "DTSTAMP:20300101T000000Z",
            *event.split(" / "),
            "END:VEVENT",
        ]
    return "\r\n".join([*lines, "END:VCALENDAR", ""])
