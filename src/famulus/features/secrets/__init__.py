"""Keeping secrets out of results and outgoing files, and getting them in without the chat."""

from famulus.engine.hooks import AfterTool, BeforeTool, InputTaken
from famulus.engine.registry import Registry
from famulus.features.secrets import dotenv, outgoing
from famulus.safety.secrets import PASTED


async def _explain_references(hook: InputTaken) -> None:
    if f"${PASTED}" in hook.input.text:
        hook.notes.append(
            f"A key in this message was stored, and replaced by a ${PASTED} variable. Commands can use that in "
            "headers, logins and URLs. You cannot see it or write it to a file."
        )


def register(registry: Registry) -> None:
    registry.on(AfterTool, dotenv.mask_result, order="first")
    registry.on(BeforeTool, outgoing.check_files)
    registry.on(InputTaken, _explain_references)
