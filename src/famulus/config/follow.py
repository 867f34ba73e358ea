"""Noticing edits, for processes that keep running."""

from contextlib import suppress

from famulus.core.home import Home


def config_stamp(home: Home) -> list[tuple[int, int]]:
    """Changes when `config.yaml` or `.env` does."""
    stamps = []
    for file in (home.config, home.env):
        with suppress(OSError):
            stamps.append(((found := file.stat()).st_mtime_ns, found.st_size))
    return stamps
