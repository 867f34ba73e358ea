"""`/blueprint`, which adds buttons and questions to the operations."""

from msgspec.structs import replace

from famulus.core.entries import Action, Outgoing
from famulus.engine.commands import Invocation, Outcome, command
from famulus.engine.operation import Caller
from famulus.engine.registry import Registry

_ASK = (
    "The user is setting up a ready-made automation, and it needs to know more. Ask them in one short message: "
    "{questions} When they have answered, call the tool famulus with this command, filled in: {command}"
)


@command("blueprint", aliases=("blueprints",), usage="[NAME [KEY=VALUE]...]", toolset="cronjob")
async def blueprint(call: Invocation) -> Outcome | str:
    """Set up a ready-made automation, such as a morning briefing."""
    from famulus.features.blueprints import operations

    caller, words = Caller.in_conversation(call.session, call.input, "slash"), call.argument.split()
    if words in ([], ["list"], ["help"]):
        listing = await operations.list_(caller)
        if not (chat := call.input.reply_to):
            return listing.text
        buttons = tuple(Action(row["title"], f"/blueprint {row['name']}") for row in listing.data)
        await call.engine.journal.outbox.send(Outgoing(chat, listing.text, actions=buttons))
        return ""
    name, *answers = words[1:] if words[0] == "add" and words[1:] else words
    try:
        return (await operations.add(caller, name, tuple(answers))).text
    except operations.Unanswered as error:
        if not call.input.attended:
            raise
        filled = " ".join(["/blueprint add", name, *answers, *(f"{blank.name}=VALUE" for blank in error.blanks)])
        context = _ASK.format(questions=" ".join(blank.asks for blank in error.blanks), command=filled)
        return Outcome(submit=replace(call.input, text=f"Set up {name}.", context=context))


def register(registry: Registry) -> None:
    registry.add(blueprint)
