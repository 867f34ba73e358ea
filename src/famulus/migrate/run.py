"""A whole migration: read each profile, and carry it over."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from famulus.app.compose import open_engine
from famulus.config.homes import make_private
from famulus.core.errors import Refused
from famulus.core.home import Home
from famulus.migrate import hermes, limits, openclaw
from famulus.migrate.homes import ForeignHome
from famulus.migrate.model import Imported
from famulus.migrate.reading import Snapshots
from famulus.migrate.report import Report
from famulus.migrate.writers import files, history, jobs, memory, people, settings
from famulus.migrate.writers.move import FOLDER, Move, Options
from famulus.support.posix.locks import FileLock

_READERS = {"hermes": hermes.read, "openclaw": openclaw.read}


async def migrate(
    source: ForeignHome,
    home: Home,
    environ: Mapping[str, str],
    options: Options,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[Report]:
    """One report for the home, then one for each profile. `progress` counts the messages of a history."""
    _check_apart(source.path, home)
    if options.workspace_target and options.workspace_target.is_relative_to(source.path.resolve()):
        raise Refused(f"{options.workspace_target} lies in {source.path}, which must not change. Name another folder.")
    profiles = home.root.parent if home.root.parent.name == "profiles" else home.root / "profiles"
    with ExitStack() as stack:
        scratch = None if options.dry_run else stack.enter_context(_alone_in(home))
        found = _READERS[source.kind](source.path, environ, Snapshots(stack, scratch))
        for imported in found:
            target = Home(profiles / imported.report.profile) if imported.report.profile else home
            with imported.report.attempt("home", target.root, "failed"):
                _check_apart(source.path, target)
                await _carry(Move(source, target, environ, options, imported.report), imported, progress)
        return [imported.report for imported in found]


async def _carry(move: Move, found: Imported, progress: Callable[[int, int], None]) -> None:
    if not move.dry:
        make_private(move.home)
    limits.close_for_unread_files(found)
    if move.options.preset == "user-data":
        found = _only_user_data(found)
    config = settings.carry(move, found)
    scripts = files.carry(move, found)
    renamed_skills = files.carry_skills(move, config, found.skills)
    async with move.opened(lambda: open_engine(replace(config, safe_mode=True), workspace=move.home.workspace)):
        await memory.carry(move, config, found.memory)
        owners = await people.carry(move, found)
        await jobs.carry(move, config, found.jobs, owners, scripts, renamed_skills)
        await jobs.carry_webhooks(move, found.webhooks, renamed_skills)
        with move.attempt("history", "conversations"):
            await history.carry(move, config, found.conversations, owners, progress)


def _only_user_data(found: Imported) -> Imported:
    hooks, subscribed = [hook.name for hook in found.hooks], [webhook.name for webhook in found.webhooks]
    for part, names in (("settings", found.settings), ("hooks", hooks), ("webhooks", subscribed)):
        for name in names:
            found.report.add("left", part, name, "The preset is user-data, so only restrictions move.")
    return replace(found, settings=limits.only_restrictions(found.settings), hooks=[], webhooks=[])


def _check_apart(source: Path, home: Home) -> None:
    source, root = source.resolve(), home.root.resolve()
    if root.is_relative_to(source):
        raise Refused(f"Famulus's home, {home.root}, lies in {source}, which must not change. Set FAMULUS_HOME.")
    for path in home.root.glob("*"):
        if path.resolve().is_relative_to(source) and path.is_symlink():
            raise Refused(f"{path} is a link into {source}, which must not change. Remove the link first.")


@contextmanager
def _alone_in(home: Home) -> Iterator[Path]:
    """Gives an empty folder for temporary files. What a killed run left in it goes first."""
    make_private(home)
    if not (lock := FileLock(home.run / "migrate.lock")).acquire():
        raise Refused(f"Another migration into {home.root} is running. Wait for it to end.")
    scratch = home.cache / FOLDER
    try:
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        lock.release()
