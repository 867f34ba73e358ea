"""An account's folders over IMAP. All of it blocks, so `within` runs it in a thread.

Reading never marks a mail as read, and nothing here can expunge a mail that has not just been copied elsewhere.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple, TypeVar

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientError
from imapclient.imap_utf7 import decode as from_utf7

from famulus.channels.email import servers
from famulus.core.errors import BadInput, NotFound
from famulus.features.accounts.account import Account
from famulus.features.mail.query import Criteria, with_label
from famulus.support.text import did_you_mean, one_line

T = TypeVar("T")

GMAIL_INBOX = "\\Inbox"
_ROLES = {
    "drafts": ("drafts", "draft", "entwürfe", "brouillons", "borradores", "bozze", "草稿箱"),
    "sent": ("sent", "sent items", "sent messages", "sent mail", "gesendet", "envoyés", "enviados", "已发送"),
    "archive": ("archive", "archives", "archiv", "archivo"),
    "trash": ("trash", "deleted items", "deleted messages", "deleted", "bin", "papierkorb", "corbeille", "已删除"),
    "junk": ("junk", "spam", "junk email", "junk e-mail", "bulk", "垃圾邮件"),
    "all": (),
    "flagged": (),
    "important": (),
}
"""By RFC 6154's attribute, with the names that such a folder has on servers that set none."""
BINS = ("trash", "junk")
_VIEWS = ("all", "flagged", "important")
_BATCH = 500
_WINDOW = 50_000  # The answer to a search is one line, and the library limits its length.
_UNSORTED = 2000
_FARTHEST = 20_000
_IDENTIFYING = "BODY.PEEK[HEADER.FIELDS (MESSAGE-ID DATE FROM SUBJECT)]"
_LISTED = (
    "BODY.PEEK[HEADER.FIELDS (FROM TO SUBJECT CONTENT-TYPE CONTENT-TRANSFER-ENCODING LIST-UNSUBSCRIBE "
    "AUTO-SUBMITTED PRECEDENCE X-AUTOREPLY X-AUTORESPOND MESSAGE-ID)]"
)
_PREVIEW_BYTES = 4096


class Place(NamedTuple):
    """A folder, for as long as its mails keep their numbers."""

    account: str
    folder: str
    validity: int


class Mail(NamedTuple):
    place: Place
    uid: int
    received: datetime
    size: int
    labels: list[str]
    """IMAP's flags and keywords, and Gmail's labels."""
    data: bytes
    """As much of it as was asked for."""


class Folder(NamedTuple):
    name: str
    role: str


