"""From a choice of model, in the settings or typed, to an address, a protocol and keys."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from urllib.parse import urlsplit

from msgspec.structs import replace

from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError, NotFound
from famulus.core.settings.model import ModelChoice, ProviderSettings, check_headers
from famulus.models.provider import Provider, Route
from famulus.models.providers import ALIASES, CHATGPT, PROVIDERS
from famulus.models.vault import Vault
from famulus.models.wire import protocol_name
from famulus.support.text import did_you_mean

NO_MODEL = (
    "No model is configured. Run `famulus model` to choose one or `famulus model local` to run one on this machine, "
    "or set a key such as OPENROUTER_API_KEY."
)
_SIZE_TAG = re.compile(r"latest$|(\d+x|e)?\d+(\.\d+)?[bm]\b", re.IGNORECASE)
_OTHER_TAG = re.compile(r"v?\d|i?q\d|b?fp?\d|(instruct|chat|cloud|free|mini|small|medium|large)\b", re.IGNORECASE)


class Router:
    def __init__(self, config: Config, extra: Mapping[str, Provider] = {}) -> None:
        self._config = config
        self._extra = {_slug(name): row for name, row in extra.items()}
        self._vault = Vault(config.home)
        settings = config.settings
        named = {**{entry.name: entry for entry in settings.custom_providers}, **settings.providers}
        self._named = {_slug(name): entry for name, entry in named.items()}
        self._entries = {
            name if entry.base_url else ALIASES.get(name, name): entry for name, entry in self._named.items()
        }
        main = settings.model
        self._main = ModelChoice(main.provider, main.default, main.base_url, main.api_key, headers=main.headers)
        # A turn asks a dozen times, and of all that an answer rests on only the saved keys can change.
        self._main_for = lru_cache(1)(lambda _stamp: self._resolve_main())
        self._typed_for = lru_cache(32)(lambda _stamp, text, base_url: self._resolve_typed(text, base_url))

    @cached_property
    def providers(self) -> Mapping[str, Provider]:
        """The built-in rows, those of plugins, and those in the settings."""
        rows = {**PROVIDERS, **self._extra}
        for name, entry in self._entries.items():
            rows[name] = _configured(rows.get(name) or Provider(name, auth="optional"), entry)
        return rows

    def main(self) -> Route:
        return self._main_for(self._vault.stamp())

    def typed(self, text: str, base_url: str = "") -> Route:
        """`model` or `provider:model`."""
        return self._typed_for(self._vault.stamp(), text, base_url)

    def _resolve_main(self) -> Route:
        choice = self._main if self._main.model else self.implied_model()
        if choice is None:
            raise NotFound(NO_MODEL)
        provider_id, model = choice.provider, choice.model
        if provider_id in ("", "auto"):
            provider_id, model = self._split(model) if not choice.base_url else ("", model)
            provider_id = provider_id or self._guess(choice)
        return self._route(self.provider_id(provider_id), model, choice, self._config.settings.model.api_mode)

    def implied_model(self) -> ModelChoice | None:
        """The usual model of the configured provider, or else of the first one that has a key."""
        if self._main.provider not in ("", "auto"):
            candidates = [self.provider_id(self._main.provider)]
        else:
            candidates = [] if self._main.base_url else self.with_keys()
        for provider_id in candidates:
            if model := self.providers[provider_id].default_model:
                return replace(self._main, provider=provider_id, model=model)
        return None

    def _resolve_typed(self, text: str, base_url: str) -> Route:
        if base_url:
            provider_id, model = self._split(text.strip())
            return self.chosen(ModelChoice(provider_id or "auto", model, base_url))
        settings = self._config.settings
        for choice in (*settings.fallback_providers, *settings.auxiliary.values()):
            if choice.base_url and text.endswith(choice.model) and (route := self.chosen(choice)).id == text:
                return self.main() if self._main.model and self.main().id == text else route
        provider_id, model = self._split(text.strip())
        prefix, colon, tag = model.partition(":")
        plain = colon and not re.search("[/.]", prefix) and not (_SIZE_TAG.match(tag) or _OTHER_TAG.match(tag))
        if plain and not provider_id and model != self._main.model:
            self.provider_id(prefix)
        return self.chosen(ModelChoice(provider_id or "auto", model))

    def chosen(self, choice: ModelChoice) -> Route:
        """What the choice leaves out comes from the main model, if it is the same provider."""
        inherits = choice.provider in ("", "auto", "main")
        if choice.base_url:
            provider_id = self._guess(choice) if inherits else self.provider_id(choice.provider)
            return self._route(provider_id, choice.model, choice)
        provider_id = self._main_provider(choice) if inherits else self.provider_id(choice.provider)
        model = choice.model or (self.main().model if inherits else self.providers[provider_id].default_model)
        main = self._main
        if not (main.base_url or main.api_key or main.headers) or provider_id != self.configured_provider():
            return self._route(provider_id, model, choice)
        key = choice.api_key or ("" if choice.key_env else main.api_key)
        merged = ModelChoice(provider_id, model, main.base_url, key, choice.key_env, main.headers | choice.headers)
        return self._route(provider_id, model, merged, self._config.settings.model.api_mode)

    def provider_id(self, name: str) -> str:
        slug = _slug(name.removeprefix("custom:"))
        for candidate in (slug, ALIASES.get(slug, slug)):
            if candidate in self.providers:
                return candidate
        hint = did_you_mean(slug, self.providers)
        raise NotFound(f"'{name}' is not a known provider.{hint} `famulus providers list` shows them all.")

    def keys(self, provider_id: str) -> tuple[str, ...]:
        """The provider's pool: the settings' key, the environment's, then those of `famulus auth add`."""
        entry, provider = self._entries.get(provider_id), self.providers[provider_id]
        found = [entry.api_key if entry else ""]
        found += [self._config.env.get(name, "") for name in provider.key_env]
        found += [credential.handle for credential in self._vault.read().get(provider_id, ())]
        return _usable(provider, found)

    def address_variables(self, provider_id: str) -> list[str]:
        """Those that give the provider another address."""
        stems = [provider_id.upper().replace("-", "_")]
        stems += [name.removesuffix("_API_KEY") for name in self.providers[provider_id].key_env]
        return [f"{stem}_BASE_URL" for stem in stems if provider_id != "ollama-cloud" or stem != "OLLAMA"]

    def with_keys(self) -> list[str]:
        """General-purpose tokens (HF_TOKEN, GITHUB_TOKEN) do not mean that conversations should go there."""
        return [name for name in self.providers if name not in ("huggingface", "copilot") and self.keys(name)]

    def configured_provider(self) -> str:
        """The provider that the `model` settings are about, if they name a valid one."""
        try:
            return self._main_provider(self._main)
        except FamulusError:
            return ""

    def _main_provider(self, choice: ModelChoice) -> str:
        if self._main.provider not in ("", "auto"):
            return self.provider_id(self._main.provider)
        if self._main.model:
            return self.main().provider_id
        return self._guess(self._main if self._main.base_url else choice)

    def _split(self, text: str) -> tuple[str, str]:
        """Model names have colons too, and `mistral:7b` is one of Ollama's."""
        prefix, colon, rest = text.partition(":")
        if prefix == "custom" and _slug(rest.partition(":")[0]) in self._named and ":" in rest:
            return self._split(rest)
        if (
            colon
            and not (prefix == "mistral" and _SIZE_TAG.match(rest))
            and (_slug(prefix) in self.providers or _slug(prefix) in ALIASES)
        ):
            return self.provider_id(prefix), rest
        return "", text

    def _guess(self, choice: ModelChoice) -> str:
        if choice.base_url:
            matches = (name for name, row in self.providers.items() if _same_server(row.base_url, choice.base_url))
            return next((name for name in matches if not self.providers[name].local), "custom")
        if not (candidates := self.with_keys()):
            raise NotFound(f"No provider is set for the model '{choice.model}'. Run `famulus model` to choose one.")
        family = re.split(r"[-\d]", choice.model)[0]
        makers = (name for name in candidates if family and self.providers[name].default_model.startswith(family))
        return candidates[0] if "/" in choice.model else next(makers, candidates[0])

    def _route(self, provider_id: str, model: str, choice: ModelChoice, api_mode: str = "") -> Route:
        provider, env = self.providers[provider_id], self._config.env
        if provider.unusable:
            raise BadInput(f"{provider.name} cannot be used. {provider.note}")
        overrides = map(env.get, self.address_variables(provider_id))
        base_url = (choice.base_url or next(filter(None, overrides), provider.base_url)).strip().rstrip("/")
        if provider_id == "ollama" and base_url == provider.base_url and (host := env.get("OLLAMA_HOST")):
            base_url = _ollama_url(host)
        if provider_id == CHATGPT and base_url.startswith("https://chatgpt.com/"):  # Codex's, from Hermes's settings
            base_url = provider.base_url
        if base_url or not (
            provider.auth in ("google", "aws") or provider_id == "local" or callable(provider.protocol)
        ):
            _check_address(base_url, provider)
        own = (choice.api_key or env.get(choice.key_env, "")).strip()
        # A pool's keys are not tried at another address that came with a key of its own, nor at a stranger's.
        home = self._main.base_url if provider_id == "custom" else provider.base_url
        apart = not _same_server(base_url, home.strip()) and (own or provider_id == "custom")
        keys = _usable(provider, (own, *(() if apart else self.keys(provider_id))))
        headers = {**({} if apart else self._headers(provider_id)), **choice.headers}
        for start, name in provider.row_by_key.items():
            other = self.providers[name]
            if base_url == other.base_url or (base_url == provider.base_url and keys and keys[0].startswith(start)):
                provider, base_url = other, other.base_url
        by_model = (name for pattern, name in provider.protocol_by_model.items() if re.match(pattern, model))
        protocol = protocol_name(api_mode) if api_mode else next(by_model, provider.protocol)
        if provider_id == "openai-api" and not api_mode and not _same_server(base_url, provider.base_url):
            protocol = "chat_completions"  # all that a stand-in for OpenAI is sure to speak
        headers = {name.lower(): value.strip() for name, value in headers.items()}
        return Route(provider_id, provider, model, base_url.removesuffix("/chat/completions"), protocol, keys, headers)

    def _headers(self, provider_id: str) -> dict[str, str]:
        """Those of the provider's variables, then those of its settings."""
        headers = {}
        for name, variable in self.providers[provider_id].header_env.items():
            if value := self._config.env.get(variable, "").strip():
                headers[name] = value
                try:
                    check_headers({name: value})
                except BadInput as error:
                    raise BadInput(f"{variable} is wrong: {error}") from None
        return headers | self._entries.get(provider_id, ProviderSettings()).headers


