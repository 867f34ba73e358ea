"""The one gate that every effect passes: the policy first, then if need be a person."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from famulus.core.entries import Denied, Intent
from famulus.core.errors import FamulusError, LeaseLost, Refused, StorageError
from famulus.core.host import Protection
from famulus.core.risk import Risk
from famulus.core.settings.safety import WITHOUT_ACCOUNTS
from famulus.engine.hooks import Action, BeforeTool
from famulus.engine.log import Log
from famulus.engine.toolsets import is_permitted
from famulus.engine.turn import CHOICES, Ask
from famulus.safety.policy import Decision, Policy, Situation

logger = logging.getLogger(__name__)

_NO_DETOURS = "This covers the goal, not just this call: do not try another way to the same effect."
_WHERE_TO_APPROVE = "They can run it themselves, or ask for it where Famulus can ask back: in `famulus` or a chat."


async def admit(action: Action, log: Log, ask: Ask) -> None:
    """Stage the action's intent, or raise `Refused` with words for the model."""
    session, engine, asker = action.context.session, action.context.engine, action.context.principal.id

    def refusal(by: str, message: str) -> Refused:
        log.add(Denied(action.context.call_id, action.tool.name, shown(), asker, by))
        return Refused(message)

    def shown() -> Risk:
        return engine.redacted(action.risk)

    try:
        for guard in engine.registry.handlers[BeforeTool]:
            async with guarding(guard, action, engine.registry.timeout_of(BeforeTool, guard), Refused):
                await guard(BeforeTool(action))
    except Refused as error:
        raise refusal("hook", f"Blocked: {error} {_NO_DETOURS}") from error

    situation = await situation_of(action)
    policy = Policy(engine.config, engine.journal, partial(engine.consult, "approval", session=session))
    decision = await policy.decide(action.risk, situation)
    if situation.principal.forgeable and decision.verdict != "deny":
        decision = _for_forgeable_sender(action, situation) or decision
    allowed_by = decision.by
    if decision.verdict == "deny":
        raise refusal(decision.by, f"Not run, and it cannot be approved: {decision.reason}. {_NO_DETOURS}")
    if decision.verdict == "ask":
        seconds = engine.config.settings.approvals.timeout
        text = _question(shown(), engine.redactor.redact(decision.reason))
        answer = await ask(action.context.call_id, "approval", text, CHOICES, seconds=seconds, risk=shown())
        outside = action.risk.unconfined and action.risk.kind != "destructive"
        why = "it would run outside the sandbox" if outside else decision.reason or "their settings ask for it"
        needs = f"Not run, not even in part: it needs the user's approval ({why}), and"
        then = f"{_NO_DETOURS} Do the parts that need none, and tell the user what is left."
        if answer is None:
            raise refusal("unattended", f"{needs} nobody is here to give it. {then} {_WHERE_TO_APPROVE}")
        if answer.value is None:
            raise refusal("timeout", f"{needs} they did not answer within {seconds:g} seconds. {then}")
        if answer.value == "no":
            raise refusal(answer.by, f"Not run: the user said no. {_NO_DETOURS} Ask what they would like instead.")
        if answer.value != "once":
            await policy.grant(action.risk, situation, always=answer.value == "always")
        allowed_by = answer.by
    if action.tool.effect == "unsafe" or action.risk.kind != "read":
        log.add(Intent(action.context.call_id, action.tool.name, shown(), asker, allowed_by))


def _for_forgeable_sender(action: Action, situation: Situation) -> Decision | None:
    """No setting, grant or /yolo lets an effect through, and nothing runs outside a sandbox."""
    is_contained = not action.tool.touches or situation.protection.confined or situation.protection.disposable
    if action.risk.unconfined or not is_contained:
        return Decision("deny", "forgeable sender", "it would run outside a sandbox, and this sender can be forged")
    if action.risk.kind == "read" and is_permitted(action.tool, WITHOUT_ACCOUNTS):
        return None
    if action.context.session.info.shared:
        why = "anyone could have sent this request and read a code here, so it must come from another account"
        return Decision("deny", "forgeable sender", why)
    return Decision("ask", "", "anyone could have sent this request")


@asynccontextmanager
async def guarding(
    guard: object,
    action: Action,
    seconds: float | None,
    verdict: type[FamulusError],
) -> AsyncIterator[None]:
    """Refuse the call if its guard breaks or hangs, since a guard that gave no verdict has not allowed it.

    `verdict` is what it raises on purpose.
    """
    loop, limit = asyncio.get_running_loop(), asyncio.timeout(None)
    watchdog: asyncio.TimerHandle | None = None

    def expire(seconds: float) -> None:
        nonlocal watchdog
        if action.context.awaits_answer:  # the guard is not slow, the person is
            watchdog = loop.call_later(seconds, expire, seconds)
        else:
            limit.reschedule(loop.time())

    if seconds:
        watchdog = loop.call_later(seconds, expire, seconds)
    try:
        async with limit:
            yield
    except (verdict, StorageError, LeaseLost):
        raise
    except (Exception, SystemExit) as error:
        name = getattr(guard, "__name__", type(guard).__name__)
        logger.exception("The guard %s failed", name)
        why = f"took over {seconds:g} seconds" if limit.expired() else f"failed with {error!r}"
        problem = f"The guard '{name}' {why}, so {action.tool.name} was not run."
        action.context.session.warn(problem)
        raise Refused(f"{problem} Tell the user.") from error
    finally:
        if watchdog:
            watchdog.cancel()


async def situation_of(action: Action) -> Situation:
    session, who = action.context.session, action.context.principal
    root = await session.root()
    role = session.config.settings.roles.of(who.role)
    # The owner's /yolo does not cover the others in a thread.
    may_yolo = who.has_owner_rights or (root.person == who.id and "yolo" in role.may_change)
    # Only tools that act on the host are confined by it.
    host = await session.host() if action.tool.touches else None
    return Situation(
        tool=action.tool.name,
        principal=who,
        session=root.id,
        cwd=session.cwd or (host.workspace if host else ""),
        protection=host.protection if host else Protection("none"),
        workspace=host.workspace if host else "",
        yolo=may_yolo and (session.info.options.yolo or root.options.yolo),
        scheduled=bool(root.job),
    )


def _question(risk: Risk, reason: str) -> str:
    """Plain text. Front ends show `Question.risk.subject` above it, as code."""
    if risk.unconfined:
        lines = ["Run this outside the sandbox?"]
    else:  # nobody runs a mail or a door
        lines = ["Allow this?" if risk.recipients or risk.targets or risk.whole_tool else "Run this?"]
    if reason:
        lines.append(f"Why I ask: {reason}")
    if risk.loss:
        lines.append(f"Cannot be undone: {risk.loss}")
    return "\n".join(lines)
