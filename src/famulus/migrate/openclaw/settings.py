"""OpenClaw's settings and keys, under Famulus's names."""

import re
from typing import Any

from famulus.core.model import EFFORTS
from famulus.features.skills.document import listed
from famulus.migrate import limits, reading
from famulus.migrate.model import Imported
from famulus.migrate.openclaw import restrictions
from famulus.migrate.openclaw.config import Settings, model_choice, provider_name
from famulus.migrate.openclaw.databases import Database
from famulus.migrate.reading import dig, section, words
from famulus.models.providers import ALIASES, PROVIDERS

_RENAMED = {
    "agents.defaults.userTimezone": "timezone",
    "agents.defaults.timeoutSeconds": "agent.gateway_timeout",
    "agents.defaults.sandbox.docker.image": "terminal.docker_image",
    "agents.defaults.sandbox.docker.user": "terminal.docker_user",
    "agents.defaults.sandbox.docker.cpus": "terminal.container_cpu",
    "agents.defaults.sandbox.docker.pidsLimit": "terminal.container_pids",
    "agents.defaults.subagents.maxConcurrent": "delegation.max_concurrent_children",
    "agents.defaults.subagents.maxSpawnDepth": "delegation.max_spawn_depth",
    "tools.exec.timeoutSec": "terminal.timeout",
    "tools.exec.timeoutSeconds": "terminal.timeout",
    "session.idleMinutes": "session_reset.idle_minutes",
    "session.reset.mode": "session_reset.mode",
    "session.reset.atHour": "session_reset.at_hour",
    "session.reset.idleMinutes": "session_reset.idle_minutes",
    "browser.cdpUrl": "browser.cdp_url",
    "browser.executablePath": "browser.executable",
    "messages.tts.provider": "tts.provider",
    "skills.load.extraDirs": "skills.external_dirs",
    "cron.maxConcurrentRuns": "cron.max_parallel_jobs",
}
_TRANSLATED: dict[str, tuple[str, dict[str, object]]] = {
    "agents.defaults.thinkingDefault": (
        "agent.reasoning_effort",
        {"off": "none", **{level: level for level in EFFORTS}},
    ),
    "agents.defaults.compaction.mode": ("compression.enabled", {"off": False, "default": None, "safeguard": None}),
    "approvals.exec.mode": (
        "approvals.mode",
        {"auto": "smart", "smart": "smart", "always": "manual", "manual": "manual"},
    ),
}
_PROTOCOLS = {
    "openai-completions": "chat_completions",
    "ollama": "chat_completions",
    "openai-responses": "responses",
    "anthropic-messages": "anthropic_messages",
    "google-generative-ai": "gemini",
    "bedrock-converse-stream": "bedrock_converse",
}


def read_settings(found: Imported, config: Settings, agent: str, state: Database, own: Database) -> None:
    """`state` is the database of the whole home, and `own` the agent's."""
    _read_variables(found, config)
    for old, new in _RENAMED.items():
        _set(found, new, config.get(old))
    for old, (new, values) in _TRANSLATED.items():
        if (value := str(config.get(old) or "").strip().lower()) and value not in values:
            found.report.add("left", "settings", old, "Famulus has no such choice.")
        _set(found, new, values.get(value))
    if dig(found.settings, "session_reset.idle_minutes"):
        mode = dig(found.settings, "session_reset.mode")
        _set(found, "session_reset.mode", "both" if mode == "daily" else mode or "idle")
    sandbox, backend = (config.get(f"agents.defaults.sandbox.{key}") for key in ("mode", "backend"))
    if sandbox == "all" or (backend and not sandbox):
        _set(found, "terminal.backend", backend or "docker")
    _set(found, "terminal.container_memory", _megabytes(config.get("agents.defaults.sandbox.docker.memory")))
    stored = state.documents("exec_approvals_config", "raw_json")
    approvals = stored[0] if stored else reading.json_in(found.root / "exec-approvals.json", found.report, "settings")
    own_approvals = [section(approvals, "agents").get(id) for id in (agent, "default", "*")]
    restrictions.read(found, config, [*own_approvals, dig(approvals, "defaults")])
    _read_models(found, config)
    path = found.root / "agents" / agent / "agent" / "auth-profiles.json"
    for store in own.documents("auth_profile_store", "store_json") or [reading.json_in(path, found.report, "secrets")]:
        _read_keys(found, config, section(store, "profiles"))
    _read_servers(found, config)
    _read_allowlist(found, own_approvals)


def _set(found: Imported, dotted: str, value: object) -> None:
    if value not in (None, "", [], {}):
        limits.put(found.settings, dotted, value)


