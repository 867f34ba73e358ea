"""`auth.json`: the keys and sign-ins that `famulus auth add` saved."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import msgspec
from msgspec.structs import replace

from famulus.core.errors import BadInput
from famulus.core.home import Home
from famulus.support.files import write_atomically
from famulus.support.posix.locks import locked
from famulus.support.text import read_text

RENEWED = "signed in as "


class Credential(msgspec.Struct, frozen=True, omit_defaults=True):
    key: str = msgspec.field(name="access_token")
    label: str = ""
    refresh_token: str = ""
    expires: float = 0
    """Seconds since the epoch; 0 for never."""
    client_id: str = ""

    @property
    def handle(self) -> str:
        """What stands for it in a pool of keys. A token that gets renewed cannot stand for itself."""
        return f"{RENEWED}{self.label}" if self.refresh_token else self.key


class Client(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a provider registered for one account. It outlasts a sign-out, so that the next sign-in makes no other."""

    id: str = ""
    subject: str = ""
    email: str = ""
    declined: bool = False
    """The last sign-in withheld a permission."""


class Registrations(msgspec.Struct):
    host_id: str = ""
    clients: dict[str, Client] = {}
    """By label."""


Pools = dict[str, list[Credential]]


class Vault:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._seen: tuple[tuple[int, int], Pools] | None = None

    def stamp(self) -> tuple[int, int] | None:
        """Changes when the file does. None while there is none."""
        try:
            status = self._home.auth.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return status.st_ino, status.st_mtime_ns

    def read(self) -> Pools:
        if not (stamp := self.stamp()):
            return {}
        if self._seen is None or self._seen[0] != stamp:
            self._seen = stamp, self._load()[1]
        return self._seen[1]

    def add(self, provider_id: str, credential: Credential) -> Credential:
        """Returns it with a label that is unique in the provider's pool."""
        with self.edit() as pools:
            pool = pools.setdefault(provider_id, [])
            labels = {each.label for each in pool}
            if same := next((each for each in pool if each.key == credential.key), None):
                return same
            for index, each in enumerate(pool):
                if credential.client_id and (each.label, each.client_id) == (credential.label, credential.client_id):
                    pool[index] = credential  # the same account, signed in again
                    return credential
            if credential.label in labels:
                raise BadInput(f"{provider_id} has a key labelled '{credential.label}' already. Choose another label.")
            number = next(str(number) for number in count(1) if str(number) not in labels)
            pool.append(replace(credential, label=credential.label or number))
        return pool[-1]

    @contextmanager
    def edit(self) -> Iterator[Pools]:
        with self._open() as (document, pools):
            yield pools
            document["credentials"] = {provider: pool for provider, pool in pools.items() if pool}

    @contextmanager
    def registrations(self) -> Iterator[Registrations]:
        with self._open() as (document, _):
            yield document.setdefault("registrations", Registrations())

    @contextmanager
    def _open(self) -> Iterator[tuple[dict[str, Any], Pools]]:
        """Other processes wait, and whatever else the file holds is kept."""
        with locked(self._home.run / "auth.lock"):
            document, pools = self._load()
            yield document, pools
            write_atomically(self._home.auth, msgspec.json.format(msgspec.json.encode(document)), mode=0o600)

    def _load(self) -> tuple[dict[str, Any], Pools]:
        try:
            document = msgspec.json.decode(read_text(self._home.auth).strip() or "{}", type=dict[str, Any])
            if "registrations" in document:
                document["registrations"] = msgspec.convert(document["registrations"], Registrations)
            return document, msgspec.convert(document.get("credentials", {}), Pools)
        except FileNotFoundError:
            return {}, {}
        except msgspec.DecodeError as error:
            fix = "Correct it, or move it away and run `famulus auth add` again."
            raise BadInput(f"{self._home.auth} cannot be used: {error}. {fix}") from None
