"""Stopping once a `write_file` that would wipe out text by mistake, with what the model needs to do better."""

from famulus.core.errors import Refused
from famulus.core.messages import AssistantMessage
from famulus.engine.context import ToolContext
from famulus.engine.state import StateKey
from famulus.support import documents
from famulus.support.text import decode
from famulus.tools.files.places import VERSION, Place
from famulus.tools.files.reading import version

_REFUSAL = StateKey("shown", str)
_SHOWN = 4000
"""Bytes. A longer file has to be read."""


async def check_replacement(ctx: ToolContext, place: Place, path: str, content: str) -> None:
    info = await place.stat(path)
    if not info or info.is_dir or not 0 < info.size <= min(_SHOWN, ctx.page_size):
        return
    with place.explained(path, "read"):
        data = await place.host.read(path, limit=_SHOWN)
    if documents.is_pdf(data) or not (old := decode(data)):
        return
    known, refusal = VERSION.of(ctx.session, path), _REFUSAL.of(ctx.session, path)
    now, seen = version(info, data), await known.get()
    if seen != now:
        problem = "has changed since you read it" if seen else "exists, and you have not read it"
    elif ctx.fit.small and _drops_most(old.text, content):
        problem = "would lose most of its text"
    else:
        return
    # Only a later step can have seen the refusal: calls that were made together were made blind.
    step = next((str(e.seq) for e in reversed(ctx.transcript.turn) if isinstance(e.body, AssistantMessage)), "")
    shown, _, shown_in = (await refusal.get() or "").partition(" ")
    if shown == now and shown_in != step:
        await known.put(now)
        return
    read = await ctx.call("read_file", {"path": path})  # through the gate, since a hook may forbid reading it
    await known.put(seen or "")
    if read.is_error:
        return
    await refusal.put(f"{now} {step}")
    append = "append_file" if ctx.fit.small else "append=true"
    raise Refused(
        f"Not written: {place.short(path)} {problem}. It holds:\n{read.text}\n"
        f"[To add to it use {append}, and to change a part use patch. To replace all of it, call write_file again.]"
    )


def _drops_most(old: str, new: str) -> bool:
    words, kept = old.split(), set(new.split())
    return 2 * sum(word in kept for word in words) < len(words)
