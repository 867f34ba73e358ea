"""`openclaw.json`, which remembers what was read from it, so that the rest can be reported."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from famulus.config.secrets import expand
from famulus.migrate import reading
from famulus.migrate.model import Imported
from famulus.migrate.reading import dig, section, words
from famulus.migrate.report import Report
from famulus.support.text import well_formed

_DEEPEST, _MOST_INCLUDES = 50, 100
_BOOKKEEPING = ("$schema", "meta", "wizard", "agents.list", "agents.entries", "auth", "models.mode")


class Settings:
    """As one agent sees them."""

    def __init__(self, found: Imported, data: dict[str, Any], agent: dict[str, Any]) -> None:
        self._found, self._data, self.agent, self.report = found, data, agent, found.report
        self._read = set(_BOOKKEEPING)

    @staticmethod
    def load(path: Path, report: Report) -> dict[str, Any]:
        with report.attempt("settings", path.name):
            data = _included(reading.json_in(path, report, "settings"), path.parent, report, [], 0)
            if data is not None and not isinstance(data, dict):
                raise ValueError("it is not an object")
            return section(data)
        return {}

    def get(self, dotted: str) -> Any:
        self._read.add(dotted)
        own = (
            dig(self.agent, dotted.removeprefix("agents.defaults.")) if dotted.startswith("agents.defaults.") else None
        )
        return dig(self._data, dotted) if own is None else own

    def names(self, dotted: str) -> list[str]:
        return list(section(self._data, dotted))

    def secret(self, value: Any, name: str) -> str:
        """The secret itself, or a `${VARIABLE}` for one that comes from the environment."""
        if isinstance(value, dict) and value.get("source") != "env":
            self.report.add("left", "secrets", name, "It is read from a file or a command. Put it in .env.")
            return ""
        return f"${{{value.get('id')}}}" if isinstance(value, dict) else "" if value is None else str(value)

    def set_variable(self, name: str, value: Any) -> None:
        text, unset = expand(self.secret(value, name), self._found.variables)
        if unset:
            self.report.add("left", "secrets", name, f"It comes from ${unset[0]}, which is not in OpenClaw's files.")
        elif text:
            self._found.variables[name] = text

    def unread(self) -> Iterator[tuple[str, Any]]:
        """The home's settings that nothing has asked for."""
        return self._unread(self._data, "")

    def unread_of_agent(self) -> Iterator[tuple[str, Any]]:
        """An agent's `tools` are named like the home's, and the rest like the defaults for agents."""
        yield from self._unread({"tools": self.agent.get("tools")}, "")
        yield from self._unread({key: self.agent[key] for key in self.agent if key != "tools"}, "agents.defaults.")

    def _unread(self, data: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in data.items():
            if (name := prefix + key) in self._read or value in (None, "", [], {}):
                continue
            if isinstance(value, dict) and any(read.startswith(f"{name}.") for read in self._read):
                yield from self._unread(value, f"{name}.")
            else:
                yield name, value


def model_choice(reference: Any, config: Settings) -> dict[str, str]:
    """From `provider/model`, or an alias."""
    name = str(dig(reference, "primary") or "") if isinstance(reference, dict) else str(reference or "")
    aliases = {str(dig(entry, "alias")): id for id, entry in section(config.get("agents.defaults.models")).items()}
    provider, slash, model = aliases.get(name, name).partition("/")
    return {"provider": provider_name(provider), "model": model} if slash else {"model": provider} if provider else {}


def provider_name(name: str) -> str:
    others = {"amazon-bedrock": "bedrock", "google-vertex": "vertex", "vercel-ai-gateway": "vercel", "z.ai": "zai"}
    return others.get(name, "opencode-zen" if name == "opencode" else re.sub(r"\s", "-", name.lower()))


def _included(data: Any, folder: Path, report: Report, files: list[Path], depth: int) -> Any:
    """With each `$include` replaced by the files that it names."""
    if depth > _DEEPEST or len(files) > _MOST_INCLUDES:
        raise ValueError(f"it is nested over {_DEEPEST} deep, or includes over {_MOST_INCLUDES} files")
    if isinstance(data, list):
        return [_included(item, folder, report, files, depth + 1) for item in data]
    if not isinstance(data, dict):
        return well_formed(data) if isinstance(data, str) else data
    merged: Any = {}
    for path in (folder / name for name in words(data.get("$include"))):
        files.append(path)
        if not path.is_file():
            report.add("left", "settings", path.name, f"{path} is included, but is not there.")
        part = _included(reading.json_in(path, report, "settings"), path.parent, report, files, depth + 1)
        merged = _merged(merged, part or {})
    own = {key: _included(value, folder, report, files, depth + 1) for key, value in data.items() if key != "$include"}
    return _merged(merged, own) if own else merged


def _merged(base: Any, over: Any) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _merged(base.get(key), value) for key, value in over.items()}
    return base + over if isinstance(base, list) and isinstance(over, list) else over
