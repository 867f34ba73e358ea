"""Giving a skill to a session: by `skill_view`, by its slash command, or up front for `-s` and jobs."""

import asyncio
import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError, NotFound, Refused
from famulus.engine.engine import Session
from famulus.features.skills import outcomes
from famulus.features.skills.catalog import MAIN, Skill, read_document
from famulus.features.skills.document import Document, listed, mapping, slug
from famulus.features.skills.files import MAX_FILE, inner_path, paths_in
from famulus.features.skills.library import Library
from famulus.support.extras import provide
from famulus.support.text import read_text

_FILES_LISTED = 40
_PYTHON = "${FAMULUS_PYTHON}"


async def preload(session: Session, names: Iterable[str]) -> str:
    """The instructions of these skills, for `Input.context`. Each name may be several, joined by commas."""
    wanted = dict.fromkeys(name for given in names for name in listed(given))
    skills = [await usable(session, name) for name in wanted]
    texts = [await load(session, skill) for skill in skills]
    return "\n\n".join(["The user wants you to follow these instructions, already loaded.", *texts]) if texts else ""


async def usable(session: Session, name: str) -> Skill:
    config = session.config
    skill = await asyncio.to_thread(Library(config).get, name)
    if skill.name in map(slug, config.settings.skills.disabled):
        raise Refused(f"The skill {skill.name} is turned off by skills.disabled.")
    if not skill.runs_here:
        raise Refused(f"The skill {skill.name} only works on {', '.join(skill.platforms)}.")
    return skill


async def load(session: Session, skill: Skill) -> str:
    """Its instructions, ready to follow on the session's host. This counts as a use."""
    document, others = await asyncio.to_thread(lambda: (read_document(Path(skill.path)), _other_files(skill)))
    folder = await (await session.host()).expose(str(skill.folder)) if others else str(skill.folder)
    body = _expand(document.body, folder, session)
    if _PYTHON in body:
        body = body.replace(_PYTHON, await _python(session))
    lines = [f"Skill {skill.name}: {skill.description}", "", body, ""]
    if others:
        lines.append(f"Its files, in {folder} (read with skill_view's file_path): {', '.join(others)}")
    lines += _needs(document, session.config)
    lines.append(await outcomes.begin(session, skill))
    return "\n".join(lines).strip()


async def load_file(session: Session, skill: Skill, file_path: str) -> str:
    """Verbatim, so that it can be patched."""
    name = inner_path(file_path)
    path = Path(skill.path) if name == MAIN else skill.folder / name
    if name != MAIN and not path.resolve().is_relative_to(skill.folder.resolve()):
        raise BadInput(f"{name} is a link that leads out of the skill, so it is not read.")
    if not path.is_file():
        raise NotFound(f"{skill.name} has no file {name}. It has: {', '.join([MAIN, *_other_files(skill)])}.")
    with suppress(BadInput):  # a damaged history must not keep the file from being read
        await outcomes.see(session, skill, name)
    return await asyncio.to_thread(read_text, path, limit=MAX_FILE)


async def _python(session: Session) -> str:
    """A command for a Python that has the libraries for writing documents."""
    if (await session.host()).name == "local":
        with suppress(FamulusError):
            await provide("documents", "docx", "openpyxl", "pypdf")
            return shlex.quote(sys.executable)
    # Famulus's own is out of reach, or is the user's to add to.
    install = '"$TMPDIR/docs/bin/pip" -q install python-docx openpyxl pypdf'
    return f'python3 -m venv "$TMPDIR/docs" && {install} && "$TMPDIR/docs/bin/python"'


def _other_files(skill: Skill) -> list[str]:
    paths = (path for path in paths_in(skill.folder) if path != Path(skill.path))
    return [path.relative_to(skill.folder).as_posix() for path in islice(paths, _FILES_LISTED)]


def _expand(body: str, folder: str, session: Session) -> str:
    for agent in ("HERMES", "FAMULUS", "CLAUDE"):
        body = body.replace(f"${{{agent}_SKILL_DIR}}", folder).replace(f"${{{agent}_SESSION_ID}}", session.id)
    return body.replace("{baseDir}", folder)  # OpenClaw's


def _needs(document: Document, config: Config) -> list[str]:
    """A skill is told of its settings, but cannot grant itself a secret."""
    needs = mapping(document.value("prerequisites") or document.value("requires"))
    declared = document.values("required_environment_variables") + listed(needs.get("env_vars") or needs.get("env"))
    variables = [str(mapping(item).get("name", item)) for item in declared if not mapping(item).get("optional")]
    hidden = config.private - set(config.settings.terminal.env_passthrough)
    lines = []
    if missing := [name for name in variables if name not in config.env or name in hidden]:
        lines.append(f"It needs {', '.join(missing)}: unless commands have that, use request_access(secret, host).")
    if programs := listed(needs.get("commands") or needs.get("bins")):
        lines.append(f"It needs these programs: {', '.join(map(str, programs))}.")
    for option in map(mapping, document.values("config")):
        if key := str(option.get("key", "")):
            value: object = config.settings.skills.config
            for part in key.split("."):
                value = mapping(value).get(part)
            value = config.settings.skills.config.get(
                key, option.get("default", "(not set)") if value is None else value
            )
            lines.append(f"Setting {key} = {value}")
    return lines
