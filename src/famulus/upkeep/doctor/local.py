"""The checks that contact nothing."""

import asyncio
import os
import shlex
import stat
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from famulus.chat import targets
from famulus.chat.gateway_status import NO_GATEWAY, gateway_running, is_paused
from famulus.chat.health import read_health
from famulus.config import base_home, find_home
from famulus.core.errors import BadInput, FamulusError, StorageError
from famulus.core.home import Home
from famulus.core.platforms import Manifest
from famulus.engine.commands import SlashCommand
from famulus.engine.engine import Engine
from famulus.features.hooks.user_hooks import UserHooks
from famulus.features.instructions.personality import personalities
from famulus.features.jobs import checks
from famulus.features.jobs.jobs import Jobs
from famulus.features.memory.recall.questions import recall
from famulus.features.retention.disk import LOW_BYTES, what_to_free
from famulus.features.skills.library import Library
from famulus.features.snapshots import damage
from famulus.gateway.system_service import manager_for
from famulus.gateway.variables import shortfalls
from famulus.journal import space
from famulus.journal.search import Query
from famulus.journal.search_index import SearchIndex
from famulus.support.posix.locks import is_locked
from famulus.support.text import read_text
from famulus.upkeep.doctor.findings import Finding
from famulus.upkeep.homes import SECRETS
from famulus.upkeep.update import plan_file


def permissions(home: Home) -> Iterator[Finding]:
    """It has to come before the config is read, which closes the home and `.env` by itself."""
    secrets = [path for glob in (*SECRETS, "state.db") for path in sorted(home.root.glob(glob)) if path.is_file()]
    for path in (home.root, *secrets) if home.root.exists() else ():
        mode, private = stat.S_IMODE(path.stat().st_mode), 0o700 if path.is_dir() else 0o600
        if not os.access(path, os.R_OK):
            yield Finding("permissions", f"{path} cannot be read.", "Give it back to this user, with chown and chmod.")
        elif mode & 0o077 and not mode & stat.S_ISVTX:
            fix = f"Run `chmod {private:o} {shlex.quote(str(path))}`. If others use this machine, renew your keys."
            mend = partial(asyncio.to_thread, path.chmod, private)
            yield Finding("permissions", f"{path} was open to other users (mode {mode:o}).", fix, "warning", mend)


def disk(home: Home) -> Iterator[Finding]:
    if not home.root.exists():
        return
    if space.is_read_only(home.root):
        fix = "Make it writable. If the disk may be failing, first save to another: `famulus backup -o FOLDER`."
        yield Finding("disk", f"{home.root} is read-only, so nothing can be saved.", fix)
    elif (free := space.free_bytes(home.root)) < LOW_BYTES:
        fix = f"`famulus sessions prune` deletes old conversations. {what_to_free(home)}"
        level: Literal["error", "warning"] = "warning" if free >= 2**20 else "error"
        yield Finding("disk", f"Only {free // 2**20} MiB are free for {home.root}.", fix, level)


def unfinished_update(environ: Mapping[str, str]) -> Iterator[Finding]:
    if plan_file(base := base_home(environ)).exists() and not is_locked(Home(base).run / "update.lock"):
        yield Finding("update", "An update was interrupted.", "Run `famulus update` to finish it.")


async def journal(engine: Engine) -> AsyncIterator[Finding]:
    db = engine.journal.db
    if found := await damage.examine(engine, time.time()):
        yield Finding("journal", f"The journal is damaged: {found.how}.", damage.ADVICE)
        return
    if repaired := damage.reported(engine.config.home):
        fix = "Check that the disk is healthy. `famulus sessions repair` clears this note."
        yield Finding("journal", str(repaired), fix, "warning")
    try:
        await recall(engine, Query("the doctor", limit=1))
    except StorageError:
        yield Finding(
            "search", "The search index is damaged.", "Run `famulus sessions repair`.", mend=SearchIndex(db).rebuild
        )


async def model_choice(engine: Engine) -> AsyncIterator[Finding]:
    try:
        engine.models.get()
    except FamulusError as error:
        yield Finding("model", str(error), "Run `famulus model`.")


