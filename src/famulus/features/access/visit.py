"""One call's or script's stay outside its workspace: what it holds, what it asks for, and the record of both."""

from __future__ import annotations

import asyncio
import logging
import os
import shlex
import socket
import sys
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self
from weakref import WeakKeyDictionary, WeakSet

from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.entries import Denied, InnerResult, Intent
from famulus.core.errors import Refused
from famulus.core.people import OWNER, Principal
from famulus.core.reach import Given, Request, Route, Sandbox
from famulus.core.risk import Risk
from famulus.engine.context import ToolContext
from famulus.engine.engine import Engine, Session
from famulus.features.secrets.references import PasswordManagers
from famulus.hosts.environment import withheld_secrets
from famulus.safety.grants import Grant, GrantKind, Grants, grant_of
from famulus.safety.secrets import PASTED
from famulus.support.text import one_line

if TYPE_CHECKING:
    from famulus.safety.network.addresses import Place
    from famulus.safety.network.authority import Authority
    from famulus.safety.network.registries import Registries
    from famulus.safety.network.table import Table, Words

logger = logging.getLogger(__name__)

_MOST_CONNECTIONS = 256
_MOST_QUESTIONS = 5
_MOST_NOTES = 5
_MOST_RECORDS = 100
_QUESTIONS: dict[GrantKind, str] = {
    "folder": "Allow changes in this folder?",
    "reading": "Allow reading this?",
    "host": "Allow reading from and sending to this host?",
    "secret": "Allow this secret to be sent to this host?",
}


class Visits:
    """What an engine's visits share. Nothing of the proxy is loaded before a command needs it."""

    def __init__(self, engine: Engine) -> None:
        self.for_this_turn: defaultdict[str, list[Grant]] = defaultdict(list)
        """By conversation: what was asked for ahead and allowed once."""
        self.notes: WeakKeyDictionary[ToolContext, list[str]] = WeakKeyDictionary()
        self.have_read: WeakSet[Session] = WeakSet()
        """Those whose commands may have fetched outside text that no result has been marked for yet."""
        self._engine = engine
        self._registries: Registries | None = None
        self._trust: tuple[Config, dict[str, str]] | None = None
        self._connections = 0

    @cached_property
    def authority(self) -> Authority:
        from famulus.safety.network.authority import Authority

        return Authority(self._engine.config.home)

    @property
    def trust(self) -> dict[str, str]:
        config = self._engine.config
        if not self._trust or self._trust[0] is not config or not Path(self._trust[1]["SSL_CERT_FILE"]).exists():
            self._trust = config, self.authority.variables(config.home.cache.resolve() / "trusted", config.env)
        return self._trust[1]

    @property
    def registries(self) -> Registries:
        from famulus.safety.network.registries import Registries

        if not self._registries or self._registries.config is not self._engine.config:
            self._registries = Registries(self._engine.config)
        return self._registries

    def serve(self, client: socket.socket, sandbox: Sandbox) -> None:
        from famulus.safety.network import proxy

        def done(task: object) -> None:
            self._connections -= 1
            client.close()

        if self._connections >= _MOST_CONNECTIONS:  # Famulus needs descriptors for its own work.
            client.close()
            return
        self._connections += 1
        self._engine.spawn(proxy.serve(client, sandbox, self.authority.context_for), "proxy").add_done_callback(done)


