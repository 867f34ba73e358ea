"""A server's content as text and images for the model. What the model cannot take is saved as a file."""

import asyncio
import base64
import json
import mimetypes
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

import mcp_types as types

from famulus.core.config import Config
from famulus.core.errors import FamulusError
from famulus.core.messages import Attachment
from famulus.engine.tool import Output
from famulus.support import images
from famulus.support.files import write_atomically

_MOST_IMAGES = 8
_A_REMARK = 300


async def of_result(config: Config, result: types.CallToolResult) -> Output:
    output = await render(config, result.content)
    text = output.text
    # Servers are meant to repeat structured content as text, but some only say "done" there.
    structured = result.structured_content
    is_brief = len(text) < _A_REMARK and not output.attachments
    if structured is not None and is_brief and not _repeats(text, structured):
        text = f"{text}\n{json.dumps(structured, ensure_ascii=False)}".strip()
    return Output(text, result.is_error, output.attachments)


async def render(config: Config, blocks: Iterable[object]) -> Output:
    lines: list[str] = []
    shown: list[Attachment] = []
    for block in blocks:
        match block.resource if isinstance(block, types.EmbeddedResource) else block:
            case types.TextContent(text=text) | types.TextResourceContents(text=text):
                lines.append(text)
            case types.ResourceLink(uri=uri, name=name, description=description):
                lines.append(f"Resource {uri}: {description or name}")
            case (
                types.ImageContent(data=data, mime_type=kind)
                | types.AudioContent(data=data, mime_type=kind)
                | types.BlobResourceContents(blob=data, mime_type=kind)
            ):
                line, image = await asyncio.to_thread(_save, config.own.files / "mcp", data, kind or "")
                lines.append(line)
                shown += [image] if image else []
    return Output("\n".join(lines), attachments=tuple(shown[:_MOST_IMAGES]))


def _repeats(text: str, structured: object) -> bool:
    """Whether the text has every value, in whatever layout."""
    if isinstance(structured, dict):
        structured = list(structured.values())
    if isinstance(structured, list):
        return all(_repeats(text, item) for item in structured)
    if isinstance(structured, str):
        spellings = (structured, json.dumps(structured)[1:-1], json.dumps(structured, ensure_ascii=False)[1:-1])
        return any(spelling in text for spelling in spellings)
    return structured is None or json.dumps(structured) in text


def _save(folder: Path, encoded: str, kind: str) -> tuple[str, Attachment | None]:
    try:
        data = base64.b64decode(encoded + "==")
    except ValueError:
        return f"[{kind or 'A file'} that is not valid base64]", None
    path = _keep(folder, data, images.media_type(data) or kind)
    line = f"[{kind or 'A file'}, {len(data):,} bytes, saved as {path}]"
    if not images.media_type(data):
        return line, None
    try:
        fitted, fitted_kind = images.fit_for_model(path.name, data)
    except FamulusError as error:
        return f"{line} Not shown: {error}", None
    return line, Attachment(str(_keep(folder, fitted, fitted_kind)), fitted_kind, path.name)


def _keep(folder: Path, data: bytes, kind: str) -> Path:
    path = folder / f"{sha256(data).hexdigest()[:24]}{mimetypes.guess_extension(kind) or '.bin'}"
    if not path.exists():
        write_atomically(path, data)
    return path