async def files(engine: Engine) -> AsyncIterator[Finding]:
    config = engine.config
    memories = (
        path for folder in ("", "shared/", "people/*/") for path in config.home.root.glob(f"{folder}memories/*.md")
    )
    for path in (config.home.soul, *sorted(memories)):
        try:
            with suppress(FileNotFoundError):
                read_text(path)
        except BadInput as error:
            yield Finding("files", str(error), "Mend the file, or move it away.")
    for problem in Library(config).catalog().problems:
        yield Finding("skills", problem.reason, f"Mend {problem.path}, or move its folder away.", "warning")
    terminal = config.settings.terminal
    if terminal.backend == "local" and not (folder := Path(terminal.cwd).expanduser()).is_dir():
        fix, mend = "Make it, or change terminal.cwd.", partial(asyncio.to_thread, folder.mkdir)
        yield Finding("workspace", f"The workspace {folder} is not a folder.", fix, mend=mend)


async def extensions(engine: Engine) -> AsyncIterator[Finding]:
    settings, commands = engine.config.settings, engine.registry.all(SlashCommand).values()
    for problem in engine.registry.problems:
        yield Finding("plugins", problem, "`famulus plugins list` shows them all.")
    for problem in engine.shared(UserHooks).problems:
        yield Finding("hooks", problem, "Mend or remove it. `famulus hooks` shows them all.")
    taken = {name for command in commands for name in (command.name, *command.aliases)}
    for name in sorted(taken & {name.lstrip("/").lower() for name in settings.quick_commands}):
        yield Finding("config", f"The built-in /{name} hides your quick command.", "Rename yours.", "warning")
    if (chosen := settings.agent.personality) and chosen.lower() not in personalities(settings):
        yield Finding("config", f"There is no personality '{chosen}'.", "Change agent.personality.", "warning")


async def jobs(engine: Engine) -> AsyncIterator[Finding]:
    for job in await Jobs(engine).all():
        if job.state == "paused":
            if job.paused_reason:
                fix = f"Put that right, then run `famulus cron resume {job.id}`."
                yield Finding(f"job:{job.id}", f"'{job.name}' was paused: {job.paused_reason}", fix, "warning")
            continue
        try:
            await checks.checked(engine, job)
            for address in await targets.resolve(engine, job.deliver, job.origin):
                if manifest := engine.registry.all(Manifest).get(address.platform):
                    targets.require_set_up(engine, manifest)  # a job's origin may have been switched off since
        except FamulusError as error:
            fix = f"Put that right, or change the job with `famulus cron edit {job.id}`."
            yield Finding(f"job:{job.id}", f"'{job.name}' cannot run. {error}", fix)


async def gateway(engine: Engine) -> AsyncIterator[Finding]:
    config, home = engine.config, engine.config.home
    waiting = [manifest.title for manifest in engine.registry.all(Manifest).values() if manifest.enabled(config)]
    if any(job.next_run_at for job in await Jobs(engine).all()):
        waiting.append("your jobs")
    if waiting and not gateway_running(home):
        yield Finding("gateway", f"Nothing is serving {' and '.join(waiting)}.", NO_GATEWAY, "warning")
    for part in health.parts if (health := read_health(home)) else ():
        if part.state == "failing":
            check = f"platform:{part.name}" if part.kind == "platform" else "gateway"
            yield Finding(check, f"{part.name} is failing: {part.detail}", "`famulus logs gateway` says more.")
    if await is_paused(engine.journal):
        yield Finding("gateway", "New work is paused.", "Run `famulus resume`.", "warning")
    for route in config.settings.gateway.profile_routes:
        try:
            find_home(home.base, {}, route.profile)
        except FamulusError as error:
            yield Finding("routes", f"{route.chat}: {error}", f"Or run `famulus profile route default {route.chat}`.")


async def service(engine: Engine) -> AsyncIterator[Finding]:
    config = engine.config
    for shortfall in await shortfalls(engine) if manager_for(config.home, config.env).file.exists() else ():
        file = shortfall.home.env
        if shortfall.unsaved:
            problem = f"The service does not see {', '.join(shortfall.unsaved)}, which only this shell has."
            fix, mend = f"Run `famulus doctor --fix` to add to {file}.", partial(asyncio.to_thread, shortfall.save)
            yield Finding("service", problem, fix, "error" if shortfall.stops_model else "warning", mend)
        if shortfall.different:
            problem = f"This shell has other values than the service for {', '.join(shortfall.different)}."
            yield Finding("service", problem, f"Unset them here, or change them in {file}.", "warning")


CHECKS = (journal, model_choice, files, extensions, jobs, gateway, service)
