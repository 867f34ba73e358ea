"""Getting the model's next reply in a turn: one that fits the window and whose calls are well formed."""

from collections.abc import Mapping
from contextlib import aclosing
from itertools import pairwise

from msgspec.structs import replace

from famulus.core.entries import Body, Measured, Prompt, Taken
from famulus.core.errors import ModelError
from famulus.core.messages import AssistantMessage, UserMessage
from famulus.core.model import Completed, Fit, Preparing, ReasoningDelta, Request, Retrying, TextDelta
from famulus.engine import compaction, prompt, tokens, toolsets
from famulus.engine.engine import Session
from famulus.engine.hooks import AfterModel, BeforeModel
from famulus.engine.log import Log
from famulus.engine.meter import LONGEST_REPLY_TOKENS
from famulus.engine.repair import repair
from famulus.engine.tool import Tool

_RECOVERIES = 3
_SMALL_MODELS_OUTPUT = 4096  # one that starts to repeat itself would go on until its window is full
_LEAST_OUTPUT = 1024
_PAUSES_JUDGED = 20
_SMALLER_PIECES = (
    "Your last reply reached the output limit in the middle of a tool call, so nothing ran. Work in smaller pieces: "
    "write a long file in several calls."
)


class Replies:
    def __init__(self, session: Session, log: Log, tools: Mapping[str, Tool], fit: Fit) -> None:
        self._session, self._log, self._tools, self._fit = session, log, tools, fit
        self.needs_call = False
        """Of the next reply only."""
        self.cut_short = False
        """The latest reply stopped at the output limit."""
        self.out_of_money = False
        """That limit was what the money left would buy."""
        self._unrecorded: list[Body] = []
        self._streamed: list[str] = []

    async def ensure_prompt(self) -> bool:
        """True if it had to be rendered."""
        stored = self._log.transcript.prompt
        if stored and stored.key == prompt.key_for(self._session) and not self._has_new_tools(stored):
            return False
        self._log.add(await prompt.render(self._session, self._tools))
        return True

    def _has_new_tools(self, stored: Prompt) -> bool:
        """Such as `mail`, once there is an account. One that has gone stays listed, which keeps the cache."""
        return bool(toolsets.listed(self._tools, self._fit).keys() - {tool.name for tool in stored.tools})

    async def next(self, *, tools: bool = True) -> AssistantMessage:
        """The reply enters the log with `record`."""
        recoveries, overflowed = 0, False
        while True:
            await self._log.flush()
            await compaction.make_room(self._session, self._log, overflowed=overflowed)
            await self.ensure_prompt()
            await self._log.flush()
            try:
                return self._accept(await self._request(tools), tools)
            except ModelError as error:
                self._streamed.clear()
                if error.fault not in ("overflow", "truncated") or (recoveries := recoveries + 1) > _RECOVERIES:
                    raise
                self._session.publish(Retrying(str(error)))
                if not (overflowed := error.fault == "overflow"):
                    self._log.add(UserMessage(_SMALLER_PIECES, notice=True))

    def stand_in(self, reply: AssistantMessage) -> AssistantMessage:
        """Take a reply that no model wrote. It enters the log with `record`."""
        self._show(reply.text)
        self.needs_call, self.cut_short, self._streamed, self._unrecorded = False, False, [], [reply]
        return reply

    def record(self) -> None:
        """Stage the latest reply, or as much of it as was shown before the turn was stopped."""
        if partial := "".join(self._streamed).strip():
            self._log.add(AssistantMessage(f"{partial}\n[stopped by the user]"))
        self._log.add(*self._unrecorded)
        self._streamed, self._unrecorded = [], []

    async def _request(self, tools: bool) -> Completed:
        session, engine, transcript = self._session, self._session.engine, self._log.transcript
        assert transcript.prompt
        settings = engine.config.settings
        effort = session.info.options.reasoning_effort or settings.agent.reasoning_effort
        request = Request(
            transcript.prompt.system,
            transcript.messages(),
            transcript.prompt.tools,
            tool_choice="none" if not tools else "required" if self.needs_call else "auto",
            max_tokens=settings.model.max_tokens or await self._output_limit(),
            reasoning_effort=effort or "",
            cache_key=session.id,
            cache_for_an_hour=self._pauses_suit_an_hour(),
        )
        await engine.emit(BeforeModel(session, request))
        text, thoughts = engine.redactor.stream(), engine.redactor.stream()
        metered = engine.meter.stream(session.model, request, session=session, size=transcript.tokens())
        async with aclosing(metered) as deltas:
            async for delta in deltas:
                match delta:
                    case TextDelta():
                        self._think(thoughts.flush())
                        self._show(text.feed(delta.text))
                    case ReasoningDelta():
                        self._think(thoughts.feed(delta.text))
                    case Retrying():
                        text, thoughts, self._streamed = engine.redactor.stream(), engine.redactor.stream(), []
                        session.publish(replace(delta, reason=engine.redactor.redact(delta.reason)))
                    case Preparing():
                        session.publish(delta)
                    case Completed():
                        reply = delta
        self._think(thoughts.flush())
        self._show(text.flush())
        await engine.emit(AfterModel(session, reply))
        return reply

    async def _output_limit(self) -> int | None:
        if self._fit.small or self._fit.local:
            return _SMALL_MODELS_OUTPUT if self._fit.small else None
        # Some servers refuse a request whose limit does not fit in the window, and the size is only an estimate.
        room = (await self._session.window() - self._log.transcript.tokens()) * 3 // 4
        return min(max(room, _LEAST_OUTPUT), LONGEST_REPLY_TOKENS)

    def _pauses_suit_an_hour(self) -> bool:
        """Whether caching for an hour would have been cheaper over the conversation's latest pauses.

        In prices of plain input, it saves 1.15 after a pause of 5 to 60 minutes, and loses 0.75 after a longer one.
        """
        taken = self._log.transcript.times_of(Taken)
        pauses = [later - earlier for earlier, later in pairwise(taken[-_PAUSES_JUDGED:])]
        gains = [1.15 if pause <= 3600 else -0.75 for pause in pauses if pause > 300]
        turn = self._session.turn
        return sum(gains) > 0 if gains else bool(turn and turn.input.reply_to)

    def _think(self, text: str) -> None:
        if text:
            self._session.publish(ReasoningDelta(text))

    def _show(self, text: str) -> None:
        if text:
            self._streamed.append(text)
            self._session.publish(TextDelta(text))

    def _accept(self, reply: Completed, tools: bool) -> AssistantMessage:
        used_ids = {call.id for message in self._log.transcript.every(AssistantMessage) for call in message.calls}
        # A small model rarely does better when asked, but a stranger's text may be what it is quoting.
        amid_prose = self._fit.small and not self._log.transcript.tainted
        message = repair(reply.message, toolsets.callable_names(self._tools), used_ids, amid_prose=amid_prose)
        if not tools and message.calls:
            message = AssistantMessage(message.text, model=message.model)
        message = replace(message, text=self._session.engine.redactor.redact(message.text))
        self.needs_call, self.cut_short, self._streamed = False, reply.cut_short, []
        self.out_of_money = reply.rationed
        self._unrecorded = [message] if message.text or message.calls else []
        if reply.usage.input:
            self._unrecorded.append(Measured(reply.usage.input + tokens.of_message(message)))
        return message
