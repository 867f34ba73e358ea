"""Reading another program's files, whose shape nothing guarantees."""

import json
import os
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from famulus.config.secrets import read_secrets
from famulus.core.errors import BadInput, StorageError
from famulus.core.messages import ToolCall, ToolResult
from famulus.features.skills.catalog import scan
from famulus.features.skills.document import listed
from famulus.migrate.model import ForeignSkill, Imported
from famulus.migrate.report import Report
from famulus.support.text import read_text, well_formed

T = TypeVar("T")

_JSON5_LIMIT = 256 * 2**10
_YEAR_5000 = 1e11
_FROM_STRANGERS = ("web_", "browser", "mcp_", "x_search")
_DISPOSABLE = (".lock", ".pid", ".log", ".tmp", ".bak", "-wal", "-shm", "-journal", "cache", "cache.json", "__")


def exists(path: Path) -> bool:
    """Raises for what is there but could never be read: a broken link, or a pipe that would block for ever."""
    if not os.path.lexists(path):
        return False
    if not path.exists():
        raise BadInput(f"It is a link to {path.readlink()}, which is not there.")
    if not (path.is_file() or path.is_dir()):
        raise BadInput("It is neither a file nor a folder.")
    return True


def text_in(path: Path, report: Report, part: str) -> str:
    """Empty if the file is absent, or reported as unreadable."""
    with report.attempt(part, path.name):
        return read_text(path) if exists(path) else ""
    return ""


def json_in(path: Path, report: Report, part: str) -> Any:
    """JSON, or JSON5 with its comments and trailing commas. None if absent, or reported as unreadable."""
    if text := text_in(path, report, part).strip():
        with report.attempt(part, path.name):
            try:
                return json.loads(text, strict=False)
            except ValueError:
                if len(text) > _JSON5_LIMIT:  # its parser is slow
                    raise
                import json5

                return json5.loads(text)
    return None


def variables_in(path: Path, report: Report) -> dict[str, str]:
    with report.attempt("variables", path.name):
        values, warnings = read_secrets(path, {}) if exists(path) else ({}, [])
        for warning in warnings:
            report.add("left", "variables", path.name, warning)
        return {name: value for name, value in values.items() if value}
    return {}


def children(folder: Path, report: Report, part: str) -> list[Path]:
    with report.attempt(part, folder.name):
        paths = sorted(folder.iterdir()) if exists(folder) else []
        return [path for path in paths if path.name not in (".DS_Store", "__pycache__")]
    return []


def skills_in(folder: Path, report: Report, place: str = "") -> list[ForeignSkill]:
    for path in children(folder, report, "skills"):
        with report.attempt("skills", path.name):
            exists(path)
    skills, problems = scan({folder: "home"})
    for problem in problems:
        report.add("left", "skills", Path(problem.path).parent.name, problem.reason)
    if loose := next((skill for skill in skills.values() if skill.folder == folder), None):
        report.add("left", "skills", skills.pop(loose.name).name, f"{loose.path} is not in a folder of its own.")
    return [ForeignSkill(s.name, s.folder, place / s.folder.relative_to(folder)) for s in skills.values()]


def report_the_rest(found: Imported, known: Collection[str], reasons: Mapping[str, str]) -> None:
    """Whatever else lies in the home, so that nothing stays behind unmentioned."""
    for path in children(found.root, found.report, "files"):
        if path.name in known or path.name.startswith(".") or path.name.endswith(_DISPOSABLE):
            continue
        if not path.is_dir() or children(path, found.report, "files"):
            found.report.add("left", "files", path.name, reasons.get(path.name, "Famulus has no use for it."))


def dig(data: Any, dotted: str) -> Any:
    """None where the way is not there."""
    for key in dotted.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data


def section(data: Any, dotted: str = "") -> dict[str, Any]:
    value = dig(data, dotted) if dotted else data
    return value if isinstance(value, dict) else {}


def words(value: Any) -> list[str]:
    """From a list, a list stored as a string, or a single item."""
    return [word for item in listed(value) if isinstance(item, str | int) and (word := str(item).strip())]


def shaped(data: Any, kind: type[T]) -> T:
    """A null counts as absent. Raises `ValueError`."""
    return msgspec.convert(_without_nulls(data), kind, strict=False)


def moment(value: object) -> float:
    """Epoch seconds from seconds, milliseconds or ISO 8601. 0 for anything else."""
    if isinstance(value, str | int | float):
        with suppress(ValueError, OverflowError):
            number = float(value)
            seconds = number / 1000 if number > _YEAR_5000 else number
            return seconds if 0 < seconds < _YEAR_5000 else 0
        with suppress(ValueError, OverflowError):
            time = datetime.fromisoformat(str(value))
            return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    return 0


