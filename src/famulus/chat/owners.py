"""Which chat accounts are the owner's. That is a stored fact: they are linked to the person `owner`.

One account is inferred, once. After that only an explicit act changes them, and the owner is told.
"""

from collections.abc import Callable, Iterable
from enum import IntEnum

from msgspec import Struct
from msgspec.structs import replace

from famulus.chat import targets
from famulus.chat.allowlists import Allowlists
from famulus.chat.pairing import Pairing
from famulus.core.channel import Incoming
from famulus.core.entries import Action, Outgoing
from famulus.core.errors import NotFound, Refused
from famulus.core.people import OWNER, OWNER_HOME, Address, is_the_owner
from famulus.core.platforms import Manifest
from famulus.engine.engine import Engine
from famulus.journal import outbox, personal
from famulus.journal.database import Tx
from famulus.journal.records import NOBODYS, Space
from famulus.safety.people import KEY, OIDC, People


class _Notes(Struct, frozen=True):
    """How the owner's accounts came to be."""

    upgrading: bool = False
    """The home is from 0.1.0, which worked out its owners anew at each message."""
    chosen: bool = False
    """There has been an owner, or a tie between candidates, so none is inferred any more."""
    named: frozenset[str] = frozenset()
    """In the `_OWNER` variables, when they were last read."""
    inferred: frozenset[str] = frozenset()
    unheard: str = ""
    """Inferred, and it has never written. It may be a slip of the pen, so it lapses with its allowlist entry."""
    unconfirmed: frozenset[str] = frozenset()


class _State(Struct, frozen=True):
    accounts: frozenset[str]
    notes: _Notes


class _Sign(IntEnum):
    """That an account is the owner's, from weak to strong."""

    ALONE_ON_THE_LIST = 1
    HOME_CHANNEL = 2
    PAIRED_AS_OWNER = 3


_NOBODY = ":nobody"
"""As in `SMS_OWNER=nobody`: no account on that platform is inferred."""
_NOTES = Space("ownership", _Notes, NOBODYS)
_HOME_USERS = Space("home_users", str, NOBODYS)
"""Whom 0.1.0 had seen writing in each home channel."""


