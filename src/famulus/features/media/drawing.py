"""Having a provider make or change a picture."""

import base64
from datetime import datetime

from msgspec import Struct

from famulus.core.config import Config
from famulus.core.errors import FamulusError, Refused
from famulus.engine.engine import Engine
from famulus.features.media import providers, vendors
from famulus.journal.records import NOBODYS, Space
from famulus.support import images
from famulus.support.clock import user_zone
from famulus.support.services import ServiceClient
from famulus.tools.web import guard
from famulus.tools.web.fetching import fetch

_REQUESTS = Space("image_gen", tuple[str, int], NOBODYS)
_OPENAI_SIZES = {"landscape": "1536x1024", "square": "1024x1024", "portrait": "1024x1536"}
_FAL_SIZES = {"landscape": "landscape_16_9", "square": "square_hd", "portrait": "portrait_16_9"}


class _Image(Struct, frozen=True):
    b64_json: bytes | None = None
    url: str | None = None


class _Answer(Struct, frozen=True):
    data: tuple[_Image, ...] = ()
    images: tuple[_Image, ...] = ()


async def draw(engine: Engine, prompt: str, shape: str, original: bytes | None) -> bytes:
    await _count(engine)
    config, provider = engine.config, providers.image_provider(engine.config)
    ask, url = (_fal, "https://fal.run") if provider == "fal" else (_openai, "https://api.openai.com/v1")
    service = vendors.service(config, provider, config.settings.image_gen.base_url or url, voice=False)
    with vendors.chosen_by("image_gen.model"):
        answer = await ask(service, config.settings.image_gen.model, prompt, shape, original)
    for image in (*answer.data, *answer.images):
        if images.media_type(data := image.b64_json or await _download(config, image.url or "data:")):
            return data
    raise FamulusError(f"{service.name} sent no picture. It may have refused the prompt.")


async def _openai(service: ServiceClient, model: str, prompt: str, shape: str, original: bytes | None) -> _Answer:
    fields = {"model": model or "gpt-image-2.6-flare", "prompt": prompt, "size": _OPENAI_SIZES[shape]}
    if original is None:
        return await service.json(_Answer, "POST", "/images/generations", json=fields)
    kind = images.media_type(original)
    files = {"image": (kind.replace("/", "."), original, kind)}
    return await service.json(_Answer, "POST", "/images/edits", data=fields, files=files)


async def _fal(service: ServiceClient, model: str, prompt: str, shape: str, original: bytes | None) -> _Answer:
    path = f"/{model or 'fal-ai/flux-2'}".removesuffix("/edit")
    body: dict[str, object] = {"prompt": prompt, "image_size": _FAL_SIZES[shape], "sync_mode": True}
    if original is not None:
        path += "/edit"
        body["image_urls"] = [f"data:{images.media_type(original)};base64,{base64.b64encode(original).decode()}"]
    return await service.json(_Answer, "POST", path, json=body)


async def _download(config: Config, url: str) -> bytes:
    if url.startswith("data:"):
        return base64.b64decode(url.partition(",")[2])
    guard.led_to(url)
    return (await fetch(config, url)).data


async def _count(engine: Engine) -> None:
    limit, today = engine.config.settings.image_gen.daily_limit, str(datetime.now(user_zone(engine.config)).date())

    def one_more(before: tuple[str, int] | None) -> tuple[str, int]:
        return today, before[1] + 1 if before and before[0] == today else 1

    counted = await engine.journal.space(_REQUESTS).update("requests", one_more)
    if counted and counted[1] > limit:
        raise Refused(f"Today's {limit} images are used up. The user can raise image_gen.daily_limit.")
