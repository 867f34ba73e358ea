"""The configured models. This is what the rest of Famulus uses."""

from collections.abc import Mapping
from contextlib import suppress

from famulus.core.config import Config
from famulus.core.errors import BadInput, FamulusError
from famulus.core.model import Fit, Model, Price
from famulus.core.settings.model import ModelChoice
from famulus.models.connections import Connections
from famulus.models.facts import Facts
from famulus.models.probe import HOME_WINDOW, HOW_TO_WIDEN, ModelInfo, is_small, list_models, parameters_in
from famulus.models.provider import Provider, Route
from famulus.models.resilient import ResilientModel
from famulus.models.routes import Router


class Catalog:
    """Implements `Models`. `providers` adds rows to the built-in table."""

    def __init__(self, config: Config, providers: Mapping[str, Provider] = {}) -> None:
        self._config = config
        self._settings = config.settings
        self.router = Router(config, providers)
        self._connections = Connections(config)
        self._facts = Facts(config, self._connections)

    def get(self, choice: str = "", *, task: str = "") -> Model:
        auxiliary = self._settings.auxiliary.get(task, ModelChoice())
        if choice:
            routes = [self.router.typed(choice)]
        elif auxiliary != ModelChoice():
            routes = [self.router.chosen(auxiliary)]
            with suppress(FamulusError):
                routes.append(self.router.main())
        else:
            routes = [self.router.main()]
        if not routes[0].model:
            raise BadInput(f"No model is named for {routes[0].provider.name}. `famulus model list` shows its models.")
        for fallback in self._settings.fallback_providers:
            with suppress(FamulusError):  # `famulus fallback list` shows what is wrong with it
                routes.append(self.router.chosen(fallback))
        distinct = [route for index, route in enumerate(routes) if route.model and route not in routes[:index]]
        return ResilientModel(distinct, self._connections, self._facts, self._settings.agent)

    async def window(self, model_id: str) -> int:
        route = self.router.typed(model_id)
        configured = self._settings.model.context_length if self._is_main(route) else None
        limits = [configured, self._facts.reported_window(route)]
        if route.provider_id == "local":
            from famulus.models.embedded.choice import usual_window

            limits.append(self._settings.model.context_length or usual_window())
        elif route.provider_id == "ollama" or ":11434/" in route.base_url:  # it cuts a long prompt without a word
            limits.append((await self._facts.probed(route)).window)
        return min(filter(None, limits), default=0) or await self._facts.window(route)

    async def fit(self, model_id: str) -> Fit:
        route = self.router.typed(model_id)
        parameters, local = parameters_in(route.model), route.provider.local
        # The embedded server is not started just to ask what the model's name already tells.
        if route.is_nearby and not (local and parameters):
            probed = await self._facts.probed(route)
            parameters, local = probed.parameters or parameters, local or bool(probed.server)
        local = local and not route.is_passed_on
        if self._settings.model.size != "auto" and self._is_main(route):
            return Fit(self._settings.model.size == "small", local)
        window = await self.window(model_id)
        at_home = local or (route.is_nearby and window < HOME_WINDOW and not await self.price(model_id))
        return Fit(is_small(parameters, window, at_home=at_home), local)

    async def advice(self, model_id: str) -> str:
        """What to do about a local server that loaded its model with too small a window, if it did."""
        route = self.router.typed(model_id)
        if not route.base_url or not route.is_nearby:
            return ""
        probed = await self._facts.probed(route)
        if probed.server not in HOW_TO_WIDEN or not probed.window or probed.window >= 16_000:
            return ""
        return f"{route.model} is loaded with room for only {probed.window:,} tokens. {HOW_TO_WIDEN[probed.server]}"

    async def price(self, model_id: str) -> Price | None:
        try:
            route = self.router.typed(model_id)
        except FamulusError:  # an old session's model, whose provider is no longer configured
            return None
        if self._settings.model.price and self._is_main(route):
            return self._settings.model.price
        return await self._facts.price(route)

    async def list_models(self, provider: str = "") -> list[ModelInfo]:
        """The live list of a provider, or of the main model's."""
        route = self.router.chosen(ModelChoice(provider, "any")) if provider else self.router.main()
        if route.provider_id == "local":
            from famulus.models.embedded.choice import downloaded

            return [ModelInfo(name) for name in downloaded(self._config.home)]
        return await list_models(await self._connections.endpoint(route, self._connections.best_key(route)))

    async def aclose(self) -> None:
        await self._connections.aclose()

    def _is_main(self, route: Route) -> bool:
        try:
            return route.id == self.router.main().id
        except FamulusError:
            return False
