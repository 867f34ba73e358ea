"""A job's script under undo. Nobody can be asked, so what undo could not restore needs a grant."""

import logging
import os
import posixpath
import shlex
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager

from famulus.core.errors import Refused
from famulus.core.host import Host
from famulus.core.jobs import Job, Refusal
from famulus.core.recording import Irreversible
from famulus.engine.engine import Engine
from famulus.features.jobs import scripts
from famulus.safety.checkpoints import Action, Checkpoints, checkpoints_of, report, with_writable_folders
from famulus.safety.checkpoints.following import Follower
from famulus.safety.grants import Grants
from famulus.safety.shell.targets import targets_of

logger = logging.getLogger(__name__)


@asynccontextmanager
async def recorded(
    engine: Engine, host: Host, job: Job, refuse: Callable[[Iterable[Refusal]], None]
) -> AsyncIterator[None]:
    config = engine.config.for_person(job.place)
    cause = Action(f"{job.script}, for the job {job.name}", job=job.id)
    if not config.settings.checkpoints.enabled:
        yield
    elif host.protection.watched:
        watch = _Unattended(engine, job, checkpoints_of(host, config), cause)
        try:
            async with watch.watching():
                yield
        finally:
            for changes in watch.refused.values():
                refuse([_refusal(list(changes), next(iter(changes.values())))])
    else:
        workspace = await with_writable_folders(host, config)
        async with workspace.record(cause, targets=None if host.protection.disposable else ()) as taken:
            # Snapshots can make nothing read-only, so the script does not start.
            gaps = report.within_reach(taken.before, _targets(engine, host, job))
            paths = (posixpath.join(host.workspace, os.fsdecode(path)) for path in gaps)
            unwaived = [path for path in paths if not await _is_waived(engine, job, path)]
            if unwaived and not host.protection.disposable:
                refuse([_refusal(unwaived, f"undo does not cover {report.gaps(taken.before)}")])
                raise Refused(f"The script {job.script} was not run.")
            yield


def _targets(engine: Engine, host: Host, job: Job) -> Sequence[str] | None:
    """Globs for all that it can change, if its text tells."""
    if not (scripts.is_shell(job.script) and (text := scripts.source(engine.config, job.script))):
        return None
    globs, is_complete = targets_of(text, host.workspace, host.workspace)
    return globs if is_complete else None


class _Unattended(Follower):
    def __init__(self, engine: Engine, job: Job, workspace: Checkpoints, cause: Action) -> None:
        super().__init__(workspace, cause, engine.spawn, logger.warning)
        self._engine, self._job = engine, job
        self.refused: dict[str, dict[str, str]] = {}
        """For each cause, the paths and why."""

    async def permit(self, change: Irreversible) -> None:
        if not await _is_waived(self._engine, self._job, change.path):
            self.refused.setdefault(change.covers, {})[change.path] = change.why
            raise Refused(str(change))
        self._recorder.permitted.add(change.path)


async def _is_waived(engine: Engine, job: Job, path: str) -> bool:
    approvals = engine.config.settings.approvals
    if approvals.mode == "off" or approvals.cron_mode == "approve":
        return True
    return await Grants(engine.journal).waives_undo(path, job.principal.id, job=job.id)


def _refusal(paths: Sequence[str], why: str) -> Refusal:
    place = posixpath.commonpath(paths)
    return Refusal(f"Changing {place} without undo: {why}", shlex.join(["no-undo", place]))
