"""What the journal shows of a turn so far."""

import posixpath
import re
from collections.abc import Collection

from famulus.core.entries import Denied, InnerResult, Intent
from famulus.core.messages import ToolResult
from famulus.engine.transcript import Transcript
from famulus.features.coaching import wording

_NAME_THEIR_FILES = ("write_file", "patch", "memory", "cronjob")
_WORK_ELSEWHERE = ("delegate_task", "tool_call", "process", "send_file")
"""What these set off leaves no intent in this conversation."""
_EDITS = r"\b(?:sed|perl|ruby|g?awk) (?:[^|;&]* )?(?:-\w*i|--in-place)|\bmv -n"
_BEYOND_CHECKPOINTS = r"\s[\"']?[/~$]|\.\./|\bcd |node_modules|venv|\.git/"


class Record:
    """`latest` is a result that is not in the transcript yet."""

    def __init__(self, transcript: Transcript, latest: ToolResult | None = None) -> None:
        self.request = transcript.request
        self._offered = [tool.name for tool in transcript.prompt.tools] if transcript.prompt else []
        self.refused = bool(transcript.in_turn(Denied))
        self._results = [*transcript.in_turn(ToolResult), *filter(None, [latest])]
        self.a_change_failed = any(result.is_error and result.name in _NAME_THEIR_FILES for result in self._results)
        by_id = {result.call_id: result for result in self._results}
        failed = {inner.call_id for inner in transcript.in_turn(InnerResult) if inner.is_error}
        self._effects = [
            intent
            for intent in transcript.in_turn(Intent)
            if intent.risk.kind != "read" and intent.call_id not in failed
            if intent.call_id not in by_id or not _came_to_nothing(by_id[intent.call_id], intent.risk.subject)
        ]

    def may_have_changed(self, what: str) -> bool:
        """Whether any call can have made the change that these words describe."""
        if any(result.name in _WORK_ELSEWHERE and not result.is_error for result in self._results):
            return True
        names = [posixpath.basename(name).casefold() for name in re.findall(wording.FILE_NAME, what)]
        return any(
            not names
            or effect.tool not in _NAME_THEIR_FILES
            or any(name in effect.risk.subject.casefold() for name in names)
            for effect in self._effects
        )

    def what_is_left(self) -> str:
        """Of a request whose words are plain enough to tell."""
        if self.refused:
            return ""
        if can_change(self.request, self._offered) and not self.may_have_changed(self.request):
            return "Make the change now"
        ran = any(result.exit_code == 0 for result in self._results)
        if "terminal" in self._offered and wording.asks_for_a_run(self.request) and not ran:
            return "Run it now with terminal"
        return ""


def can_change(request: str, offered: Collection[str]) -> bool:
    """The request is for a change, and a small model has a tool for it."""
    needed = "write_file"
    if wording.asks_for_later(request):
        needed = "set_reminder" if re.search("remind|alarm", request, re.IGNORECASE) else "remember"
    return wording.asks_for_a_change(request) and needed in offered


def is_idle_edit(result: ToolResult, command: str) -> bool:
    """`sed -i` succeeds whether or not it found anything to replace."""
    unseen = re.search(_BEYOND_CHECKPOINTS, command)
    return result.exit_code == 0 and result.changed_files is False and bool(re.search(_EDITS, command)) and not unseen


def _came_to_nothing(result: ToolResult, command: str) -> bool:
    if result.changed_files:
        return False
    return (
        result.is_error or is_idle_edit(result, command) or (bool(result.exit_code) and result.changed_files is False)
    )
