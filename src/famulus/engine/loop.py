"""The loop: ask the model, run its calls, record both, until it answers."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from famulus.core.entries import Input, Outgoing, Resumed, Taken, TurnEnd
from famulus.core.errors import FamulusError, LeaseLost, ModelError, Refused, StorageError
from famulus.core.events import Notice
from famulus.core.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from famulus.engine import intake, progress, toolsets, waiting
from famulus.engine.budget import OverBudget
from famulus.engine.clipping import Allowance
from famulus.engine.engine import Session
from famulus.engine.executor import Executor
from famulus.engine.hooks import Answering, Replying, SessionStarted, TurnEnded
from famulus.engine.replies import Replies
from famulus.engine.tool import Arguments, Tool
from famulus.engine.turn import CRASH_LIMIT, Turn
from famulus.support.text import one_line

logger = logging.getLogger(__name__)

_WRAP_UP = "Call no more tools. Tell the user where things stand: what is done, what is not, and what to do next."
_SAY_SOMETHING = "Go on if there is more to do. Otherwise tell the user the result."
_CUT_SHORT = 'The reply was cut short by the model\'s output limit. Say "continue" for the rest.'
_OUT_OF_MONEY = "The reply was cut short, because a spending limit left no money for more. /usage shows the limits."
_ANSWER_AGAIN = "A spending limit cut that reply off. There is money again, so give all of it anew."
_ALL_THINKING = (
    "The model used its whole output limit for thinking, and gave no answer. Lower the effort with /reasoning, or "
    "raise model.max_tokens."
)


class TurnRunner:
    """The engine's `Runner`."""

    async def run(self, session: Session, turn: Turn) -> None:
        await _Loop(session, turn).run()

    async def call(self, session: Session, turn: Turn, name: str, arguments: Arguments) -> ToolResult:
        if name not in (tools := await toolsets.available(session)):
            raise Refused(f"The tool {name} is switched off. `famulus tools list` shows what is on.")
        executor = Executor(session, turn, tools, Allowance.for_window(0))
        return await executor.call_within(f"call_{session.head}", name, arguments)

    async def tools(self, session: Session) -> Mapping[str, Tool]:
        return await toolsets.available(session)


