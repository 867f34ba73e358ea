"""Where a job or a script wants its message to go: `origin`, `telegram`, `telegram:CHAT:THREAD`, `all`, or a list.

Send it with `journal.outbox.send(Outgoing(address, text), key)`, and follow it with `journal.outbox.delivery(key)`.
Whoever replies to it in the chat goes on with its text as context.
"""

import re

from famulus.chat.keeper import keeper_of
from famulus.core.config import Config
from famulus.core.errors import BadInput
from famulus.core.people import Address
from famulus.core.platforms import Manifest
from famulus.engine.engine import Engine
from famulus.journal import Journal
from famulus.journal.database import Tx
from famulus.journal.records import NOBODYS, Records, Space
from famulus.safety.people import People
from famulus.support.text import did_you_mean

_HOMES = Space("homes", Address, NOBODYS)
_OWNER_CHATS = Space("owner_chats", Address, NOBODYS)


async def resolve(engine: Engine, targets: str, origin: Address | None = None) -> list[Address]:
    """Raises `BadInput` for a target that cannot be reached. `local` is nowhere, and so is `origin` when there is
    neither an origin nor a home channel.
    """
    found: list[Address] = []
    for target in filter(None, map(str.strip, targets.split(","))):
        match target.lower():
            case "local":
                pass
            case "origin":
                found += [origin] if origin else list((await homes(engine)).values())[:1]
            case "all":
                if not (every := await homes(engine)):
                    raise BadInput("'all' means every home channel, and there is none. Send /sethome in a chat.")
                found += every.values()
            case _:
                found.append(await _on_platform(engine, target))
    return list(dict.fromkeys(found))


async def homes(engine: Engine) -> dict[str, Address]:
    """For each platform that is on: the chat chosen with /sethome, else its variable's, else the owner's DM."""
    chosen, direct = await chosen_homes(engine.journal).all(), await private_owner_chats(engine)
    shut_out, found = await People(engine.journal).shut_out(), {}
    for id, manifest in engine.registry.all(Manifest).items():
        if manifest.enabled(engine.config):
            places = filter(None, (chosen.get(id), configured_home(manifest, engine.config), direct.get(id)))
            if usable := [place for place in places if f"{id}:{manifest.user_id(place.chat)}" not in shut_out]:
                found[id] = usable[0]
    return found


def chosen_homes(journal: Journal) -> Records[Address]:
    return journal.space(_HOMES)


def owner_chats(journal: Journal) -> Records[Address]:
    """The DM in which the owner last wrote, by platform."""
    return journal.space(_OWNER_CHATS)


async def private_owner_chats(engine: Engine) -> dict[str, Address]:
    chats = await owner_chats(engine.journal).all()
    return {platform: chat for platform, chat in chats.items() if not await is_public_dm(engine, chat)}


async def is_public_dm(engine: Engine, chat: Address) -> bool:
    """A forger could read it, though it may be stored as private: by 0.1.0, or while its topic had a token."""
    keeper = keeper_of(engine)
    return await keeper.journal.db.read_inline(lambda tx: is_public_dm_in(keeper, tx, chat))


def is_public_dm_in(keeper: Engine, tx: Tx, chat: Address) -> bool:
    manifest = keeper.registry.all(Manifest).get(chat.platform)
    if not (manifest and manifest.public_dms and re.fullmatch(manifest.public_dms, chat.chat)):
        return False
    return channel_state(keeper.journal, chat.platform).get_in(tx, f"private {chat.chat}") != "yes"


def channel_state(journal: Journal, platform: str) -> Records[str]:
    return journal.space(Space(f"channel:{platform}", str, NOBODYS))


def configured_home(manifest: Manifest, config: Config) -> Address | None:
    return parsed(manifest, config.env.get(manifest.variable_name("HOME_CHANNEL"), "").strip())


def platform(engine: Engine, name: str) -> Manifest:
    manifests = engine.registry.all(Manifest)
    if manifest := manifests.get(name.lower()):
        return manifest
    hint = did_you_mean(name, manifests) or " `famulus gateway platforms` lists them."
    raise BadInput(f"There is no platform '{name}'.{hint}")


def require_set_up(engine: Engine, manifest: Manifest) -> None:
    if not manifest.enabled(engine.config):
        raise BadInput(f"{manifest.title} is not set up. Run `famulus gateway setup {manifest.id}`.")


async def _on_platform(engine: Engine, target: str) -> Address:
    name, colon, place = target.partition(":")
    require_set_up(engine, manifest := platform(engine, name))
    if colon:
        if address := parsed(manifest, place.strip()):
            return address
        raise BadInput(f"'{place}' is not a chat on {manifest.title}. /whoami in a chat shows its address.")
    if home := (await homes(engine)).get(manifest.id):
        return home
    raise BadInput(
        f"{manifest.title} has no home channel. Send /sethome in a chat there, "
        f"set {manifest.variable_name('HOME_CHANNEL')}, or name a chat: {manifest.id}:CHAT."
    )


def parsed(manifest: Manifest, place: str) -> Address | None:
    match = re.fullmatch(rf"(?P<chat>{manifest.chat_pattern})(?::(?P<thread>\S+))?", place)
    return Address(manifest.id, match["chat"], match["thread"] or "") if match else None
