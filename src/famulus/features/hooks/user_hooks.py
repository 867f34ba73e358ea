"""The user's own hooks: shell commands named in `config.yaml`, and Python handlers in the home's `hooks/`."""

import asyncio
import inspect
import json
import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path
from typing import Any

from famulus.core.errors import BadInput, FamulusError, Refused
from famulus.core.host import Command
from famulus.core.settings.agent import ShellHook
from famulus.engine.engine import Engine, Session
from famulus.engine.plugins import import_path
from famulus.support.text import did_you_mean, one_line

logger = logging.getLogger(__name__)

EVENTS = (
    *("pre_tool_call", "post_tool_call", "pre_llm_call", "post_llm_call", "subagent_stop"),
    *("on_session_start", "on_session_end", "gateway:startup", "session:start", "session:end", "session:reset"),
    *("agent:start", "agent:step", "agent:end"),
)
GUARD = "pre_tool_call"
BLOCKING_EXIT_CODE = 2
Payload = dict[str, Any]


@dataclass(frozen=True)
class Hook:
    name: str
    events: tuple[str, ...]
    """Globs."""
    run: Callable[[str, Payload], Awaitable[object]]
    matcher: str = ""
    timeout: float = 60

    def takes(self, event: str, tool: str) -> bool:
        is_wanted = any(fnmatchcase(event, wanted) for wanted in self.events)
        try:
            return is_wanted and (not self.matcher or re.fullmatch(self.matcher, tool) is not None)
        except re.error:
            return is_wanted  # It fails when it runs.


class UserHooks:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.hooks: list[Hook] = []
        self.problems: list[str] = []
        self.reload()

    def reload(self) -> None:
        config = self._engine.config
        self.problems = []
        hooks = [
            Hook(hook.command, (event,), partial(self._run_shell, hook), hook.matcher, hook.timeout)
            for event, configured in config.settings.hooks.items()
            for hook in configured
        ]
        for manifest in sorted(config.home.hooks.glob("*/HOOK.yaml")):
            try:
                hooks.append(_python_hook(manifest))
            except FamulusError as error:
                self.problems.append(str(error))
                hooks.append(_unreadable(manifest, error))
        self.hooks = [] if config.safe_mode else hooks
        for hook in self.hooks:
            for event in hook.events:
                if not event.startswith("command:") and not any(fnmatchcase(known, event) for known in EVENTS):
                    hint = did_you_mean(event, EVENTS)
                    self.problems.append(f"The hook '{hook.name}' waits for '{event}', which never happens.{hint}")

    async def fire(
        self, event: str, session: Session | None, *, files: Sequence[str] = (), **details: Any
    ) -> list[Payload]:
        """What the hooks answered. `files` are those that the call has just changed."""
        hooks = [hook for hook in self.hooks if hook.takes(event, details.get("tool_name", ""))]
        if not (hooks and session and session.turn and session.config.settings.checkpoints.enabled):
            return await self._run(hooks, event, session, details)
        from famulus.features.undo.recording import of_hooks

        # The agent has set them off, so what they change can be undone.
        async with of_hooks(session, f"hook on {event}: {', '.join(hook.name for hook in hooks)}", files):
            return await self._run(hooks, event, session, details)

    async def _run(self, hooks: list[Hook], event: str, session: Session | None, details: Payload) -> list[Payload]:
        """One that fails is reported and has said nothing, but a guard that fails blocks."""
        answers = []
        for hook in hooks:
            try:
                re.compile(hook.matcher)  # a bad pattern is this hook's failure
                async with asyncio.timeout(hook.timeout):
                    answers.append(await hook.run(event, _about(session) | details))
            except Exception as error:
                why = f"it took over {hook.timeout:g} seconds" if isinstance(error, TimeoutError) else repr(error)
                problem = f"The hook '{hook.name}' failed on {event}: {why}"
                (session.warn if session else logger.warning)(problem)
                if event == GUARD:
                    raise Refused(f"{problem}. No call that it guards runs until it works. Tell the user.") from error
        return [answer for answer in answers if isinstance(answer, dict)]

    async def _run_shell(self, hook: ShellHook, event: str, payload: Payload) -> object:
        """It is the user's own command, so it runs on this machine and outside the sandbox."""
        from famulus.hosts.run import run

        host = await self._engine.host("local", str(self._engine.config.home.workspace))
        folder = payload.get("cwd", "")
        command = Command(hook.command, folder if Path(folder).is_dir() else "", merge_stderr=False, unconfined=True)
        stdin = json.dumps({"hook_event_name": event, **payload}, default=str).encode()
        done = await run(host, command, timeout=None, stdin=stdin)
        errors = one_line(done.errors.decode(errors="replace"), 500)
        if done.exit_code == BLOCKING_EXIT_CODE and event == GUARD:
            return {"decision": "block", "reason": errors or one_line(done.text, 500)}
        if done.exit_code:
            raise FamulusError(f"exit code {done.exit_code}: {errors}")
        if not done.text.lstrip().startswith("{"):
            return None
        try:
            return json.loads(done.text)
        except ValueError as error:
            raise FamulusError(f"its answer is not valid JSON ({error})") from error


def _about(session: Session | None) -> Payload:
    if not session:
        return {}
    info = session.info
    folder = session.cwd or info.options.workspace
    return {"session_id": info.id, "platform": info.source, "user_id": info.person, "cwd": folder}


def _unreadable(manifest: Path, error: FamulusError) -> Hook:
    """Nothing says that it is no guard, so it counts as one that fails."""

    async def run(event: str, payload: Payload) -> object:
        return {"decision": "block", "reason": f"{error} It may be a guard, so no tool runs until the user mends it."}

    return Hook(manifest.parent.name, (GUARD,), run)


def _python_hook(manifest: Path) -> Hook:
    from famulus.support.yaml import read_yaml

    data = read_yaml(manifest)
    events = data.get("events") if isinstance(data, dict) else None
    if not events or not isinstance(events, list | str):
        raise BadInput(f"{manifest} names no events. Add a line such as: events: [agent:end]")
    load = cache(partial(import_path, manifest.with_name("handler.py")))

    async def run(event: str, payload: Payload) -> object:
        try:
            result = await asyncio.to_thread(lambda: load().handle(event, payload))
        except SystemExit as leaving:
            raise FamulusError("it called exit()") from leaving
        return await result if inspect.isawaitable(result) else result

    return Hook(manifest.parent.name, (events,) if isinstance(events, str) else tuple(map(str, events)), run)
