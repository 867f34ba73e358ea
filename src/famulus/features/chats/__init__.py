"""The chat platforms, and what the model is told when it answers in one."""

from famulus.channels import built_in_manifests
from famulus.core.platforms import Manifest
from famulus.engine.engine import Session
from famulus.engine.registry import Registry, Section


async def chat(session: Session) -> str:
    """It follows the turn rather than the session, which may move between the terminal and a chat."""
    to = session.turn.input.reply_to if session.turn else None
    if not to or not (manifest := session.engine.registry.all(Manifest).get(to.platform)):
        return ""
    sentences = [f"Your reply goes to {manifest.title}.", manifest.hint or "Write short Markdown, without wide tables."]
    if session.info.shared:
        sentences.append("Several people read this chat.")
    if "files" in manifest.abilities and "send_file" in await session.tools():
        sentences.append("The user cannot open your paths: give them a file with send_file.")
    return " ".join(sentences)


def register(registry: Registry) -> None:
    registry.add(Section("chat", 65, chat))
    registry.add_later(Manifest, lambda registry: registry.add(*built_in_manifests()))