def _usable(provider: Provider, keys: Iterable[str]) -> tuple[str, ...]:
    return tuple(
        dict.fromkeys(key for key in map(str.strip, keys) if key and not key.startswith(provider.foreign_keys))
    )


def _configured(row: Provider, entry: ProviderSettings) -> Provider:
    return replace(
        row,
        name=entry.name or row.name,
        base_url=entry.base_url or row.base_url,
        key_env=(entry.key_env,) if entry.key_env else row.key_env,
        protocol=protocol_name(entry.api_mode) if entry.api_mode else row.protocol,
        default_model=next(iter(entry.models), row.default_model),
    )


def _ollama_url(host: str) -> str:
    host = host.strip().rstrip("/").replace("0.0.0.0", "127.0.0.1")
    if "://" not in host:
        host = f"http://{host}" if re.search(r":\d+$", host) else f"http://{host}:11434"
    return f"{host}/v1"


def _check_address(url: str, provider: Provider) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        valid = False
    if not valid:
        problem = f"'{url}' is not a web address" if url else f"{provider.name} needs an address"
        raise BadInput(f"{problem}. Set base_url in config.yaml to one such as http://127.0.0.1:8080/v1.")


def _same_server(one: str, other: str) -> bool:
    return one.split("/")[:3] == other.split("/")[:3]


def _slug(name: str) -> str:
    return name.strip().lower().replace(" ", "-")
