"""`execute_code`: a script that calls tools, so that only its conclusions enter the conversation."""

import shlex

from famulus.core.risk import Risk
from famulus.engine.context import ToolContext
from famulus.engine.registry import Registry
from famulus.engine.tool import Arguments, Output, tool


async def _assess(ctx: ToolContext, arguments: Arguments) -> Risk:
    from famulus.safety.shell import classify

    workspace = (await ctx.host()).workspace
    return classify(f"python3 -c {shlex.quote(arguments['code'])}", workspace, cwd=ctx.session.cwd or workspace)


async def _anything(ctx: ToolContext, arguments: Arguments) -> None:
    return None


@tool("code_execution", assess=_assess, touches=_anything, deferred=True, advanced=True)
async def execute_code(ctx: ToolContext, code: str) -> Output:
    """Run a Python script that calls your tools. Use it for loops over many calls, or to filter large results:
    only what it prints comes back.

    `from famulus_tools import terminal, read_file` (any of your tools, with the same parameters). Each returns a
    dict with `output` (the text you would have seen), `error` (None unless it failed) and `exit_code`. For a file's
    whole text, use `open`. It starts in the current folder, with the standard library, and may take 5 minutes and
    make 200 calls.
    """
    from famulus.tools.code.bridge import run_script

    return await run_script(ctx, code)


def register(registry: Registry) -> None:
    registry.add(execute_code)
