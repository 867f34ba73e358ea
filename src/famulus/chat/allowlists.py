"""What a platform's variables in `.env` say about people."""

import re
from collections.abc import Callable
from functools import lru_cache

from famulus.core.platforms import Manifest, is_true
from famulus.engine.engine import Engine

_SPACED_PHONE = re.compile(r"\+(?:[ ().-]{0,2}\d){7,15}(?![ ().-]*\d)")


class Allowlists:
    def __init__(self, engine: Engine, manifest: Manifest) -> None:
        self._engine, self._manifest = engine, manifest

    def open_to_all(self) -> bool:
        config = self._engine.config
        everywhere = is_true(config.env.get("GATEWAY_ALLOW_ALL_USERS", ""))
        return everywhere or self._manifest.is_open_to_all(config) or "*" in self.users()

    def users(self) -> frozenset[str]:
        """In the global list, `platform:user` counts on that platform only."""
        listed = _entries(self._engine.config.env.get("GATEWAY_ALLOWED_USERS", ""))
        entries = (entry.removeprefix(f"{self._manifest.id}:") for entry in listed)
        platforms = self._engine.registry.all(Manifest)
        ours = tuple(entry for entry in entries if entry.partition(":")[0] not in platforms)
        return self._named("ALLOWED_USERS") | _ids(ours, self._manifest.user_id)

    def only_user(self) -> str:
        listed = self._named("ALLOWED_USERS") or self.users()
        return next(iter(listed)) if len(listed) == 1 and "*" not in listed else ""

    def owners(self) -> frozenset[str]:
        return self._named("OWNER") - {"*"}

    def _named(self, suffix: str) -> frozenset[str]:
        listed = self._engine.config.env.get(self._manifest.variable_name(suffix), "")
        return _ids(_entries(listed), self._manifest.user_id)


@lru_cache
def _entries(listed: str) -> tuple[str, ...]:
    listed = _SPACED_PHONE.sub(lambda number: number[0].replace(" ", ""), listed)
    # Brackets and quotes are a list's only at its edges: o'brien@example.org is not brien@example.org.
    entries = re.findall(r"[^\s,;，]+", re.sub(r"(?s)\A\s*\[(.*)\]\s*\Z", r"\1", listed))
    return tuple(name for entry in entries if (name := entry.strip("\"'")))


@lru_cache
def _ids(entries: tuple[str, ...], spell: Callable[[str], str]) -> frozenset[str]:
    return frozenset(entry if entry == "*" else spell(entry) for entry in entries) - {""}
