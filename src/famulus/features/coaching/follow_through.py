"""Holding an answer against the journal: a turn does not end on a step that was only announced, or only claimed."""

from famulus.core.entries import Entry
from famulus.core.messages import ToolResult, UserMessage
from famulus.engine.hooks import Answering
from famulus.engine.written_calls import may_be_a_call, opens_like_a_call
from famulus.features.coaching import wording
from famulus.features.coaching.record import Record
from famulus.support.text import one_line

# The guesses behind these can be wrong, so each leaves a way out.
_AGAIN = "Otherwise give your whole answer again, since only your last reply is kept."
_WRITTEN = f"You wrote a call as text, so nothing ran. If it should run, make it as a real tool call. {_AGAIN}"
_ANNOUNCED = f"You said what you will do, but made no call. If the user wants it done now, do it. {_AGAIN}"
_CLAIMED = (
    "Your answer says that something was changed, but no call in this turn made that change. If the user asked for "
    f"it, make it now. {_AGAIN} Say plainly what is not done."
)
_MADE_UP = "There is no such tool. Answer in plain words."
_NOT_DONE = "That is not done yet."
NO_CHANGE = "Note from Famulus: the record of this turn shows no such change."
NOT_RUN = "Note from Famulus: the call above was not run."


def check(answering: Answering) -> None:
    """A model is sent back once for each fault. If it insists it may have its reasons, and the person is told."""
    ctx, text = answering.context, answering.text
    if not ctx.transcript.prompt or not (tools := ctx.transcript.prompt.tools):
        return
    record, turn = Record(ctx.transcript), ctx.transcript.turn
    wants_an_example = wording.asks_about_calls(record.request)
    written = may_be_a_call(text, tools) and not wants_an_example
    made_up = opens_like_a_call(text) and not written and not wants_an_example
    about_its_work = not wording.wants_only_words(record.request)
    claimed = about_its_work and _claims_falsely(text, record)
    announced = about_its_work and not record.refused and wording.announces_a_step(text)
    left = record.what_is_left() if ctx.fit.small else ""
    sent_back = _was_told(turn, _NOT_DONE) or _was_told(turn, _CLAIMED)

    if written and not _was_told(_since_last_call(turn), _WRITTEN):
        objection = _WRITTEN
    elif made_up and not _was_told(turn, _MADE_UP):
        objection = _MADE_UP
    elif left and not sent_back:
        objection = f"{_NOT_DONE} {left}: {one_line(record.request, 300)}"
    elif claimed and not sent_back:
        objection = _CLAIMED
    elif announced and not _was_told(_since_last_call(turn), _ANNOUNCED):
        objection = _ANNOUNCED
    else:
        if claimed:
            answering.postscripts.append(NO_CHANGE)
        elif written or made_up:
            answering.postscripts.append(NOT_RUN)
        return
    answering.objections.append(objection)
    answering.needs_call = ctx.fit.small and not record.refused and (bool(left) or objection == _ANNOUNCED)


def _claims_falsely(answer: str, record: Record) -> bool:
    if not record.request or wording.is_question(record.request):  # then it reports on what happened before
        return False
    ordered = wording.asks_for_a_change(record.request)
    for claim in wording.claims(answer, record.request, tried=record.a_change_failed):
        # "I have corrected the typos", with the text below it, needs no call.
        about_the_world = ordered or wording.names_something_outside(claim) or _stands_alone(claim, answer)
        if about_the_world and not record.may_have_changed(claim):
            return True
    return False


def _stands_alone(claim: str, answer: str) -> bool:
    return ":" not in claim and "\n" not in answer.strip() and '"' not in answer


def _was_told(entries: list[Entry], objection: str) -> bool:
    return any(isinstance(e.body, UserMessage) and e.body.notice and objection in e.body.text for e in entries)


def _since_last_call(turn: list[Entry]) -> list[Entry]:
    return turn[max((index for index, entry in enumerate(turn) if isinstance(entry.body, ToolResult)), default=0) :]
