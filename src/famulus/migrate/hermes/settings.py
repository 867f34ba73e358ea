"""Hermes's `config.yaml` and `auth.json`. Most settings have the same names here."""

from pathlib import Path
from typing import Any

from famulus.config.editing import upgraded
from famulus.config.schema import spelling
from famulus.core.errors import BadInput
from famulus.features.skills.document import listed
from famulus.migrate.hermes import restrictions
from famulus.migrate.model import Imported
from famulus.migrate.reading import dig, json_in, section, text_in, words
from famulus.models.providers import PROVIDERS
from famulus.support.yaml import Node, parse_yaml

_FROM_VARIABLES = {
    "LLM_MODEL": "model.default",
    "HERMES_INFERENCE_PROVIDER": "model.provider",
    "HERMES_MAX_ITERATIONS": "agent.max_turns",
    "HERMES_MAX_TOKENS": "model.max_tokens",
    "MESSAGING_CWD": "terminal.cwd",
    "TERMINAL_ENV": "terminal.backend",
    **{
        f"TERMINAL_{key.upper()}": f"terminal.{key}"
        for key in (
            *("cwd", "timeout", "ssh_host", "ssh_user", "ssh_port", "ssh_key"),
            *("docker_image", "docker_network", "docker_extra_args", "container_cpu", "container_memory"),
        )
    },
}
_PLATFORMS = ("telegram", "discord", "slack", "whatsapp", "matrix", "mattermost", "signal")
_TOKENS = {"matrix": "MATRIX_ACCESS_TOKEN", "mattermost": "MATTERMOST_TOKEN"}


def read(found: Imported) -> None:
    path = found.root / "config.yaml"
    data = _plain(parse_yaml(upgraded(text_in(path, found.report, "settings"), path), path)) or {}
    if not isinstance(data, dict):
        raise BadInput(f"{path} does not consist of 'key: value' lines.")
    for key in [key for key in data if key.isupper() and "_" in key and isinstance(data[key], str | int)]:
        found.variables.setdefault(key, str(data.pop(key)))  # where older versions put /sethome's answer
    found.settings = data = {spelling(key): value for key, value in data.items()}
    if isinstance(data.get("model"), str):
        data["model"] = {"default": data["model"]}
    _read_from_variables(data, found.variables)
    _read_headers(data)
    if personalities := section(data, "agent").pop("personalities", None):
        data["personalities"] = section(personalities) | section(data, "personalities")
    if folders := words(dig(data, "skills.external_dirs")):
        data["skills"]["external_dirs"] = [_absolute(folder, found.root) for folder in folders]
    _read_platforms(found)
    restrictions.read(found)
    _drop_what_differs(found)


def read_keys(found: Imported) -> None:
    auth = json_in(found.root / "auth.json", found.report, "secrets")
    signed_in = list(section(auth, "providers"))
    for provider, pool in section(auth, "credential_pool").items():
        for entry in map(section, listed(pool)):
            if entry.get("refresh_token") or entry.get("auth_type", "api_key") != "api_key":
                signed_in.append(provider)
            elif isinstance(key := entry.get("access_token"), str) and key and key not in found.variables.values():
                found.keys.append((provider, key))
    for provider in signed_in:
        why = "It was issued to Hermes, and renewing it here would end it there. See `famulus auth add`."
        found.report.add("left", "secrets", f"the sign-in to {provider}", why)


def _read_from_variables(data: dict[str, Any], variables: dict[str, str]) -> None:
    """Older versions kept these settings in `.env`."""
    if zone := variables.pop("HERMES_TIMEZONE", ""):
        data["timezone"] = zone
    for name, dotted in _FROM_VARIABLES.items():
        if value := variables.pop(name, ""):
            outer, key = dotted.split(".")
            data[outer] = {key: value} | section(data, outer)
    model = section(data, "model")
    provider = model.get("provider") or "auto"
    is_custom = provider == "custom" or (provider == "auto" and "OPENROUTER_API_KEY" not in variables)
    if is_custom and "OPENAI_BASE_URL" in variables and not model.get("base_url"):
        key = "${OPENAI_API_KEY}" if "OPENAI_API_KEY" in variables else ""
        data["model"] = {"api_key": key} | model | {"base_url": variables["OPENAI_BASE_URL"]}


def _read_headers(data: dict[str, Any]) -> None:
    providers = (*section(data, "providers").values(), *listed(data.get("custom_providers")))
    for entry in map(section, (data.get("model"), *providers)):
        if headers := section(entry.pop("default_headers", None)) | section(entry.pop("extra_headers", None)):
            entry["headers"] = headers


def _read_platforms(found: Imported) -> None:
    data = found.settings
    platforms = section(data, "gateway").pop("platforms", None)
    platforms = data["platforms"] = section(platforms) | section(data, "platforms")
    for name in (*_PLATFORMS, *platforms):
        own = section(platforms.get(name)) | section(data.pop(name, None) if name in _PLATFORMS else None)
        own = platforms[name] = section(own.pop("extra", None)) | own
        if isinstance(token := own.pop("token", None), str) and token and not token.startswith("${"):
            found.variables.setdefault(_TOKENS.get(name, f"{name.upper()}_BOT_TOKEN"), token)
        if chat := dig(own.pop("home_channel", None), "chat_id"):
            found.variables.setdefault(f"{name.upper()}_HOME_CHANNEL", str(chat))
        found.allow(f"{name.upper()}_ALLOWED_USERS", words(own.pop("allow_from", None)))
        if chats := words(own.pop("free_response_channels", None)):
            own["free_response_chats"] = chats
        if own.get("enabled") is True and name not in ("webhook", "api_server"):  # it comes on with its token
            del own["enabled"]
    data["platforms"] = {name: own for name, own in platforms.items() if own}
    if not data["platforms"]:
        del data["platforms"]


def _drop_what_differs(found: Imported) -> None:
    data, report = found.settings, found.report
    for name in (anthropic := PROVIDERS["anthropic"]).key_env:
        if found.variables.get(name, "").startswith(anthropic.foreign_keys):
            del found.variables[name]
            report.add("left", "secrets", name, f"{anthropic.note} Set ANTHROPIC_API_KEY to an API key.")
    if data.pop("plugins", None):
        report.add("left", "settings", "plugins", "Hermes's plugins do not run here.")
    if data.pop("checkpoints", None):
        report.add("left", "settings", "checkpoints", "Here they are on by default, and are counted differently.")
    if dig(data, "compression.threshold") == 0.5:  # Hermes's default, which it raises to ours for most models
        del data["compression"]["threshold"]
    for key in [key for key, value in section(data, "auxiliary").items() if not isinstance(value, dict | None)]:
        del data["auxiliary"][key]  # Here it would be read as a task, and its value as the model.
        report.add("left", "settings", f"auxiliary.{key}", "Famulus has no such setting.")


def _absolute(folder: str, root: Path) -> str:
    return folder if folder.startswith(("~", "$")) else str(root / folder)


def _plain(node: Node) -> Any:
    """A number keeps its spelling, as it may be an argument such as 3.10."""
    if isinstance(node.value, dict):
        return {key: _plain(child) for key, child in node.value.items()}
    if isinstance(node.value, list):
        return [_plain(child) for child in node.value]
    return node.text if type(node.value) in (int, float) and str(node.value) != node.text else node.value
