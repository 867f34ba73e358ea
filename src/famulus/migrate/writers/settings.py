"""Settings: only those that are valid here, without their secrets, and never in place of the user's own."""

import posixpath
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from famulus.config.checks import KeyPath
from famulus.config.editing import read_or_empty, replace_config, set_secret, upgraded
from famulus.config.mcp_blocks import server_blocks
from famulus.config.schema import resolve_key
from famulus.config.secrets import VARIABLE_NAME, read_secrets
from famulus.config.splicing import ABSENT, splice, value_at
from famulus.config.validation import Reader
from famulus.core.config import Config
from famulus.core.errors import NotFound
from famulus.core.home import Home
from famulus.migrate.model import Imported
from famulus.migrate.reading import dig, words
from famulus.migrate.writers.move import FOLDER, Move
from famulus.models.providers import ALIASES
from famulus.models.routes import Router
from famulus.models.vault import Credential, Vault
from famulus.safety.secrets import find_tokens, is_secret_header, known_secrets, looks_random
from famulus.support.files import write_atomically
from famulus.support.yaml import Node, dump_yaml, load_yaml, parse_yaml

_ACCESS = re.compile(r".*_(ALLOWED_[A-Z]+|ALLOW_ALL_USERS|OWNER|HOME_(CHANNEL|ROOM|ADDRESS)(_NAME|_THREAD_ID)?)")
_HARMLESS = re.compile(
    r"(.*_)?(URL|HOST|PORT|SERVER|HOMESERVER|DOMAIN|ENABLED|ID|ADDRESS|ACCOUNT|NUMBER|CHANNELS?|NICKNAME|MENTION|MODE"
    r"|MODEL|REGION|LOCATION|PROJECT|PROFILE|DIR|PATH|TIMEOUT|TZ|LANG|DEBUG|POLICY|TLS)"
)
_NO_KEY = ("none", "empty", "ollama", "ollama-local", "lm-studio", "not-needed", "no-key", "no-key-required")
_KEY_FILE = re.compile(r"(~|/home|/Users|/root|/etc)(/[\w. -]+)+")
_SECRET_NAME = re.compile(r"(key|token|secret|pass(word|wd|phrase)?|authorization|cookie)$", re.IGNORECASE)


def is_secret(name: str, value: str) -> bool:
    """By its name, or by its looks."""
    if value.lower() in _NO_KEY or _KEY_FILE.fullmatch(value):
        return False
    if _SECRET_NAME.search(name) or any(find_tokens(value)):
        return True
    if "://" in value and (looks_random(value) or re.search(r"(?i)[?&][^=]*(key|token|secret|auth|sig)[^=]*=", value)):
        return True
    return bool(known_secrets(Config(Home(Path()), env={name: value}, private=frozenset([name]))))


class Variables:
    def __init__(self, move: Move) -> None:
        self._move = move
        self.held = read_secrets(move.home.env, move.environ)[0]
        self._promised: dict[str, str] = {}
        """Secrets that stayed behind keep their names free."""

    def add(self, name: str, value: str, *, secret: bool = False) -> str:
        """Returns the name under which it is, or would be, stored. One that may be a secret is treated as one."""
        move, access = self._move, bool(_ACCESS.fullmatch(name))
        secret = secret or (not access and (is_secret(name, value) or not _HARMLESS.fullmatch(name)))
        part = "secrets" if secret else "allowlists" if access else "variables"
        if earlier := move.receipts.get("variable", name, value):
            move.report.add("present", part, earlier)
            return earlier
        if access and name.endswith("_ALLOWED_USERS") and name in self.held:
            stored, merged = name, self._merged(name, value)
        else:
            names = (other[: len(name)] + other[len(name) :].upper() for other in move.other_names(name, "_"))
            taken = self._promised | self.held
            stored, merged = next(other for other in names if taken.get(other, "") in (value, "")), value
        if self.held.get(stored) == merged:
            move.report.add("present", part, stored)
        elif secret and not move.options.secrets:
            move.leave_secret(stored)
            self._promised[stored] = value
            return stored
        elif part == "variables" and move.options.preset == "user-data":
            move.report.add("left", part, name, "The preset is user-data.")
            return stored
        elif not VARIABLE_NAME.fullmatch(name) or "\0" in value:
            move.report.add("left", part, name, "No variable can have that name or value.")
            return stored
        else:
            self._set(stored, merged)
            move.report.add("moved", part, stored)
            if stored != name:
                move.report.add("check", part, name, f"Yours stays, and this one is in .env as {stored}.")
            if access and ("*" in words(value) or (name.endswith("_ALL_USERS") and value.lower() != "false")):
                move.report.add("check", part, name, "It lets anyone talk to the bot, as a guest.")
        move.receipts.put("variable", name, value, value=stored)
        return stored

    def add_key(self, provider: str, key: str) -> None:
        move, name = self._move, f"a key for {provider}"
        if key in self.held.values() or move.receipts.get("key", provider, key):
            move.report.add("present", "secrets", name)
        elif not move.options.secrets:
            move.leave_secret(name)
        else:
            if not move.dry:
                Vault(move.home).add(ALIASES.get(provider, provider.removeprefix("custom:")), Credential(key))
            move.receipts.put("key", provider, key)
            move.report.add("moved", "secrets", name)

    def _merged(self, name: str, value: str) -> str:
        ours, owner = words(self.held[name]), name.removesuffix("ALLOWED_USERS") + "OWNER"
        new = [user for user in words(value) if user not in ours]
        if new and len(ours) == 1 and ours != ["*"] and owner not in self.held and not name.startswith("GATEWAY"):
            self._set(owner, ours[0])  # being the only one on the list is what made them the owner
        return ",".join((*ours, *new)) if new else self.held[name]

    def _set(self, name: str, value: str) -> None:
        if not self._move.dry:
            set_secret(self._move.home, name, value)
        self.held[name] = value