def _megabytes(size: object) -> int | None:
    """From Docker's way of writing a size: `512m`, `1.5g`, or bytes."""
    if not (match := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([kmg]?)b?", str(size).lower())):
        return None
    return int(float(match[1]) * {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}[match[2]]) // 2**20 or None


def _read_variables(found: Imported, config: Settings) -> None:
    env = section(config.get("env"))
    inline = {name: value for name, value in (env | section(env, "vars")).items() if isinstance(value, str | int)}
    found.variables = {name: str(value) for name, value in inline.items()}
    found.variables |= reading.variables_in(found.root / ".env", found.report)
    if found.report.profile:  # one bot cannot serve two gateways
        found.variables = {name: value for name, value in found.variables.items() if not name.endswith("_BOT_TOKEN")}
    disabled = []
    for skill in config.names("skills.entries"):
        disabled += [skill] if config.get(f"skills.entries.{skill}.enabled") is False else []
        for name, value in section(config.get(f"skills.entries.{skill}.env")).items():
            config.set_variable(name, value)
    _set(found, "skills.disabled", disabled)


def _read_models(found: Imported, config: Settings) -> None:
    model = config.get("agents.defaults.model") or config.get("agent.model")
    if main := model_choice(model, config):
        _set(found, "model.provider", main.get("provider"))
        _set(found, "model.default", main["model"])
    _set(found, "fallback_providers", [model_choice(each, config) for each in words(dig(model, "fallbacks"))])
    for task, key in (("compression", "compaction.model"), ("vision", "imageModel")):
        _set(found, f"auxiliary.{task}", model_choice(config.get(f"agents.defaults.{key}"), config))
    for given, entry in section(config.get("models.providers")).items():
        name, url = provider_name(given), str(dig(entry, "baseUrl") or "").rstrip("/")
        row, api = PROVIDERS.get(ALIASES.get(name, name)), dig(entry, "api") or dig(entry, "apiType")
        headers = {key: config.secret(value, key) for key, value in section(entry, "headers").items()}
        if row and row.key_env and url in ("", row.base_url):
            config.set_variable(row.key_env[0], dig(entry, "apiKey"))
            if headers:
                found.settings.setdefault("providers", {})[name] = {"headers": headers}
            continue
        key = config.secret(dig(entry, "apiKey"), f"the key for {name}")
        models = [each for each in listed(dig(entry, "models")) if dig(each, "id")]
        found.settings.setdefault("providers", {})[name] = {
            "base_url": f"{url}/v1" if api == "ollama" and not url.endswith("/v1") else url,
            "api_mode": _PROTOCOLS.get(str(api), ""),
            "api_key": f"${{{key}}}" if key in found.variables else key,
            "models": [str(each["id"]) for each in models],
            "headers": headers,
        }
        if api and str(api) not in _PROTOCOLS:
            found.report.add("check", "settings", f"providers.{name}", f"Famulus does not speak {api}.")
        if main.get("provider") == name:
            windows = (each.get("contextWindow") for each in models if each["id"] == main["model"])
            _set(found, "model.context_length", next(windows, None))


def _read_keys(found: Imported, config: Settings, profiles: dict[str, Any]) -> None:
    for name, profile in profiles.items():
        provider = provider_name(str(dig(profile, "provider") or name.partition(":")[0]))
        row, key = PROVIDERS.get(ALIASES.get(provider, provider)), dig(profile, "key") or dig(profile, "keyRef")
        if not key or dig(profile, "type") not in (None, "api_key"):
            why = "It was issued to another program. See `famulus auth add`."
            found.report.add("left", "secrets", f"the sign-in to {provider}", why)
        elif row and row.key_env and row.key_env[0] not in found.variables:
            config.set_variable(row.key_env[0], key)
        elif (text := config.secret(key, name)) and not text.startswith("${") and text not in found.variables.values():
            found.keys.append((provider, text))


def _read_servers(found: Imported, config: Settings) -> None:
    for name, entry in section(config.get("mcp.servers")).items():
        server: Any = dict(entry) if isinstance(entry, dict) else entry
        for key in ("env", "headers"):
            if values := section(entry, key):
                server[key] = {inner: config.secret(value, inner) for inner, value in values.items()}
        if tools := section(entry, "toolFilter"):
            server["tools"] = tools
            del server["toolFilter"]
        found.settings.setdefault("mcp_servers", {})[name] = server


def _read_allowlist(found: Imported, approvals: list[Any]) -> None:
    """OpenClaw allows a program, with any arguments."""
    globs = []
    for entry in (entry for each in approvals for entry in listed(dig(each, "allowlist"))):
        if not isinstance(pattern := dig(entry, "pattern") or entry, str) or dig(entry, "argPattern"):
            why = "Only a plain program can be converted. Add a glob to command_allowlist."
            found.report.add("left", "settings", f"the approval of {dig(entry, 'pattern')}", why)
        else:
            globs += [pattern, f"{pattern} *"]
    _set(found, "command_allowlist", list(dict.fromkeys(globs)))