class Mailbox:
    def __init__(self, account: Account, client: IMAPClient) -> None:
        self.account, self._client = account, client
        client.normalise_times = False
        self.place = Place(account.name, "", 0)
        self._status: dict[bytes, Any] = {}

    @cached_property
    def folders(self) -> list[Folder]:
        listed = [
            (name, (delimiter or b"/").decode(), {flag.decode().lstrip("\\").lower() for flag in flags})
            for flags, delimiter, name in self._client.list_folders()
        ]
        listed = [each for each in listed if not each[2] & {"noselect", "nonexistent"}]
        roles = {name: "inbox" for name, _, _ in listed if name.upper() == "INBOX"}
        for role, usual in _ROLES.items():
            marked = [name for name, _, flags in listed if role in flags]
            named = [name for name, slash, _ in listed if name.removeprefix(f"INBOX{slash}").lower() in usual]
            for name in (marked or named)[:1]:
                roles.setdefault(name, role)
        return [Folder(name, roles.get(name, "")) for name, _, _ in listed]

    @cached_property
    def gmail(self) -> bool:
        """Its folders are labels, so mail is addressed in All Mail, where each is once and never changes its number."""
        return self._client.has_capability("X-GM-EXT-1") and bool(self.having("all"))

    @property
    def files_sent_mail(self) -> bool:
        """Its SMTP server puts what is sent in Sent by itself."""
        host = self.account.settings.smtp.lower()
        return self._client.has_capability("X-GM-EXT-1") or "office365.com" in host or "outlook.com" in host

    def having(self, role: str) -> str:
        return next((folder.name for folder in self.folders if folder.role == role), "")

    def role_of(self, name: str) -> str:
        return next((folder.role for folder in self.folders if folder.name == name), "")

    def named(self, wanted: str, *, create: bool = False) -> str:
        """By its name, or by its role in any language."""
        role = next((role for role, usual in _ROLES.items() if wanted.lower() in usual), wanted.lower())
        role = "all" if role == "archive" and self.gmail else role
        names = [folder.name for folder in self.folders]
        if found := next((name for name in names if name == wanted and role != "all"), "") or self.having(role):
            return found
        prefix, slash = self._namespace
        full = prefix + wanted.replace("/", slash).removeprefix(prefix)
        if found := next((name for name in names if name.casefold() in (wanted.casefold(), full.casefold())), ""):
            return found
        if not create or not wanted.isprintable():
            raise NotFound(f"There is no folder '{one_line(wanted, 60)}'.{did_you_mean(wanted, names)}")
        full = prefix + role.title() if _ROLES.get(role) else full
        self._client.create_folder(full)
        with suppress(IMAPClientError):  # Many mail programs show only the folders that are subscribed to.
            self._client.subscribe_folder(full)
        del self.folders
        return full

    @cached_property
    def _namespace(self) -> tuple[str, str]:
        personal = self._client.namespace().personal if self._client.has_capability("NAMESPACE") else None
        return (personal[0][0], personal[0][1] or "/") if personal else ("", "/")

    def scope(self, wanted: str) -> list[tuple[str, Criteria]]:
        """The folders to search, each with more criteria. By default that is all mail but trash and junk."""
        if wanted.lower() in ("", "all", "anywhere"):
            usual = [folder.name for folder in self.folders if folder.role not in (*BINS, *_VIEWS)]
            binned = list(map(self.having, BINS)) if wanted.lower() == "anywhere" else []
            return [(name, []) for name in ([self.having("all")] if self.gmail else usual) + binned if name]
        role = self.role_of(name := self.named(wanted))
        if self.gmail and role == "all":
            return [(name, ["NOT", *with_label(GMAIL_INBOX)])]
        if self.gmail and role in ("inbox", "sent", "important", ""):
            return [(self.having("all"), with_label(f"\\{role.title()}" if role else name))]
        return [(name, [])]

    def open(self, folder: str, *, writing: bool = False) -> Place:
        self._status = self._client.select_folder(folder, readonly=not writing)
        self.place = Place(self.account.name, folder, self._status[b"UIDVALIDITY"])
        return self.place

    def return_to(self, place: Place, *, writing: bool = False) -> None:
        if self.open(self.named(place.folder), writing=writing) != place:
            raise NotFound(f"The server has renumbered the mail in {place.folder}, so its ids are void. Search again.")

    def counts(self, folder: str) -> tuple[int, int]:
        """All, and the unread."""
        status = self._client.folder_status(folder, ["MESSAGES", "UNSEEN"])
        return status[b"MESSAGES"], status[b"UNSEEN"]

    def search(self, criteria: Criteria) -> list[int]:
        charset = None if str(criteria).isascii() else "UTF-8"
        return sorted({uid for window in self._windows(criteria) for uid in self._client.search(window, charset)})

    def latest(self, criteria: Criteria, count: int) -> tuple[int, dict[int, datetime]]:
        """How many match, and when the latest of them came. Mail that was moved here is out of order."""
        if self._client.has_capability("SORT"):
            ranked = [self._client.sort(["REVERSE", "ARRIVAL"], window) for window in self._windows(criteria)]
            total, candidates = sum(map(len, ranked)), [uid for uids in ranked for uid in uids[:count]]
        else:
            uids = self.search(criteria)
            total, candidates = len(uids), uids[-max(count, _UNSORTED) :]
        return total, self.arrivals(candidates)

    def _windows(self, criteria: Criteria) -> Iterator[Criteria]:
        exists = self._status[b"EXISTS"]
        for first in range(1, exists + 1, _WINDOW):
            yield [f"{first}:{first + _WINDOW - 1 if first + _WINDOW <= exists else '*'}", "UNDELETED", *criteria]

    def arrivals(self, uids: Sequence[int]) -> dict[int, datetime]:
        return {uid: found[b"INTERNALDATE"] for uid, found in self._fetch(uids, "INTERNALDATE")}

    def previews(self, uids: Sequence[int]) -> list[Mail]:
        return self._mails(uids, _LISTED, f"BODY.PEEK[TEXT]<0.{_PREVIEW_BYTES}>")

    def contents(self, uids: Sequence[int], most_bytes: int) -> list[Mail]:
        return self._mails(uids, f"BODY.PEEK[]<0.{most_bytes}>")

    def _mails(self, uids: Sequence[int], *sections: str) -> list[Mail]:
        items = ("INTERNALDATE", "RFC822.SIZE", *self._label_items, *sections)
        return [
            Mail(self.place, uid, found[b"INTERNALDATE"], found[b"RFC822.SIZE"], _labels(found), _sections(found))
            for uid, found in self._fetch(uids, *items)
            if b"\\Deleted" not in found[b"FLAGS"]
        ]

    def labels(self, uids: Sequence[int]) -> dict[int, list[str]]:
        return {uid: _labels(found) for uid, found in self._fetch(uids, *self._label_items)}

    @property
    def _label_items(self) -> tuple[str, ...]:
        return ("FLAGS", "X-GM-LABELS") if self.gmail else ("FLAGS",)

    def fingerprints(self, uids: Sequence[int]) -> dict[int, str]:
        """What a mail is known by in any folder, and after renumbering."""
        return {
            uid: sha256(_sections(found)).hexdigest()[:16]
            for uid, found in self._fetch(uids, "FLAGS", _IDENTIFYING)
            if b"\\Deleted" not in found[b"FLAGS"]
        }

    def locate(self, fingerprints: Iterable[str], likely: Sequence[int] = ()) -> dict[int, str]:
        """Those that are still in this folder. What was moved here lately has the highest numbers."""
        wanted, found = Counter(fingerprints), dict[int, str]()
        candidates = list(dict.fromkeys([*likely, *self.search([])[: -_FARTHEST - 1 : -1]]))
        for batch in _batches(candidates):
            for uid, fingerprint in self.fingerprints(batch).items():
                if wanted[fingerprint]:
                    wanted[fingerprint] -= 1
                    found[uid] = fingerprint
            if not wanted.total():
                break
        return found

    def _fetch(self, uids: Sequence[int], *items: str) -> Iterator[tuple[int, dict[bytes, Any]]]:
        for batch in _batches(uids):
            yield from self._client.fetch(batch, items).items()

    def check_label(self, label: str) -> None:
        allowed = {flag.decode().lower() for flag in self._status.get(b"PERMANENTFLAGS", [b"\\*"])}
        if not (self.gmail or label.startswith("\\") or allowed & {"\\*", label.lower()}):
            raise BadInput("This server keeps no labels. Move the mail to a folder instead.")

    def relabel(self, uids: Sequence[int], label: str, *, on: bool) -> None:
        client = self._client
        if self.gmail and label not in ("\\Seen", "\\Flagged", "\\Answered"):
            change = client.add_gmail_labels if on else client.remove_gmail_labels
        else:
            change = client.add_flags if on else client.remove_flags
        for batch in _batches(uids):
            change(batch, [label], silent=True)

    def move(self, uids: Sequence[int], target: str) -> bool:
        """False if the originals had to stay, marked as deleted. A plain EXPUNGE would take other mail with them."""
        client = self._client
        for batch in _batches(uids):
            if client.has_capability("MOVE"):
                client.move(batch, target)
                continue
            client.copy(batch, target)
            client.add_flags(batch, ["\\Deleted"], silent=True)
            if client.has_capability("UIDPLUS"):
                client.uid_expunge(batch)
        return bool(client.has_capability("MOVE") or client.has_capability("UIDPLUS"))

    def append(self, folder: str, data: bytes, *flags: str) -> None:
        self._client.append(folder, data, flags)


@asynccontextmanager
async def opened(account: Account) -> AsyncIterator[Mailbox]:
    async with servers.imap(await account.login("imap")) as client:
        yield Mailbox(account, client)


async def within(account: Account, work: Callable[[Mailbox], T]) -> T:
    async with opened(account) as box:
        return await asyncio.to_thread(work, box)


def _batches(uids: Sequence[int]) -> Iterator[Sequence[int]]:
    """Servers limit the length of a command."""
    return (uids[start : start + _BATCH] for start in range(0, len(uids), _BATCH))


def _sections(found: dict[bytes, Any]) -> bytes:
    """The header, then the text. Servers differ in how they spell a section's name back."""
    return b"".join(found[key] or b"" for key in sorted(found) if key.startswith(b"BODY["))


def _labels(found: dict[bytes, Any]) -> list[str]:
    """The library reads a label such as 2031 as a number."""
    labels = (label if isinstance(label, bytes) else str(label).encode() for label in found.get(b"X-GM-LABELS", ()))
    flags = (flag.decode(errors="replace") if isinstance(flag, bytes) else str(flag) for flag in found[b"FLAGS"])
    return [*flags, *map(from_utf7, labels)]