class Visit:
    """Implements `Reach`. Once its call has returned, what it left running keeps the grants but cannot ask."""

    def __init__(self, engine: Engine, principal: Principal, *, job: str = "", typed: str = "") -> None:
        """`typed` is the person's own text, besides that in a conversation."""
        self.token = os.urandom(12).hex()
        self.has_read = False
        self.notes: list[str] = []
        self.refused: list[str] = []
        """For each thing that was not granted, the arguments of `famulus allow` that would grant it."""
        self._engine, self._shared = engine, engine.shared(Visits)
        self._principal, self._job, self._typed = principal, job, typed
        self._ctx: ToolContext | None = None
        self._session: Session | None = None
        self._conversation = ""
        self._has_commands = False
        self._words: Words | None = None
        self._redirects: deque[tuple[str, str]] = deque(maxlen=100)
        self._once: list[Grant] = []
        self._questions: dict[str, asyncio.Task[str]] = {}
        self._recorded: set[str] = set()

    @classmethod
    async def of_call(cls, ctx: ToolContext) -> Self:
        root = await ctx.session.root()
        visit = cls(ctx.engine, ctx.principal, job=root.job)
        visit._ctx, visit._session, visit._conversation = ctx, ctx.session, root.id
        return visit

    @property
    def config(self) -> Config:
        return self._session.config if self._session else self._engine.config.for_person(self._principal.id)

    @property
    def is_owners(self) -> bool:
        """Nobody else gets folders, secrets or private addresses, whatever is stored or set."""
        return self._principal.has_owner_rights and self.config.is_owners

    def insist_on_owner(self, kind: GrantKind) -> None:
        """Before a question whose answer would count for nothing."""
        if kind == "folder" and self._session and self._session.info.options.group:
            raise Refused("A group has only its own workspace. The owner can give it a folder with /allow folder PATH.")
        if not self.is_owners:
            raise Refused("Only the owner can be given a folder or a secret. Work in the workspace.")

    async def grants(self) -> list[Grant]:
        stored = await Grants(self._engine.journal).held(self._principal.id, session=self._conversation, job=self._job)
        ahead = self._shared.for_this_turn.get(self._conversation, ())
        held = (grant for grant in (*stored, *ahead, *self._once) if grant.person == self._principal.id)
        return [grant for grant in held if self.is_owners or grant.kind == "host"]

    async def holds(self, kind: GrantKind, subject: str, host: str = "") -> bool:
        return any((grant.kind, grant.subject, grant.host) == (kind, subject, host) for grant in await self.grants())

    async def given(self) -> Given:
        if not (grants := await (self.grants() if self.is_owners else self._groups_folders())):
            return Given()
        from famulus.safety.network.addresses import Place

        def subjects(kind: GrantKind) -> tuple[str, ...]:
            return tuple(sorted({grant.subject for grant in grants if grant.kind == kind}))

        ports = frozenset(
            place.port for place in map(Place.parse, subjects("host")) if place.is_loopback and place.port
        )
        return Given(subjects("folder"), subjects("reading"), ports, subjects("secret"))

    async def _groups_folders(self) -> list[Grant]:
        """What the owner has granted this group, for everyone in it and for its threads."""
        if not (self._session and self._session.info.shared):
            return []
        place = f"{self._session.info.place}:"
        grants = await Grants(self._engine.journal).all()
        folders = (grant for grant in grants if grant.kind in ("folder", "reading") and not grant.job)
        return [grant for grant in folders if ":" in grant.person and place.startswith(f"{grant.person}:")]

    async def variables(self) -> dict[str, str]:
        from famulus.safety.network.stand_ins import stand_in

        self._has_commands = True
        return self._shared.trust | {name: stand_in(name) for name in await self.secrets()}

    async def ask_for_folder(self, folder: str) -> None:
        self.insist_on_owner("folder")
        await self.ask("folder", folder, why="a file in it is to be changed")

    async def route(self, request: Request) -> Route:
        from famulus.safety.network.addresses import Place
        from famulus.support.posix.ports import on_this_machine

        place = Place(request.host, request.port)
        why = f"to read {one_line(request.reading, 300)}" if request.reading else "something is to be sent to it"
        if self._principal.forgeable:  # even a read carries words, in its address
            await self.ask("host", str(place), why=why)

        async def ask(host: Place) -> str:
            if place.is_this_machine and sys.platform == "linux" and not on_this_machine(place.port):
                raise Refused("Nothing listens on that port. If it is a server of yours, wait for it to start.")
            return await self.ask("host", str(host), why=why)

        route, rule = await (await self._table()).route(request, ask)
        if self._session and self._has_commands and rule != "package registry":
            self.has_read = True
            self._shared.have_read.add(self._session)
        risk = Risk("read", f"read {place}") if request.reading else Risk("write", f"connect to {place}", local=False)
        await self._record(f"reach{len(self._recorded)}", risk, allowed_by=rule)
        return route

    async def may_send(self, place: Place) -> bool:
        """Anything, and without a question."""
        return not self._principal.forgeable and await (await self._table()).allows_anything(*place)

    async def is_composed(self, url: str) -> bool:
        return (await self._read_words()).is_composed(url)

    async def record_load(self, place: Place, *, allowed: bool) -> None:
        """By a page in the browser."""
        key, risk = f"load{len(self._recorded)}", Risk("read", f"load from {place}")
        if allowed:
            await self._record(key, risk, allowed_by="page")
        else:
            await self._record(key, replace(risk, subject=f"The host {place}"), denied_by="not granted")

    def was_sent_to(self, url: str, source: str) -> None:
        self._redirects.append((url, source))

    def serve(self, client: socket.socket, sandbox: Sandbox) -> None:
        self._shared.serve(client, sandbox)

    async def may_tunnel(self, place: Place) -> bool:
        table = await self._table()
        if self._bound_to(place, table.grants):
            return False
        # A passed-through token may yet be allowed for a granted host, which takes seeing the request.
        if self.is_owners and self._unbound_secrets() and place.port == 443:
            return await table.is_registry(*place)
        return await table.allows_anything(*place)

    async def secrets_for(self, place: Place, wanted: set[str], *, encrypted: bool) -> dict[str, str]:
        from famulus.safety.network.addresses import Place

        known = await self.secrets()
        for name in sorted(wanted & known.keys() - self._bound_to(place, await self.grants(), encrypted=encrypted)):
            host = Place(place.host) if encrypted and place.port == 443 and not place.looks_local else place
            why = "a command is sending it there" + ("" if encrypted else ", unencrypted")
            await self.ask("secret", name, host=str(host), why=why)
        bound = self._bound_to(place, await self.grants(), encrypted=encrypted)
        managers, writable = self._engine.shared(PasswordManagers), self._writable(await self.grants())
        return {
            name: await managers.resolve(name, value, writable=writable) if name in wanted else managers.known(value)
            for name, value in known.items()
            if name in bound
        }

    def note(self, trouble: str) -> None:
        if not self._ctx:
            logger.info("A command without a call was not let out: %s", trouble)
        if trouble not in self.notes and len(self.notes) < _MOST_NOTES:
            self.notes.append(trouble)

    async def ask(self, kind: GrantKind, subject: str, *, why: str, host: str = "", ahead: bool = False) -> str:
        """Who allowed it, or `Refused`. Connections that need the same thing share one question."""
        grant = grant_of(kind, subject, self._principal.id, host=host)
        if grant.id not in self._questions:
            if not self._ctx or len(self._questions) >= _MOST_QUESTIONS:
                await self._refuse(grant, why, by="not granted")
                raise Refused(
                    f"{_title(grant)} is not granted. Ask for it with request_access, or {_command(grant, self._job)}"
                )
            self._questions[grant.id] = asyncio.create_task(self._put(self._ctx, grant, why, ahead))
        allowed_by = await asyncio.shield(self._questions[grant.id])
        if not await self.holds(kind, subject, host):
            raise Refused(f"{_title(grant)} is no longer granted. Do not try another way to the same effect.")
        return allowed_by

    async def ask_for_secret(self, name: str, host: str, *, why: str) -> None:
        """One that has no value yet. Entering it grants it for the host."""
        from famulus.features.secrets.entry import ask_for_value

        assert self._ctx
        answer, grant = await ask_for_value(self._ctx, name, host, why), grant_of("secret", name, OWNER.id, host=host)
        await self._keep(grant, answer, ahead=True)
        await self._record(_key(grant), _risk(grant, why), allowed_by=OWNER.id)

    async def settle(self) -> None:
        """A command may give up while the person is thinking. Their answer still counts."""
        if waiting := [question for question in self._questions.values() if not question.done()]:
            for outcome in await asyncio.gather(*waiting, return_exceptions=True):
                allowed = "The user has now allowed what this was waiting for. Run it again if it failed."
                self.note(str(outcome) if isinstance(outcome, BaseException) else allowed)
            self._shared.for_this_turn[self._conversation] += self._once

    def leave(self) -> None:
        self._ctx = self._words = None
        for question in self._questions.values():
            question.cancel()
        self._questions.clear()

    async def _put(self, ctx: ToolContext, grant: Grant, why: str, ahead: bool) -> str:
        title, key, risk = _title(grant), _key(grant), _risk(grant, why)
        answer = await ctx.approve(key, f"{_QUESTIONS[grant.kind]}\nWhy I ask: {why}", risk)
        if not answer or answer.value in (None, "no"):
            await self._refuse(grant, why, by=(answer.by or "timeout") if answer else "unattended")
            if answer and answer.value:
                raise Refused(f"{title} is not granted: the user said no. Do not try another way to the same effect.")
            raise Refused(
                f"{title} is not granted, and nobody answered, so request_access will not help now. "
                f"Do the rest, and {_command(grant, self._job)}"
            )
        await self._keep(grant, answer.value, ahead=ahead)
        await self._record(key, risk, allowed_by=answer.by)
        if grant.kind == "folder":
            Path(grant.subject).mkdir(parents=True, exist_ok=True)
        return answer.by

    async def _refuse(self, grant: Grant, why: str, *, by: str) -> None:
        if (arguments := allow_arguments(grant)) not in self.refused and len(self.refused) < _MOST_RECORDS:
            self.refused.append(arguments)
        await self._record(_key(grant), _risk(grant, why), denied_by=by, allow=arguments)

    async def _keep(self, grant: Grant, answer: str | None, *, ahead: bool) -> None:
        if answer == "once":
            (self._shared.for_this_turn[self._conversation] if ahead else self._once).append(grant)
        else:
            session = "" if answer == "always" else self._conversation
            kept = grant_of(grant.kind, grant.subject, grant.person, host=grant.host, session=session)
            await Grants(self._engine.journal).add(kept)

    async def _record(
        self, key: str, risk: Risk, *, allowed_by: str = "", denied_by: str = "", allow: str = ""
    ) -> None:
        """Once for each host and direction."""
        if risk.subject in self._recorded or len(self._recorded) >= _MOST_RECORDS:
            return
        self._recorded.add(risk.subject)
        who, shown = self._principal.id, self._engine.redacted(risk)
        if not self._ctx:
            logger.info("For %s, outside any call: %s (%s)", who, shown.subject, denied_by or allowed_by)
            return
        id = f"{self._ctx.call_id}.{key}"
        if denied_by:
            await self._ctx.record(Denied(id, "access", shown, who, denied_by, allow))
        else:
            await self._ctx.record(Intent(id, "access", shown, who, allowed_by), InnerResult(id))

    async def _table(self) -> Table:
        from famulus.safety.network.table import Table

        grants = await self.grants()
        is_registry = partial(self._shared.registries.include, writable=self._writable(grants))
        return Table(self.config, grants, not self.is_owners, self._read_words, is_registry)

    def _writable(self, grants: Sequence[Grant]) -> list[str]:
        terminal = self.config.settings.terminal
        workspaces = [self._engine.workspace, self._session.info.options.workspace if self._session else ""]
        folders = (*workspaces, *terminal.writable, *(grant.subject for grant in grants if grant.kind == "folder"))
        return [str(Path(folder).expanduser().resolve()) for folder in folders if folder]

    async def _read_words(self) -> Words:
        from famulus.features.access.words import words_of
        from famulus.safety.network.table import Words

        words = self._words
        if not words:
            words = await words_of(self._session, self._principal.id) if self._session else Words()
            words.add_typed(self._typed)
            self._words = words if self._ctx else None  # Later, the conversation moves on.
        for url, source in self._redirects:
            words.add_redirect(url, source)
        return words

    async def secrets(self) -> dict[str, str]:
        """Those that commands get a stand-in for."""
        if not self.is_owners:
            return {}
        env = self._engine.config.env
        bound = {name: env[name] for name in (await self.given()).secrets if env.get(name)}
        return self._unbound_secrets() | bound

    def _unbound_secrets(self) -> dict[str, str]:
        """Those that were given to commands with no host named, so that each host is asked about."""
        config = self.config
        pasted = {name: config.env[name] for name in config.private if name.startswith(PASTED)}
        return {name: value for name, value in (withheld_secrets(config) | pasted).items() if value}

    @staticmethod
    def _bound_to(place: Place, grants: Sequence[Grant], *, encrypted: bool = True) -> set[str]:
        """A secret goes unencrypted only to a port that was named for it."""
        from famulus.safety.network.table import granted_places

        return {
            grant.subject
            for grant, bound in granted_places(grants)
            if grant.kind == "secret" and bound.covers(*place) and (encrypted or bound.port or bound.is_loopback)
        }


def _title(grant: Grant) -> str:
    if grant.kind == "secret":
        return f"The secret {grant.subject} for {grant.host}"
    return f"Reading {grant.subject}" if grant.kind == "reading" else f"The {grant.kind} {grant.subject}"


def _key(grant: Grant) -> str:
    """Of its question, and of its line in the audit record."""
    return f"access-{grant.id}"


def _risk(grant: Grant, why: str) -> Risk:
    return Risk("write", _title(grant), why, local=False)


def allow_arguments(grant: Grant) -> str:
    verb = ["folder", "--read-only"] if grant.kind == "reading" else [grant.kind]
    return shlex.join([*verb, grant.subject, *filter(None, [grant.host])])


def _command(grant: Grant, job: str) -> str:
    only = f" --job {job}" if job else ""
    return f"tell the user that this allows it: famulus allow {allow_arguments(grant)}{only}"
