"""`/learn`, which has the model make a skill."""

import re

from msgspec.structs import replace

from famulus.core.errors import BadInput, Refused
from famulus.engine.commands import Invocation, Outcome, command
from famulus.engine.registry import Registry

_LEARN = """\
The user wants a skill made. If they name a file, folder or URL, read it first; otherwise draw on this conversation.
Look with skills_list for a skill to patch before you create one. Keep only what a capable newcomer would get wrong: \
the steps in order, commands that are known to work, traps, and how to tell that it worked. Leave out secrets and \
one-off details. The description says what it does and when to use it. Put fiddly code in scripts/, run it from \
${HERMES_SKILL_DIR}, and add scripts/check.sh to test it offline. Save with skill_manage, and say what you saved."""


@command("learn", usage="[file, URL or what to learn]")
async def learn(call: Invocation) -> Outcome:
    """Make a skill from this conversation, a file or a URL."""
    if "skill_manage" not in await call.session.tools():
        raise Refused("The skills toolset is off in this conversation, so nothing could be saved.")
    if not (call.argument or call.input.attachments or (await call.session.transcript()).messages()):
        raise BadInput("There is nothing to learn from yet. Use: /learn FILE, /learn URL, or /learn and a description.")
    source = call.argument or ("the attachment" if call.input.attachments else "this conversation")
    # A page is untrusted whichever tool fetches it.
    untrusted = call.input.untrusted or bool(re.search(r"https?://", call.argument))
    context = f"{call.input.context}\n{_LEARN}".strip()
    return Outcome(
        submit=replace(call.input, text=f"Learn a skill from: {source}", context=context, untrusted=untrusted)
    )


def register(registry: Registry) -> None:
    registry.add(learn)
