"""The files in `logs/`: redacted, private, rotated, and safe for several processes to share."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from famulus.core.config import Config
from famulus.safety.redaction import RedactingFormatter, Redactor
from famulus.support.log_reading import BACKUPS
from famulus.support.posix.locks import locked

MAX_BYTES = 5 * 2**20
"""A file over this size is rotated. `agent.log.1` is the newest of the earlier ones."""
_FORMAT = "%(asctime)s %(levelname)s %(name)s[%(process)d]: %(message)s"
_others: list[Callable[[str], str]] = []


@contextmanager
def redacting(redact: Callable[[str], str]) -> Iterator[None]:
    """Hide more than the config that logging began with: what a reload brings, or another profile's secrets."""
    _others.append(redact)
    try:
        yield
    finally:
        _others.remove(redact)


class _Formatter(RedactingFormatter):
    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        for redact in tuple(_others):
            text = redact(text)
        return text


class LogFile(logging.Handler):
    """Opens the file for each record, so that it follows a rotation by another process."""

    def __init__(self, path: Path, level: int = logging.NOTSET) -> None:
        super().__init__(level)
        self._path = path

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a full disk must not also break whatever was being logged
            line = self._line(record).encode(errors="replace")
            try:
                size = self._append(line)
            except FileNotFoundError:
                self._path.parent.mkdir(exist_ok=True)
                size = self._append(line)
            if size > MAX_BYTES:
                self._rotate()

    def _append(self, line: bytes) -> int:
        """Returns the file's size."""
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, line)
            return os.lseek(descriptor, 0, os.SEEK_CUR)
        finally:
            os.close(descriptor)

    def _line(self, record: logging.LogRecord) -> str:
        try:
            text = self.format(record)
        except (TypeError, ValueError):
            text = f"Unformattable log record from {record.pathname}:{record.lineno}"
        return text.replace("\n", "\n    ") + "\n"  # indented, so that logged text cannot pose as a record

    def _rotate(self) -> None:
        names = [self._path, *(Path(f"{self._path}.{number}") for number in range(1, BACKUPS + 1))]
        with locked(self._path.with_name(".rotation.lock")):
            if self._path.stat().st_size > MAX_BYTES:
                for number in reversed(range(BACKUPS)):
                    with suppress(FileNotFoundError):
                        names[number].replace(names[number + 1])


def start_logging(config: Config, name: str = "agent", *, debug: bool = False, stderr: bool = False) -> None:
    """Logs to `<name>.log`, and warnings to `errors.log` too. A later call replaces an earlier one.

    Libraries are heard only from warnings up: their routine lines hold whole URLs and bodies.
    """
    root = logging.getLogger()
    root.handlers = [old for old in root.handlers if not isinstance(old.formatter, RedactingFormatter)]
    logs = config.home.logs
    handlers: list[logging.Handler] = [LogFile(logs / f"{name}.log"), LogFile(logs / "errors.log", logging.WARNING)]
    formatter = _Formatter(Redactor(config), _FORMAT)
    for handler in [*handlers, logging.StreamHandler()] if stderr else handlers:
        handler.setFormatter(formatter)
        root.addHandler(handler)
    logging.getLogger("famulus").setLevel(logging.DEBUG if debug else logging.INFO)
    logging.captureWarnings(True)
