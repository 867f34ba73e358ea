"""What undo has to say: to a chat, which files a turn changed, and to the model, what a command's output leaves out."""

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from famulus.core.entries import Action, Outgoing
from famulus.engine.context import ToolContext
from famulus.engine.engine import Engine
from famulus.engine.hooks import AfterTool, TurnEnded

if TYPE_CHECKING:
    from famulus.safety.checkpoints import Checkpoint


class Changed:
    def __init__(self, engine: Engine) -> None:
        self.checkpoints: dict[str, list[Checkpoint]] = {}
        """Those of each conversation's running turn, its subagents' included."""
        self.notes: WeakKeyDictionary[ToolContext, list[str]] = WeakKeyDictionary()


def remark(ctx: ToolContext, text: str) -> None:
    """For the person now, and for the model below the call's result."""
    ctx.session.warn(text)
    ctx.engine.shared(Changed).notes.setdefault(ctx, []).append(text)


async def pass_on_remarks(hook: AfterTool) -> None:
    notes = hook.action.context.engine.shared(Changed).notes.pop(hook.action.context, ())
    hook.notes += [f"[{note}]" for note in notes if note not in hook.result.text]


async def send_note(hook: TurnEnded) -> None:
    session, engine = hook.session, hook.session.engine
    checkpoints = engine.shared(Changed).checkpoints.pop(session.id, None)
    # A job's report and a webhook's answer may go to people who have nothing to do with the files.
    if not (checkpoints and hook.input.reply_to) or session.info.job or session.info.source == "webhook":
        return
    from famulus.safety.checkpoints import report, restore

    verbs = report.by_verb(restore.changes_of(checkpoints))
    lines = [f"{verb.capitalize()}: {report.some(names, 5)}" for verb, names in verbs.items() if names]
    if not lines:
        return
    if lost := ", ".join(filter(None, map(report.losses, checkpoints))):
        lines.append(f"Undo has no copy of: {lost}")
    turn = checkpoints[-1].action.turn
    buttons = (Action("Undo", f"/rollback turn-{turn}"),) if hook.input.principal.has_owner_rights else ()
    text = session.redact("\n".join(lines))
    await engine.journal.outbox.send(
        Outgoing(hook.input.reply_to, text, actions=buttons, verbatim=True), f"changed:{turn}"
    )
