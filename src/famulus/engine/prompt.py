"""Rendering the prompt once, and telling the model what has changed since."""

import logging
from collections.abc import Mapping
from datetime import datetime

from famulus.core.entries import Prompt
from famulus.core.errors import FamulusError, StorageError
from famulus.core.people import OWNER
from famulus.engine import toolsets
from famulus.engine.definitions import ToolDefinition
from famulus.engine.engine import Session
from famulus.engine.registry import Section
from famulus.support.clock import user_zone

logger = logging.getLogger(__name__)


def key_for(session: Session) -> str:
    options = session.info.options
    key = repr((session.model.id, options.toolsets, options.without, options.prompt_revision))
    if session.turn and not session.turn.attended:
        key += " unattended"
    if session.turn and session.turn.fit.small:
        key += " small"
    who = session.turn.input.principal if session.turn else OWNER
    return key if who.has_owner_rights and not session.info.shared else f"{key} {toolsets.of_role(session, who.role)}"


async def render(session: Session, tools: Mapping[str, ToolDefinition]) -> Prompt:
    fit, sections = await session.fit(), session.engine.registry.all(Section)
    varying = tuple(name for name, section in sections.items() if not section.steady) if fit.small or fit.local else ()
    return Prompt(
        await render_sections(session), tuple(toolsets.listed(tools, fit).values()), key_for(session), varying
    )


async def render_sections(session: Session) -> dict[str, str]:
    """A section that fails is reported and left out: one bad file must not silence the agent."""
    rendered = {}
    for section in sorted(session.engine.registry.all(Section).values(), key=lambda section: section.order):
        try:
            rendered[section.name] = session.engine.redactor.redact((await section.render(session)).strip())
        except StorageError:
            raise
        except Exception as error:
            if not isinstance(error, FamulusError):
                logger.exception("The prompt's %s section failed", section.name)
            session.warn(f"The {section.name} part of the prompt was left out: {error}")
    return rendered


def describe_change(name: str, old: str, new: str) -> str:
    if not new:
        return f"The {name} section of your instructions no longer applies."
    from difflib import unified_diff

    lines = list(unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm=""))[2:]
    difference = "\n".join(f"{line[0]} {line[1:]}" for line in lines if not line.startswith("@@"))
    if old and len(difference) < len(new):
        return f"The {name} section of your instructions has changed (+ added, - removed):\n{difference}"
    return f"The {name} section of your instructions now reads:\n{new}"


def clock(session: Session) -> str:
    zone = user_zone(session.engine.config)
    return f"Now: {datetime.now(zone):%A %Y-%m-%d %H:%M} {zone.key}"
