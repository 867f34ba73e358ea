"""The picture or recording that a model names: a URL, a data URL, or a file on the session's host."""

import base64
import binascii
from urllib.parse import unquote, urlsplit

from famulus.core.errors import BadInput
from famulus.engine.context import ToolContext
from famulus.tools.files.places import Place
from famulus.tools.web.fetching import fetch

_MAX_FILE = 50 * 2**20


async def load(ctx: ToolContext, source: str) -> bytes:
    source = source.strip()
    if source.lower().startswith(("http://", "https://")):
        return (await fetch(ctx.config, source)).data
    if source.startswith("data:"):
        try:
            return base64.b64decode(source.partition(";base64,")[2])
        except (binascii.Error, ValueError) as error:
            raise BadInput(f"The data URL is not valid base64: {error}.") from error
    host = await ctx.host()
    place = Place(host, ctx.session.cwd or host.workspace)
    path = await ctx.resolve(unquote(urlsplit(source).path) if source.startswith("file://") else source)
    info = await place.existing(path)
    if info.is_dir or info.size > _MAX_FILE:
        raise BadInput(f"{path} is a folder or larger than {_MAX_FILE // 2**20} MB. Name one smaller file.")
    with place.explained(path, "read"):
        return await host.read(path, limit=_MAX_FILE)
