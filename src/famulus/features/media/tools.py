"""Looking at pictures, making them, speaking and listening."""

from pathlib import Path
from typing import Literal

from famulus.core.errors import BadInput
from famulus.core.messages import Attachment
from famulus.core.risk import Risk
from famulus.engine.context import ToolContext
from famulus.engine.registry import Registry
from famulus.engine.tool import Arguments, Output, tool
from famulus.features.media import providers
from famulus.support.text import one_line


def register(registry: Registry) -> None:
    registry.add(vision_analyze, image_generate, text_to_speech, transcribe_audio)


@tool("vision", effect="read", deferred=True, advanced=True)
async def vision_analyze(ctx: ToolContext, image_url: str, question: str = "") -> Output:
    """Have the vision model look at a picture or photo, given by URL or path, and answer a question about it."""
    from famulus.features.media import inputs
    from famulus.tools import pictures

    picture = await pictures.attach(ctx, one_line(image_url), await inputs.load(ctx, image_url))
    return Output(await pictures.describe(ctx, picture, question), untrusted=True)


@tool("image_gen", deferred=True, missing=providers.no_images)
async def image_generate(
    ctx: ToolContext,
    prompt: str,
    aspect_ratio: Literal["landscape", "square", "portrait"] = "landscape",
    image_url: str = "",
) -> str:
    """Draw a picture from a description, or edit the one at image_url (a URL or path). Each call costs money. In a
    chat, the picture is sent."""
    from famulus.features.media import drawing, inputs
    from famulus.support.images import media_type
    from famulus.tools import pictures

    if not prompt.strip():
        raise BadInput("Describe the picture in prompt.")
    original = None
    if image_url:
        fitted = await pictures.attach(ctx, one_line(image_url), await inputs.load(ctx, image_url))
        original = Path(fitted.path).read_bytes()
    is_paid = providers.is_paid(ctx.config, providers.image_provider(ctx.config), voice=False)
    async with ctx.engine.meter.paying(ctx.session, "image", 1 if is_paid else 0):
        data = await drawing.draw(ctx.engine, ctx.engine.redactor.redact(prompt), aspect_ratio, original)
    return await _hand_over(ctx, await pictures.store(ctx.config, data, media_type(data)))


async def _written(ctx: ToolContext, arguments: Arguments) -> list[str]:
    return [await ctx.resolve(arguments["output_path"])] if arguments["output_path"] else []


async def _assess_writing(ctx: ToolContext, arguments: Arguments) -> Risk:
    from famulus.tools.files.places import Place
    from famulus.tools.files.risk import of_writing

    if not (paths := await _written(ctx, arguments)):
        return Risk("write")
    host = await ctx.host()
    return await of_writing("text_to_speech", paths, Place(host, ctx.session.cwd or host.workspace), ctx.config)


@tool("tts", deferred=True, missing=providers.no_speech, touches=_written, assess=_assess_writing)
async def text_to_speech(ctx: ToolContext, text: str, output_path: str = "") -> str:
    """Speak a text aloud. In a chat it is sent as a voice message. With output_path (.mp3, .ogg or .wav), the audio
    is only saved there."""
    from famulus.features.media import speech

    form = speech.form_of(output_path) if output_path else "ogg" if ctx.input.reply_to else "mp3"
    sound = await speech.speak(ctx.engine, text, form, ctx.session)
    if not output_path:
        return await _hand_over(ctx, await speech.store(ctx.config, sound, form))
    await (await ctx.host()).write(path := await ctx.resolve(output_path), sound)
    return f"Saved at {path}"


@tool("stt", effect="read", deferred=True, missing=providers.no_transcription)
async def transcribe_audio(ctx: ToolContext, path: str) -> Output:
    """Write down the speech in an audio or video recording, given by path or URL."""
    from famulus.features.media import inputs, speech

    text = await speech.transcribe(ctx.engine, await inputs.load(ctx, path), ctx.session)
    return Output(text or "No speech was heard in it.", untrusted=True)


async def _hand_over(ctx: ToolContext, file: Attachment) -> str:
    path = await (await ctx.host()).expose(file.path)
    return f"Sent to this chat, and saved at {path}" if await ctx.deliver(file) else f"Saved at {path}"
