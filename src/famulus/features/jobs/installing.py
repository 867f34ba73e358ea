"""A job's script that the agent has written. Scripts pass no approval when they run, so a person reads it first."""

import asyncio
import re

from famulus.core.errors import BadInput, Refused
from famulus.core.risk import Risk
from famulus.engine.context import ToolContext
from famulus.features.jobs import scripts
from famulus.journal.jobs import JobStore
from famulus.support.files import write_atomically

_LONGEST = 12_000


async def install(ctx: ToolContext, name: str, text: str, job_id: str) -> None:
    """`job_id` is the job that it is for, if that exists already."""
    if not (ctx.principal.has_owner_rights and ctx.session.info.private_to_owner):
        raise Refused("Only the owner can give a job a script, and only in a private conversation.")
    if not re.fullmatch(r"\w[\w-]{0,63}\.(py|sh)", name, re.ASCII):
        raise BadInput("With script_text, give script a plain name that ends in .py or .sh, such as prices.py.")
    _check_readable(ctx, text)
    path = ctx.config.home.scripts / name
    if scripts.source(ctx.config, name) == text:
        return
    users = [job.id for job in await JobStore(ctx.engine.journal.db).all() if job.script == name]
    if (replaces := path.exists()) and users != [job_id]:
        raise BadInput(f"There is a script {name} already, which is not this job's alone. Choose another name.")
    question = (
        f"{'Replace' if replaces else 'Install'} the script {name}? "
        "It will run in the sandbox whenever the job does, without asking."
    )
    await ctx.insist("script", "cronjob", question, Risk("unknown", text, f"it is installed as {name}", local=False))
    if replaces:
        await asyncio.to_thread(write_atomically, path.with_name(f"{name}.bak"), path.read_bytes(), mode=0o600)
    await asyncio.to_thread(write_atomically, path, text.encode(), mode=0o600)


def _check_readable(ctx: ToolContext, text: str) -> None:
    """What the person is shown must be all of it."""
    if len(text) > _LONGEST:
        raise BadInput(f"The user has to read the script, so it can have at most {_LONGEST:,} characters.")
    if not re.sub(r"[\n\t]", "", text).isprintable():
        raise BadInput("The script holds invisible or control characters. Write them as escapes.")
    if ctx.engine.redactor.redact(text) != text:
        raise BadInput("The script holds a secret. Use $NAME, and give needs=['secret NAME HOST'].")
