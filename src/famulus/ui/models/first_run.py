"""The first start: find a model, or ask for one."""

from famulus.core.config import Config
from famulus.core.errors import FamulusError, NotFound
from famulus.core.settings.model import ModelChoice


async def ensure_model(config: Config, *, interactive: bool) -> Config:
    """A config that has a model. Without a person to tell, what is found is used but not saved."""
    if config.settings.model.default:
        return config
    from famulus.models.discovery import discover
    from famulus.models.routes import NO_MODEL
    from famulus.ui.models.lookup import router_for
    from famulus.ui.models.questions import ask_for_model
    from famulus.ui.models.selection import adopt, tell, with_model

    router, settings = router_for(config), config.settings.model
    undecided = settings.provider in ("", "auto") and not settings.base_url
    found = router.implied_model() or await (discover(config) if undecided else _only_model(config))
    if found and not interactive:
        return config.overridden(lambda read: read if read.settings.model.default else with_model(read, found))
    if found:
        tell(f"Found {router.providers[found.provider].name}. `famulus model` chooses another model at any time.")
        try:
            return await adopt(config, found)
        except FamulusError as error:
            return await ask_for_model(config, after=error)
    if not interactive:
        raise NotFound(NO_MODEL)
    return await ask_for_model(config)


async def _only_model(config: Config) -> ModelChoice | None:
    """A server was named, but no model. That is enough if it has just one."""
    from contextlib import aclosing

    from famulus.models.discovery import chat_models
    from famulus.ui.models.lookup import catalog_for

    async with aclosing(catalog_for(config)) as catalog:
        provider = catalog.router.chosen(ModelChoice(model="any")).provider_id
        names = chat_models([model.id for model in await catalog.list_models(provider)])
    return ModelChoice(provider, names[0]) if len(names) == 1 else None