class _Loop:
    """Starts from the session's next input, or takes up a turn that was interrupted.

    Cancelling `run` leaves the turn open, for the next process. `Session.cancel` is what ends it.
    """

    def __init__(self, session: Session, turn: Turn) -> None:
        self.session, self.turn, self.log, self.mailbox = session, turn, turn.log, turn.mailbox
        self._equip({}, Allowance.for_window(0))

    def _equip(self, tools: Mapping[str, Tool], allowance: Allowance) -> None:
        self.turn.tools, self.allowance = tools, allowance
        self.executor = Executor(self.session, self.turn, tools, allowance)
        self.replies = Replies(self.session, self.log, tools, self.turn.fit)

    async def run(self) -> None:
        taken = self.log.transcript.in_turn(Taken)
        first = None if taken else await self.mailbox.first_input()
        if not taken and not first:
            return
        self.turn.input = first[1] if first else taken[-1].input
        self.turn.attended = self.turn.input.attended
        working = asyncio.create_task(self._work(first))
        stop = asyncio.create_task(self.mailbox.cancellation())
        try:
            await asyncio.wait((working, stop), return_when=asyncio.FIRST_COMPLETED)
        finally:
            working.cancel()
            stop.cancel()
            await asyncio.gather(working, stop, return_exceptions=True)
            await self.log.flush()

        if working.cancelled():
            end, last_input = TurnEnd("cancelled", "Stopped."), stop.result()
        else:
            end, last_input = working.result(), first[0] if first else 0
        self.turn.ending = asyncio.Event()
        try:
            await self._finish(end, last_input)
        finally:
            self.turn.ending.set()

    async def _work(self, first: tuple[int, Input] | None) -> TurnEnd:
        try:
            if not first and (given_up := await self._count_crash()):
                return given_up
            await self._begin(first)
            return await self._loop()
        except (StorageError, LeaseLost):
            raise
        except OverBudget as error:
            return TurnEnd("limit", str(error), "budget", error.passing)
        except FamulusError as error:
            if isinstance(error, ModelError):
                return TurnEnd("failed", str(error), error.fault, error.passing)
            return TurnEnd("failed", str(error), "error")
        except Exception as error:
            logger.exception("A turn of session %s failed", self.session.id)
            return TurnEnd("failed", f"Famulus hit a bug: {error!r}. The details are in logs/errors.log.", "error")

    async def _count_crash(self) -> TurnEnd | None:
        if not self.log.lease.inherited:
            return None
        wait = waiting.current(self.log.transcript)
        if not wait or wait.until < time.time():  # a turn that only waited has not brought the process down
            self.log.add(Resumed())
            await self.log.flush()
        await (await self.session.host()).reap()
        if len(self.log.transcript.in_turn(Resumed)) < CRASH_LIMIT:
            return None
        text, info = f"I set this request aside: Famulus went down {CRASH_LIMIT} times while on it.", self.session.info
        if request := self.log.transcript.request:  # hours may have passed, and other messages
            text += f' It was: "{one_line(request, 80)}".'
        # /retry repeats the last thing that the person typed in the conversation where they type it.
        can_retry = not (info.job or info.parent or self.turn.input.notice or self.turn.input.patient)
        return TurnEnd("failed", f"{text} /retry tries it again." if can_retry else text, "crash")

    async def _begin(self, first: tuple[int, Input] | None) -> None:
        if not self.log.transcript.entries:
            await self.session.engine.emit(SessionStarted(self.session))
        allowance = Allowance.for_window(await self.session.window())
        self.turn.fit = await self.session.fit()
        self._equip(await toolsets.available(self.session), allowance)
        if first:
            await self._take(*first, prompt_is_fresh=await self.replies.ensure_prompt())
        else:
            await self.executor.recover()

    async def _take(self, input_id: int, input: Input, *, prompt_is_fresh: bool) -> None:
        self.turn.input = input
        context = self.executor.context(f"input_{input_id}")
        self.replies.needs_call = await intake.take(
            context, self.log, input_id, limit=self.allowance.message, prompt_is_fresh=prompt_is_fresh
        )

    async def _loop(self) -> TurnEnd:
        transcript, warned_at = self.log.transcript, -1
        limit = self.session.info.options.max_steps or self.session.engine.config.settings.agent.max_turns
        while True:
            await self.log.flush(synced=False)
            for input_id, steer in await self.mailbox.steering(self.turn.input):
                await self._take(input_id, steer, prompt_is_fresh=False)
                await self.log.flush(synced=False)
            if (steps := len(transcript.in_turn(AssistantMessage))) >= limit:
                return await self._wrap_up("steps", f"Stopped at the limit of {limit} steps for one turn.")
            repeats = progress.repeats(transcript.turn)
            if repeats >= progress.STOP_AT:
                return await self._wrap_up("loop", "Stopped, because the same step kept giving the same result.")
            if repeats == progress.WARN_AT and warned_at != steps:
                warned_at = steps
                warning = progress.WARNING if self.turn.fit.small else f"{progress.WARNING} {progress.HOW_TO_WAIT}"
                self.log.add(UserMessage(warning, notice=True))

            try:
                reply = await self._next_reply()
            except (ModelError, OverBudget) as error:
                if await waiting.sit_out(self.session, self.turn, error):
                    continue
                raise
            self.turn.waits_for = None
            if end := await (self._run_calls(reply.calls) if reply.calls else self._conclude(reply.text)):
                return end

    async def _next_reply(self) -> AssistantMessage:
        hook = await self.session.engine.emit(Replying(self.executor.context(f"reply_{self.log.transcript.head}")))
        if hook.reply:
            return self.replies.stand_in(hook.reply)
        if hook.notes:
            self.log.add(UserMessage("\n".join(hook.notes), context=intake.FROM_FAMULUS, notice=True))
        return await self.replies.next()

    async def _run_calls(self, calls: Sequence[ToolCall]) -> TurnEnd | None:
        """A chat shows no call at work, so nobody there would know to stop one that hangs."""
        self.replies.record()
        seconds = self.session.config.settings.agent.gateway_timeout
        try:
            async with asyncio.timeout(None) as limit:
                watchdog = asyncio.create_task(self._expire_when_still(limit, seconds))
                await self.executor.run(calls)
        except TimeoutError:
            if not limit.expired():
                raise
            await self.log.flush()  # the reply may not be in the transcript yet
            names = ", ".join(dict.fromkeys(call.name for call in self.log.transcript.unanswered_calls()))
            text = f"I stopped, because {names} showed no progress for {seconds:g} seconds (agent.gateway_timeout)."
            return TurnEnd("failed", f'{text} Say "continue" to go on.', "stalled")
        finally:
            watchdog.cancel()
        return None

    async def _expire_when_still(self, limit: asyncio.Timeout, seconds: float) -> None:
        if not self.turn.input.reply_to:
            return
        self.turn.stirred_at = time.monotonic()
        while (left := self.turn.stirred_at + seconds - time.monotonic()) > 0 or self.turn.awaits_answer:
            await asyncio.sleep(left if left > 0 else seconds)
        limit.reschedule(asyncio.get_running_loop().time())

    async def _conclude(self, text: str) -> TurnEnd | None:
        """The end that a reply without calls gives, or None if the model is sent back to work."""
        if self.replies.cut_short and self.replies.out_of_money:
            if self.turn.input.can_wait:  # the next request meets the limit, and asks for more or waits
                self.replies.record()
                self.log.add(UserMessage(_ANSWER_AGAIN, context=intake.FROM_FAMULUS, notice=True))
                return None
            return TurnEnd("limit", f"{text}\n\n{_OUT_OF_MONEY}".strip(), "budget")
        if self.replies.cut_short:
            return TurnEnd("limit", f"{text}\n\n{_CUT_SHORT}" if text.strip() else _ALL_THINKING, "truncated")
        transcript = self.log.transcript
        # A model that spoke along with its last calls may have nothing to add after their results.
        if not text.strip():
            text = "".join(step.text for step in transcript.in_turn(AssistantMessage)[-1:])
        answer = Answering(self.executor.context(f"answer_{transcript.head}"), text)
        if text.strip():
            await self.session.engine.emit(answer)
        else:
            answer.objections.append(_SAY_SOMETHING)
        if not answer.objections:
            for postscript in answer.postscripts:
                self.session.publish(Notice(postscript, in_answer=True))
            return TurnEnd("done", "\n\n".join([text, *answer.postscripts]))
        self.replies.record()
        self.replies.needs_call = answer.needs_call
        self.log.add(UserMessage("\n\n".join(answer.objections), context=intake.FROM_FAMULUS, notice=True))
        return None

    async def _wrap_up(self, fault: str, reason: str) -> TurnEnd:
        self.log.add(UserMessage(f"{reason} {_WRAP_UP}", notice=True))
        try:
            summary = (await self.replies.next(tools=False)).text
        except (ModelError, OverBudget) as error:
            logger.warning("No summary for a stopped turn: %s", error)
            summary = ""
        if not summary:
            results = self.log.transcript.in_turn(ToolResult)
            summary = f"I made {len(results)} tool calls, of which {sum(r.is_error for r in results)} failed."
        return TurnEnd("limit", f'{summary}\n\n{reason} Say "continue" to go on.', fault)

    async def _finish(self, end: TurnEnd, last_input: int) -> None:
        """The final reply, the turn's end and its delivery share one commit, so a crash cannot part them."""
        self.executor.abandon()
        self.replies.record()
        for input_id, body in await self.mailbox.pending():
            if input_id > last_input:
                break
            if isinstance(body, Input):  # stopped before it was read: keep its words, but do not act on them
                intake.record(self.log, input_id, body)
            else:
                self.log.take(input_id)
        end = replace(end, text=self.session.engine.redactor.redact(end.text))
        self.log.add(end)
        input = self.turn.input
        if input.reply_to and end.status != "cancelled":
            is_error = end.status == "failed"  # then the text is not the model's Markdown
            self.log.send(
                Outgoing(
                    input.reply_to,
                    end.text,
                    reply_to=input.message_id,
                    session=self.session.id,
                    verbatim=is_error,
                )
            )
        transcript = self.log.transcript
        start = len(transcript.entries) - len(transcript.turn)
        await self.log.flush()
        await self.session.engine.emit(TurnEnded(self.session, input, transcript.entries[start:], end))
