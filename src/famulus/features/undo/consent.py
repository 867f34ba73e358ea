"""The question before a change that undo could not take back. The policy and its grants decide, as for any action."""

from functools import partial

from famulus.core.entries import Denied, InnerResult, Intent
from famulus.core.errors import Refused
from famulus.core.risk import Risk
from famulus.engine import gate
from famulus.engine.hooks import Action
from famulus.safety.policy import Decision, Policy

_NO_DETOURS = "It must not be tried another way."


async def get_consent(action: Action, key: str, what: str, why: str, *, can_ask: bool = True) -> None:
    """Return if `what` may be changed for good, or raise `Refused`. `key` tells apart the questions of one call."""
    ctx, engine = action.context, action.context.engine
    risk = Risk("destructive", f"Change {what} without undo", why, loss=f"changes to {what}")
    situation = await gate.situation_of(action)
    policy = Policy(engine.config, engine.journal, partial(engine.consult, "approval", session=ctx.session))
    decision = await policy.decide(risk, situation)
    if decision.verdict == "allow" and ctx.principal.forgeable:  # No setting or grant speaks for them.
        decision = Decision("ask", "")
    is_allowed, by = decision.verdict == "allow", decision.by or "unattended"
    if decision.verdict == "ask" and can_ask:
        question = f"This could not be undone. Allow it?\nWhy I ask: {why}\nFor: {action.risk.subject[:300]}"
        if answer := await ctx.approve(key, engine.redactor.redact(question), risk):
            is_allowed, by = answer.value not in (None, "no"), answer.by or "timeout"
            if answer.value in ("session", "always"):
                await policy.grant(risk, situation, always=answer.value == "always")
    id, shown = f"{ctx.call_id}.{key}", engine.redacted(risk)
    if can_ask and is_allowed:
        await ctx.record(Intent(id, "undo", shown, ctx.principal.id, by), InnerResult(id))
    elif can_ask:
        await ctx.record(Denied(id, "undo", shown, ctx.principal.id, by))
    if not is_allowed:
        said = "The user said no." if by not in ("unattended", "timeout") else "Nobody could be asked, or answered."
        raise Refused(f"Changing {what} was refused, because undo could not take it back: {why}. {said} {_NO_DETOURS}")