def _without_nulls(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _without_nulls(value) for key, value in data.items() if value is not None}
    return well_formed(data) if isinstance(data, str) else data


def job_list(data: Any, report: Report) -> list[tuple[str, Any]]:
    """Each entry of a `jobs.json`, with a name for the report."""
    jobs = data.get("jobs") if isinstance(data, dict) else data
    if isinstance(jobs, dict):
        jobs = [{"id": id, **job} if isinstance(job, dict) else job for id, job in jobs.items()]
    if data and not isinstance(jobs, list):
        report.add("left", "jobs", "jobs.json", "It holds no list of jobs.")
    entries = enumerate(jobs if isinstance(jobs, list) else (), 1)
    return [(str(dig(job, "name") or dig(job, "id") or f"number {number}"), job) for number, job in entries]


def job_id(given: str, *details: str) -> str:
    """The job's own, if it is short and plain. Otherwise one that is the same in every run."""
    if re.fullmatch(r"[\w-]{1,24}", given, re.ASCII):
        return given
    return sha256(ascii(given or details).encode()).hexdigest()[:12]


def content_of(content: Any) -> tuple[str, tuple[str, ...]]:
    """The text and the images of a message, which may be a list of parts."""
    if not isinstance(content, list | dict):
        return well_formed("" if content is None else str(content)), ()
    texts, images = [], []
    for part in content if isinstance(content, list) else listed(content.get("content") or content):
        url = dig(part, "image_url.url") or dig(part, "image_url")
        if dig(part, "type") == "image" and (data := dig(part, "data") or dig(part, "source.data")):
            url = f"data:{dig(part, 'mimeType') or dig(part, 'source.media_type')};base64,{data}"
        if isinstance(url, str) and url.startswith("data:"):
            images.append(url)
        elif isinstance(text := part if isinstance(part, str) else dig(part, "text") or url, str):
            texts.append(text)
    return well_formed("\n".join(texts)), tuple(images)


def tool_call(id: Any, name: Any, arguments: Any) -> ToolCall:
    """With arguments that are a JSON object, whatever the model wrote."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    try:
        msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    except (ValueError, RecursionError):
        text = json.dumps({"unreadable": text} if text else {})
    return ToolCall(str(id or ""), str(name or ""), text)


def tool_result(id: Any, name: Any, text: str) -> ToolResult:
    return ToolResult(str(id or ""), str(name or ""), text, untrusted=str(name).startswith(_FROM_STRANGERS))


# Reading another program's SQLite database while it runs. Even a read-only connection creates or changes the side files
# of a database in WAL mode, so only a copy is opened.


_ATTEMPTS = 20
_WAL_HEADER = 32


class Snapshots:
    """The copies last as long as `stack`."""

    def __init__(self, stack: ExitStack, scratch: Path | None) -> None:
        self._stack, self._scratch = stack, scratch

    def open(self, path: Path) -> sqlite3.Connection:
        return self._stack.enter_context(_snapshot(path.resolve(), self._scratch))


def columns(db: sqlite3.Connection, table: str) -> set[str]:
    """Empty if there is no such table."""
    return {name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", (table,))}


@contextmanager
def _snapshot(path: Path, scratch: Path | None) -> Iterator[sqlite3.Connection]:
    with tempfile.TemporaryDirectory(prefix="famulus-snapshot-", dir=scratch) as folder:
        copy = Path(folder, "copy.db")
        if not any(_copied(path, copy) for _ in range(_ATTEMPTS)):
            raise StorageError(f"{path} changes too fast to be copied. Stop the program that uses it, and run again.")
        with closing(sqlite3.connect(copy)) as db:
            db.row_factory = sqlite3.Row
            db.text_factory = lambda data: data.decode(errors="replace")
            yield db


def _copied(path: Path, copy: Path) -> bool:
    before = _generation(path)
    try:
        shutil.copyfile(path, copy)
        for suffix in ("-wal", "-journal"):
            Path(f"{copy}{suffix}").unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{path}{suffix}", f"{copy}{suffix}")
    except OSError as error:
        raise StorageError(f"{path} cannot be copied to {copy.parent}: {error.strerror}.") from error
    return _generation(path) == before


def _generation(path: Path) -> object:
    """While a log keeps its header it only grows, so it holds every page that changed under the copy."""
    with suppress(FileNotFoundError), Path(f"{path}-wal").open("rb") as log:
        if len(header := log.read(_WAL_HEADER)) == _WAL_HEADER:
            return header
    status = path.stat()
    return status.st_mtime_ns, status.st_size
