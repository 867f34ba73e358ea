"""What people, accounts and platforms are called, for wherever a page would otherwise show an id."""

from famulus.chat.pairing import Pairing
from famulus.core.platforms import Manifest
from famulus.engine.engine import Engine
from famulus.safety.people import People


async def known_names(engine: Engine) -> dict[str, str]:
    names = {id: manifest.title for id, manifest in engine.registry.all(Manifest).items()}
    for paired in await Pairing(engine.journal).approved():
        if paired.user_name:
            platform = names.get(paired.platform, paired.platform)
            names[f"{paired.platform}:{paired.user_id}"] = f"{paired.user_name} ({platform})"
    return names | {person.id: person.name for person in await People(engine.journal).all() if person.name}