_EMPTY: tuple[Any, ...] = (None, "", [], {})
_WHOLE = ("model", "session_reset")  # a key of one home must not be sent to the address of another
_LISTS_THAT_ADD_UP = ("command_allowlist", "custom_providers", "hooks", "approvals", "skills", "security", "agent")
_PROVIDERS = {
    "memory": ("honcho",),
    "tts": ("piper", "openai", "elevenlabs"),
    "stt": ("local", "openai", "groq", "elevenlabs"),
}
_REFERENCE = re.compile(r"(?<=\$\{)(?:env:)?(\w+)(?=[}:])")


def carry(move: Move, found: Imported) -> Config:
    """Returns the configuration as it is afterwards, or would be."""
    variables, path = Variables(move), move.home.config
    before = read_or_empty(path)
    text = upgraded(before, path)
    _read(move, text, variables)  # a broken config of the user's is theirs to mend first
    names = {name: variables.add(name, value) for name, value in found.variables.items()}
    for provider, key in found.keys:
        with move.attempt("secrets", provider):
            variables.add_key(provider, key)
    taken = []
    for keys, value in _units(_usable(move, found, variables)):
        name, public = ".".join(keys), _without_secrets(value, keys, variables, names)
        with move.report.attempt("settings", name):
            if move.receipts.get("setting", keys, value) and not move.options.overwrite:
                move.report.add("present", "settings", name)
            else:
                text = _merge(move, text, keys, public)
                taken.append((keys, value))
    if text != before and not move.dry:
        replace_config(move.home, before, text)
    for keys, value in taken:
        move.receipts.put("setting", keys, value)
    config = _read(move, text, variables)
    _review(move, config, {keys[0] for keys, _ in taken})
    return config


def _review(move: Move, config: Config, moved: set[str]) -> None:
    """What is valid, and yet will not work or may surprise."""
    settings, check = config.settings, partial(move.report.add, "check", "settings")
    if "model" in moved:
        with move.report.attempt("settings", "model", "check"):
            Router(config).main()
    if "approvals" in moved and settings.approvals.mode == "off":
        check("approvals.mode", "It is off, so destructive commands run unasked.")
    if "hooks" in moved:
        check("hooks", "Here every hook in config.yaml runs, with no question first. See `famulus hooks list`.")
    terminal = settings.terminal
    if "terminal" in moved and terminal.backend == "local" and not posixpath.isdir(posixpath.expanduser(terminal.cwd)):
        check("terminal.cwd", f"There is no folder {terminal.cwd} on this machine.")


def _read(move: Move, text: str, variables: Variables) -> Config:
    reader = Reader(move.home.config, env := {**variables.held, **move.environ})
    settings = reader.settings(parse_yaml(text, move.home.config))
    reader.raise_errors()
    return Config(move.home, settings, env, frozenset(variables.held.keys() - move.environ.keys()))


def _usable(move: Move, found: Imported, variables: Variables) -> dict[str, Any]:
    """A value must also be valid without the variables that stay behind."""
    data = dict(found.settings)
    if servers := data.get("mcp_servers"):
        data["mcp_servers"] = server_blocks(parse_yaml(dump_yaml(servers), "the settings")).plain()
    for part, ours in _PROVIDERS.items():
        if (provider := dig(data, f"{part}.provider")) not in (None, "", *ours):
            move.report.add("left", "settings", f"{part}.provider", f"Famulus has no {provider} provider.")
            data[part] = data[part] | {"provider": None}
    data = _known(move, data, ()) or {}
    env = {**variables.held, **move.environ}
    while True:
        reader = Reader(Path("-"), env)
        reader.settings(parse_yaml(text := dump_yaml(data), "the settings"))
        if not reader.errors:
            return dict(data)
        keys, message = reader.errors[0]
        while value_at(data, keys) is ABSENT:
            keys = keys[:-1]
        problem = message.partition(": ")[2].partition(", not ")[0].removesuffix(".")  # the value may be a secret
        move.report.add("left", "settings", ".".join(keys), f"{problem}.")
        data = load_yaml(splice(text, Path("-"), keys, ABSENT), "-") or {}