class Owners:
    """An account is `platform:user`."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._journal = engine, engine.journal
        self._people, self._pairing = People(engine.journal), Pairing(engine.journal)
        self._notes = engine.journal.space(_NOTES)

    async def accounts(self, *also_on: Manifest) -> frozenset[str]:
        """For commands, which may not see all the gateway's variables, and so take nobody's place for lack of one."""
        return await self._change(lambda tx, state: self._settled(tx, state, also_on, sees_all=False))

    async def unconfirmed(self) -> frozenset[str]:
        return await self.accounts() & (await self._notes.get("notes") or _Notes()).unconfirmed

    async def follow_settings(self) -> None:
        await self._change(lambda tx, state: self._settled(tx, state, (), sees_all=True))

    async def hear_from(self, manifest: Manifest, message: Incoming) -> None:
        """On some platforms, only a message shows whose DM the home channel is.

        A message with no chat only asks about its user, as for a job.
        """
        account = f"{manifest.id}:{message.user}"

        def heard(tx: Tx, state: _State) -> _State:
            if not (state.notes.chosen or Allowlists(self._engine, manifest).owners()) and self._is_free(tx, account):
                home = targets.configured_home(manifest, self._engine.config)
                at_home = home and message.direct and not message.button and home.chat == message.chat
                is_likeliest = message.chat and self._likeliest(tx, (manifest,)) == {account}
                if is_likeliest or (at_home and not self._has_home_besides(manifest.id)):
                    only = frozenset([account])
                    return _State(only, replace(state.notes, chosen=True, inferred=only))
            is_first_word = message.chat and state.notes.unheard == account
            return replace(state, notes=replace(state.notes, unheard="")) if is_first_word else state

        await self._change(heard)

    async def add(self, account: str) -> None:
        """It also confirms one that was inferred."""

        def added(tx: Tx, state: _State) -> _State:
            return _State(state.accounts | {account}, replace(_without_doubts(state.notes, account), chosen=True))

        await self.accounts()
        await self._change(added)

    async def remove(self, account: str) -> None:
        def removed(tx: Tx, state: _State) -> _State:
            if account not in state.accounts:
                raise NotFound(f"{account} is not one of the owner's accounts. `famulus users list` shows them.")
            if account in self._named():
                variable = targets.platform(self._engine, _platform(account)).variable_name("OWNER")
                raise Refused(f"{variable} in .env names {account} as the owner. Take it out there first.")
            notes = _without_doubts(state.notes, account)
            return _State(state.accounts - {account}, replace(notes, named=notes.named - {account}))

        await self.accounts()
        await self._change(removed)

    def _settled(self, tx: Tx, state: _State, also_on: Iterable[Manifest], *, sees_all: bool) -> _State:
        if state.notes.upgrading:
            state = self._upgraded(tx, state)
        if sees_all and state.notes.unheard:
            state = self._corrected(tx, state)
        accounts, notes = state.accounts, state.notes
        named = self._named() if sees_all else self._named() | notes.named
        newly = {account for account in named - notes.named if self._people.linked_to(tx, account) is None}
        newly -= {account for account in newly if account.endswith(_NOBODY)}
        platforms = set(map(_platform, named - notes.named))
        displaced = {account for account in notes.inferred if _platform(account) in platforms}
        accounts = (accounts | newly) - ((notes.named | displaced) - named)
        for account in named | displaced:
            notes = _without_doubts(notes, account)
        if not (notes.chosen or accounts) and (likeliest := self._likeliest(tx, also_on)):
            accounts = likeliest if len(likeliest) == 1 else frozenset()
            notes = replace(notes, chosen=True, inferred=accounts, unheard=min(accounts, default=""))
        return _State(accounts, replace(notes, named=named, chosen=notes.chosen or bool(accounts)))

    def _corrected(self, tx: Tx, state: _State) -> _State:
        """An id that never wrote and has left its list gives way, but only to the one that took its place there."""
        platform, _, user = (old := state.notes.unheard).partition(":")
        manifest = self._engine.registry.all(Manifest).get(platform)
        if not manifest or user in self._let_in(tx, manifest):
            return state
        new = frozenset(sorted(self._signs(tx, manifest))[:1]) if state.accounts == {old} else frozenset()
        return _State((state.accounts - {old}) | new, replace(state.notes, inferred=new, unheard=min(new, default="")))

    def _upgraded(self, tx: Tx, state: _State) -> _State:
        """With the owners that 0.1.0 would have found on each platform."""
        signs: dict[str, _Sign] = {}
        for manifest in self._engine.registry.all(Manifest).values():  # also those that are off for now
            signs |= self._signs(tx, manifest)
        accounts = state.accounts | frozenset(signs)
        inferred = frozenset(account for account, sign in signs.items() if sign < _Sign.PAIRED_AS_OWNER)
        is_spread = len({_platform(each) for each in accounts | self._named() if not each.endswith(_NOBODY)}) > 1
        return _State(accounts, _Notes(inferred=inferred, unconfirmed=inferred if is_spread else frozenset()))

    def _likeliest(self, tx: Tx, also_on: Iterable[Manifest]) -> frozenset[str]:
        signs: dict[str, _Sign] = {}
        is_household = False
        for manifest in self._platforms(also_on):
            signs |= (here := self._signs(tx, manifest))
            is_household |= not here and len(self._let_in(tx, manifest)) > 1
        best = max(signs.values(), default=None)
        if best == _Sign.ALONE_ON_THE_LIST and is_household:  # the owner may be any one of those others
            return frozenset()
        likeliest = frozenset(account for account, sign in signs.items() if sign == best)
        if best == _Sign.HOME_CHANNEL and len(likeliest) == 1 and self._has_home_besides(_platform(min(likeliest))):
            return frozenset()  # that one may be a DM too, which only a message there would show
        return likeliest

    def _signs(self, tx: Tx, manifest: Manifest) -> dict[str, _Sign]:
        """The strongest that the platform has. None count where its variable says who the owner is."""
        if Allowlists(self._engine, manifest).owners():
            return {}
        home, at_home = targets.configured_home(manifest, self._engine.config), None
        if home and (at_home := manifest.user_id(home.chat)) not in self._let_in(tx, manifest):
            at_home = self._journal.space(_HOME_USERS).get_in(tx, str(home))
        if users := [p.user_id for p in self._pairing.approved_in(tx) if p.platform == manifest.id and p.owner]:
            sign = _Sign.PAIRED_AS_OWNER
        elif at_home:
            users, sign = [at_home], _Sign.HOME_CHANNEL
        else:
            users, sign = [Allowlists(self._engine, manifest).only_user()], _Sign.ALONE_ON_THE_LIST
        accounts = (f"{manifest.id}:{user}" for user in users if user)
        return {account: sign for account in accounts if self._is_free(tx, account)}

    def _has_home_besides(self, platform: str) -> bool:
        others = (other for other in self._platforms(()) if other.id != platform)
        unnamed = (other for other in others if not Allowlists(self._engine, other).owners())
        return any(targets.configured_home(other, self._engine.config) for other in unnamed)

    def _platforms(self, also: Iterable[Manifest]) -> list[Manifest]:
        manifests = self._engine.registry.all(Manifest).values()
        return [*also, *(manifest for manifest in manifests if manifest.enabled(self._engine.config))]

    def _named(self) -> frozenset[str]:
        manifests = self._engine.registry.all(Manifest).values()
        return frozenset(f"{m.id}:{user}" for m in manifests for user in Allowlists(self._engine, m).owners())

    def _let_in(self, tx: Tx, manifest: Manifest) -> frozenset[str]:
        paired = {person.user_id for person in self._pairing.approved_in(tx) if person.platform == manifest.id}
        return Allowlists(self._engine, manifest).users() | paired

    def _is_free(self, tx: Tx, account: str) -> bool:
        return self._people.linked_to(tx, account) is None and not self._people.is_shut_out_in(tx, account)

    def _state(self, tx: Tx) -> _State:
        own = (account for account, id in self._people.identities_in(tx).items() if is_the_owner(id))
        accounts = frozenset(account for account in own if _platform(account) not in (KEY, OIDC))
        return _State(accounts, self._notes.get_in(tx, "notes") or _Notes())

    async def _change(self, change: Callable[[Tx, _State], _State]) -> frozenset[str]:
        """Returns the accounts. Nearly always nothing changes, and then nothing is written."""

        def preview(tx: Tx) -> tuple[_State, _State]:
            return (old := self._state(tx)), change(tx, old)

        def store(tx: Tx) -> _State:
            old, new = preview(tx)
            self._notes.put_in(tx, "notes", new.notes)
            for account in new.accounts - old.accounts:
                self._people.link_in(tx, OWNER.id, account)
            self._announce(tx, old, new)
            for account in old.accounts - new.accounts:
                self._people.unlink_in(tx, account)
                self._leave_chats(tx, account)
            return new

        old, new = await self._journal.db.read_inline(preview)
        return (new if new == old else await self._journal.db.write(store)).accounts

    def _announce(self, tx: Tx, old: _State, new: _State) -> None:
        chats = targets.owner_chats(self._journal).all_in(tx)
        chats = {manifest.id: chats[manifest.id] for manifest in self._platforms(()) if manifest.id in chats}
        chats = {id: chat for id, chat in chats.items() if not targets.is_public_dm_in(self._engine, tx, chat)}
        if old.notes.upgrading:
            return self._ask_to_confirm(tx, new, chats)
        lines = [f"{account} is now one of the owner's accounts." for account in sorted(new.accounts - old.accounts)]
        lines += [f"{account} is no longer the owner's." for account in sorted(old.accounts - new.accounts)]
        for chat in chats.values() if lines else ():
            outbox.enqueue(
                tx, Outgoing(chat, "\n".join([*lines, "To see them all: famulus users list"]), verbatim=True)
            )
        return None

    def _ask_to_confirm(self, tx: Tx, state: _State, chats: dict[str, Address]) -> None:
        """In one chat only, the surest or else the oldest: each of two people would say that the other is not them."""
        sure = sorted(map(_platform, state.accounts - state.notes.unconfirmed))
        by_age = [info.source for info in personal.sessions_of(tx, OWNER.id)]
        chat = next((chats[platform] for platform in (*sure, *by_age) if platform in chats), OWNER_HOME)
        for account in sorted(state.notes.unconfirmed):
            text = f"{account} counts as the owner, with your memory and your files. Is that you?"
            words = account.replace(":", " ", 1)
            actions = (Action("This is me", f"/pairing confirm {words}"), Action("Not me", f"/pairing demote {words}"))
            outbox.enqueue(tx, Outgoing(chat, text, actions=actions, verbatim=True))

    def _leave_chats(self, tx: Tx, account: str) -> None:
        """What is meant for the owner must no longer go to this account."""
        platform, _, user = account.partition(":")
        direct, homes = targets.owner_chats(self._journal), targets.chosen_homes(self._journal)
        theirs, last = {user}, direct.get_in(tx, platform)
        others = {other for other in self._state(tx).accounts if _platform(other) == platform}
        if last and f"{platform}:{last.chat}" not in others:
            direct.put_in(tx, platform, None)
            theirs.add(last.chat)
        if (home := homes.get_in(tx, platform)) and home.chat in theirs:
            homes.put_in(tx, platform, None)
        personal.pause_jobs(
            tx,
            lambda job: job.origin is not None and job.origin.platform == platform and job.origin.chat in theirs,
            f"It was made by {account}, which is no longer the owner's.",
        )


def _without_doubts(notes: _Notes, account: str) -> _Notes:
    return replace(
        notes,
        inferred=notes.inferred - {account},
        unheard="" if notes.unheard == account else notes.unheard,
        unconfirmed=notes.unconfirmed - {account},
    )


def _platform(account: str) -> str:
    return account.partition(":")[0]
