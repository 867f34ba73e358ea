"""The providers as the engine sees them, with those of plugins."""

from famulus.app.compose import build_registry
from famulus.core.config import Config
from famulus.models.catalog import Catalog
from famulus.models.provider import Provider
from famulus.models.routes import Router


def catalog_for(config: Config) -> Catalog:
    return Catalog(config, build_registry(config).all(Provider))


def router_for(config: Config) -> Router:
    return catalog_for(config).router
