"""Choosing a model: where it runs, its key, one of its live list, and a real answer before anything is saved."""

from functools import cache, partial

from msgspec.structs import replace

from famulus.core.errors import BadInput, ModelError
from famulus.core.settings.model import ModelChoice
from famulus.models.embedded.choice import suggestion
from famulus.models.embedded.machine import this_machine
from famulus.models.provider import Provider
from famulus.models.routes import Router
from famulus.models.sign_in import sign_in
from famulus.models.vault import Vault
from famulus.ui.dashboard.errands import Errand
from famulus.ui.dashboard.pages.overview import why_no_model
from famulus.ui.dashboard.web import Call, Data, Done, Routes
from famulus.ui.models import selection
from famulus.ui.models.local import fetch_local

routes = Routes()
_machine = cache(this_machine)


def standing(call: Call) -> Data:
    router, settings = _router(call), call.engine.config.settings.model
    usable = {
        id: row.name for id, row in router.providers.items() if not row.unusable and id not in ("local", "custom")
    }
    first = [id for id in dict.fromkeys([*router.with_keys(), *selection.OFFERED]) if id in usable]
    return {
        "name": settings.default if not why_no_model(call.engine) else "",
        "usual": {id: usable[id] for id in first},
        "others": {id: name for id, name in sorted(usable.items(), key=lambda row: row[1].lower()) if id not in first},
        "local": suggestion(_machine()),
    }


@routes.action("connections/model")
async def choose(call: Call) -> Done:
    """It lists the models of the place that the form names. Sent again with one of them, it tries and saves that."""
    router, address = _router(call), call.text("address").strip()
    if not (address or call.text("provider")):
        raise BadInput(call.language("Choose a provider, or give the address of a server."))
    choice = replace(selection.choice_at(router, address or call.text("provider")), api_key=call.text("key").strip())
    place = f"{choice.provider} {choice.base_url}"
    if call.text("listed_at") == place and (model := call.text("model").strip()):
        return await call.run_errand("model", partial(_try_and_save, call, replace(choice, model=model)))
    provider = router.providers[choice.provider]
    try:
        names, wants_key = await selection.listed(call.engine.config, choice)
    except ModelError as error:
        if error.fault != "auth" or not choice.api_key:
            raise
        message = call.language("{name} did not accept that key. Check it, and try again.", name=provider.name)
        raise BadInput(message) from None
    if wants_key and selection.can_sign_in(call.engine.config, provider):
        return await call.run_errand("model", partial(_sign_in, call, choice.provider, provider))
    if wants_key:
        raise BadInput(call.language("{name} needs an API key.", name=provider.name))
    usual = provider.default_model if provider.default_model in names or not names else names[0]
    return Done(html=call.render("model_list.html", names=names, usual=usual, place=place), unfinished=True)


@routes.action("connections/local-model")
async def download(call: Call) -> Done:
    async def work(errand: Errand) -> str:
        errand.show(call.language("Downloading the model. If that is interrupted, it goes on where it stopped."))
        choice = await fetch_local(call.engine.config, call.text("source").strip(), errand.progress)
        errand.progress(0, 0)
        errand.show(call.language("Starting the model, which can take a minute."))
        return await _try_and_save(call, choice, errand)

    return await call.run_errand("model", work)


async def _try_and_save(call: Call, choice: ModelChoice, errand: Errand) -> str:
    adopted = await selection.try_and_save(call.engine.config, choice)
    await call.site.follow_config()
    saved = call.language(
        "Saved. Asked to say OK, {model} answered: “{answer}”", model=choice.model, answer=adopted.answer.strip()
    )
    return "\n".join([saved, *adopted.notes, *adopted.warnings])


async def _sign_in(call: Call, id: str, provider: Provider, errand: Errand) -> str:
    ways = errand.ways_to_sign_in(call.language, selection.before_sign_in(provider))
    Vault(call.engine.config.home).add(id, await sign_in(call.engine.config, provider, *ways))
    return call.language("Signed in to {name}. Press Continue to choose a model.", name=provider.name)


def _router(call: Call) -> Router:
    return Router(call.engine.config, dict(call.engine.registry.all(Provider)))
