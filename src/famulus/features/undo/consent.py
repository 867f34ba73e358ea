"""The question before a change that undo could not take back. The policy and its grants decide, as for any action."""

import os
import posixpath
import shlex
from collections.abc import Sequence
from functools import partial

from famulus.core.entries import Denied, InnerResult, Intent
from famulus.core.errors import Refused
from famulus.core.risk import Risk
from famulus.engine import gate
from famulus.engine.hooks import Action
from famulus.safety.checkpoints import report
from famulus.safety.checkpoints.model import relative, shown
from famulus.safety.grants import Grants
from famulus.safety.policy import Decision, Policy

_NO_DETOURS = "It must not be tried another way."


async def is_waived(action: Action, path: str) -> bool:
    ctx = action.context
    root, grants = await ctx.session.root(), Grants(ctx.engine.journal)
    return not ctx.principal.forgeable and await grants.waives_undo(path, ctx.principal.id, job=root.job)


async def get_consent(action: Action, key: str, paths: Sequence[str], why: str, *, can_ask: bool = True) -> None:
    """Return if these may be changed for good, or raise `Refused`. `key` tells apart the questions of one call."""
    ctx, engine, situation = action.context, action.context.engine, await gate.situation_of(action)
    what = report.some(map(shown, relative(os.fsencode(situation.workspace), paths)), 4)
    risk = Risk("destructive", f"Change {what} without undo", why, loss=f"changes to {what}")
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
    id, risk = f"{ctx.call_id}.{key}", engine.redacted(risk)
    if can_ask and is_allowed:
        await ctx.record(Intent(id, "undo", risk, ctx.principal.id, by), InnerResult(id))
    elif can_ask:
        allow = shlex.join(["no-undo", posixpath.commonpath(paths)])
        await ctx.record(Denied(id, "undo", risk, ctx.principal.id, by, allow))
    if not is_allowed:
        said = "The user said no." if by not in ("unattended", "timeout") else "Nobody could be asked, or answered."
        raise Refused(f"Changing {what} was refused, because undo could not take it back: {why}. {said} {_NO_DETOURS}")
