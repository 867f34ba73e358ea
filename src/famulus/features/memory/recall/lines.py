"""Reading the JSON Lines that `famulus sessions import` takes."""

import io
import json
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import IO, Annotated

import msgspec
from msgspec import Meta, Struct

from famulus.core.errors import BadInput
from famulus.core.messages import AssistantMessage, UserMessage
from famulus.core.sessions import SessionInfo
from famulus.journal.transfer import Imported
from famulus.support.text import likeliest_encoding, one_line

MAX_LINE = 16 * 2**20
_SAMPLE = 2**20
ROLES = ("user", "assistant", "system", "developer", "tool")
_LAST_SECOND = 32_503_680_000  # of the year 2999


class _Line(Struct):
    session: Annotated[str, Meta(min_length=1, max_length=200, pattern=r"\A[^\x00-\x1f]+\Z")] | int
    role: str
    content: str | None
    id: str | int | None = None
    timestamp: str | float | int | None = None


def read_messages(file: IO[bytes], name: str) -> Iterator[Imported]:
    """One at a time, from the start of the file. A line that cannot be used raises `BadInput`, which names it."""
    now, counts = time.time(), Counter[str]()
    for number, text in _lines(file, name):
        try:
            line = _parse(text)
            at = now if line.timestamp is None else _seconds(line.timestamp)
            if (role := line.role.strip().lower()) not in ROLES:
                raise ValueError(f"the role '{one_line(line.role, 30)}' is none of {', '.join(ROLES)}")
        except (ValueError, msgspec.MsgspecError, RecursionError) as error:
            raise BadInput(
                f"{name}, line {number}: {error}. Each line is a JSON object with session, id, role, content and "
                "timestamp. Nothing was imported; mend the line and try again."
            ) from None
        session, content = str(line.session), line.content or ""
        counts[session] += 1
        body = AssistantMessage(content) if role == "assistant" else UserMessage(content, notice=role != "user")
        title = one_line(content, 60)
        id = f"{session}:{counts[session]}" if line.id is None else line.id
        yield Imported(SessionInfo(session, "import", title=title, created_at=at), id, at, body, role, line.timestamp)


def _parse(text: str) -> _Line:
    try:
        return msgspec.json.decode(text, type=_Line)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:  # half an emoji is valid enough for JavaScript, which writes many exports
        mended = json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace")
        return msgspec.json.decode(mended, type=_Line)


def _lines(file: IO[bytes], name: str) -> Iterator[tuple[int, str]]:
    file.seek(0)
    encoding = likeliest_encoding(file.read(_SAMPLE))
    file.seek(0)
    reader = io.TextIOWrapper(file, encoding)
    try:
        for number, text in enumerate(iter(lambda: reader.readline(MAX_LINE + 1), ""), 1):
            if len(text) > MAX_LINE:
                raise BadInput(f"{name}, line {number}: it is longer than the limit of {MAX_LINE:,} bytes. Split it.")
            if text.strip():
                yield number, text.removeprefix("\ufeff")  # files that were joined have several
    except UnicodeDecodeError as error:
        raise BadInput(f"{name} is not all {encoding}: {error.reason}. Save it as UTF-8.") from None
    finally:
        reader.detach()


def _seconds(timestamp: str | float) -> float:
    """ISO 8601, in UTC unless it says otherwise, or seconds or milliseconds since 1970."""
    with suppress(ValueError, OverflowError):
        try:
            seconds = float(timestamp)
            seconds /= 1000 if seconds > _LAST_SECOND else 1
        except ValueError:
            moment = datetime.fromisoformat(str(timestamp).strip().upper())
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        if 0 <= seconds < _LAST_SECOND:
            return seconds
    raise ValueError(f"the timestamp '{one_line(str(timestamp), 40)}' is not like 2026-05-31T09:00:00Z")