def _known(move: Move, value: Any, keys: KeyPath) -> Any:
    """With each key in its proper spelling, and without those that mean nothing here."""
    if isinstance(value, list):
        return [_known(move, item, (*keys, str(number))) for number, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    known = {}
    for key, item in value.items():
        empty_counts = keys[:1] == ("platform_toolsets",) or "models" in keys or key == "allowed_chats"
        if key.startswith("_") or (item in _EMPTY and not empty_counts):
            continue
        try:
            spelt, kind = resolve_key(".".join(part.replace(".", "\\.") for part in (*keys, key)))
        except NotFound:
            move.report.add("left", "settings", ".".join((*keys, key)), "Famulus has no such setting.")
        else:
            if isinstance(item, str) and kind == tuple[str, ...] and "${" not in item:  # a list stored as a string
                item = Reader(Path("-"), {}).read(Node(item, item), kind, spelt)
                item = list(item) if isinstance(item, tuple) else value[key]
            if (item := _known(move, item, spelt)) != {} or "models" in keys:
                known[spelt[-1]] = item
    return known


def _units(data: dict[str, Any]) -> Iterator[tuple[KeyPath, Any]]:
    for key, value in data.items():
        if isinstance(value, dict) and key not in _WHOLE:
            yield from (((key, inner), item) for inner, item in value.items())
        else:
            yield (key,), value


def _without_secrets(value: Any, keys: KeyPath, variables: Variables, names: dict[str, str], flag: str = "") -> Any:
    """Each secret becomes a `${VARIABLE}`, so that a later run with secrets has only to fill `.env`."""
    if isinstance(value, dict):
        return {key: _without_secrets(item, (*keys, key), variables, names) for key, item in value.items()}
    if isinstance(value, list):
        flags = ["", *(item if str(item).startswith("-") and "=" not in str(item) else "" for item in value)]
        return [_without_secrets(item, (*keys, str(n)), variables, names, flags[n]) for n, item in enumerate(value)]
    if isinstance(value, bool) or value is None:
        return value
    if keys[-1] == "key_env":
        return names.get(str(value), value)
    if _REFERENCE.search(text := str(value)):
        return _REFERENCE.sub(lambda match: names.get(match[1], match[0]), text)
    labelled = re.fullmatch(r"([\w-]+)(?:=|: )(.+)", text) if keys[-1].isdecimal() else None
    is_header = len(keys) > 1 and is_secret_header(*keys[-2:])
    if not (is_header or is_secret(*(labelled.groups() if labelled else (str(flag) or keys[-1], text)))):
        return value
    # Named after its place: a server's own SLACK_BOT_TOKEN or OPENAI_API_KEY must not become Famulus's.
    place = "_".join(key.removesuffix("_servers") for key in keys if key not in ("env", "headers"))
    return "${" + variables.add(re.sub(r"[^A-Z0-9]+", "_", place.upper()), text, secret=True) + "}"


def _merge(move: Move, text: str, keys: KeyPath, value: Any) -> str:
    name, path = ".".join(keys), move.home.config
    ours = value_at(load_yaml(text, path), keys)
    if isinstance(ours, list) and isinstance(value, list) and keys[0] in _LISTS_THAT_ADD_UP:
        named = {item.get("name") for item in ours if isinstance(item, dict)} - {None}
        new = [item for item in value if item not in ours]
        if not any(isinstance(item, dict) and item.get("name") in named for item in new):
            value, ours = [*ours, *new], ABSENT if new else ours
    if keys[0] == "platforms" and isinstance(ours, dict) and isinstance(value, dict):
        # A choice of the user's about something else must not keep a platform's restrictions out.
        for key, inner in value.items():
            text = _merge(move, text, (*keys, key), inner)
        return text
    if ours == value:
        move.report.add("present", "settings", name)
        return text
    if (is_free := ours is ABSENT or (ours in _EMPTY and keys[-1] != "allowed_chats")) or move.options.overwrite:
        if not is_free:
            aside = _keep(move, "replaced", keys, ours)
            move.report.add("check", "settings", name, f"Yours is replaced, and kept in {aside}.")
        text = splice(text, path, keys, value)
        move.report.add("moved", "settings", name)
        move.check_ties("settings", name, str(value))
        return text
    aside = _keep(move, move.source.kind, keys, value)
    move.report.add("check", "settings", name, f"Your setting stays. {move.source.title}'s is in {aside}.")
    return text


def _keep(move: Move, whose: str, keys: KeyPath, value: Any) -> Path:
    aside = move.home.root / FOLDER / f"config-{whose}.yaml"
    if not move.dry:
        write_atomically(aside, splice(read_or_empty(aside), aside, keys, value), mode=0o600)
    return aside
