"""Turning a message in the outbox into the posts that a platform accepts."""

import hashlib
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from famulus.chat import actions, questions
from famulus.core.channel import Post
from famulus.core.entries import Outgoing
from famulus.core.messages import Attachment
from famulus.core.people import Address
from famulus.core.platforms import Dialect, Manifest
from famulus.journal.outbox import Delivery

REPEAT = "(possible repeat) "


def text_posts(
    text: str, to: Address, manifest: Manifest, dialect: Dialect, limit: int = 0, *, verbatim: bool = False
) -> list[Post]:
    """`text` is Markdown unless it is `verbatim`. Each post has room for the mark of a repeat."""
    from famulus.channels.rendering import pieces  # the Markdown parser is not needed until there is a reply

    limits = manifest.limits
    room = (limit or limits.text) - len(dialect.escape(REPEAT)) - 1
    found = pieces(text, dialect, room, limits.unit, one_line=limits.one_line, verbatim=verbatim)
    if verbatim and dialect.has_plain_mode:
        return [Post(to, piece.plain, piece.plain, formatted=False) for piece in found]
    return [Post(to, *piece) for piece in found]


def posts_for(delivery: Delivery, to: Address, manifest: Manifest, dialect: Dialect) -> list[Post]:
    """The same every time, so that a delivery can go on where it was cut off."""
    message, limits = delivery.message, manifest.limits
    split = partial(text_posts, to=to, manifest=manifest, dialect=dialect, verbatim=message.verbatim)
    buttons = questions.buttons(delivery.id, message.question) if message.question else actions.buttons(delivery)
    if "buttons" not in manifest.abilities or len(buttons) > limits.buttons:
        buttons = ()
    text = _wording(message, manifest, with_buttons=bool(buttons) and not manifest.buttons_may_fail)
    room = limits.text_with_buttons
    if buttons and room and len(split(text, limit=room)) > 1:
        text, buttons = _wording(message, manifest, with_buttons=False), ()

    files = [_file_post(file, to, manifest, dialect) for file in message.attachments]
    captioned = limits.caption and files and files[0].file and not buttons
    if captioned and len(caption := split(text, limit=limits.caption)) == 1:
        posts = [replace(caption[0], file=files[0].file), *files[1:]]
    else:
        posts = split(text)
        if posts and buttons:  # not every platform shows them on a file
            posts[-1] = replace(posts[-1], buttons=buttons)
        posts += files

    def key(part: int) -> str:
        return hashlib.sha256(f"{delivery.id} {delivery.at} {part}".encode()).hexdigest()[:32]

    return [replace(post, key=key(part), part=part, reply_to=message.reply_to) for part, post in enumerate(posts)]


def _wording(message: Outgoing, manifest: Manifest, *, with_buttons: bool) -> str:
    if message.question:
        sign, with_code = manifest.command_sign, manifest.forgeable
        return questions.wording(message.question, with_buttons=with_buttons, sign=sign, with_code=with_code)
    if message.actions and not (with_buttons and message.text.strip()):
        commands = actions.in_words(message.actions, manifest.command_sign, verbatim=message.verbatim)
        return f"{message.text}\n\n{commands}"
    return message.text


def as_repeat(post: Post, dialect: Dialect, *, one_line: bool) -> Post:
    mark = REPEAT if one_line else f"{REPEAT.strip()}\n"
    spans = tuple(span._replace(start=span.start + len(mark)) for span in post.spans)
    written = dialect.escape(mark) if post.formatted else mark
    return replace(post, text=written + post.text, plain=mark + post.plain, spans=spans)


def obstacle(file: Attachment, manifest: Manifest) -> str:
    """Why the file cannot be sent, if it cannot."""
    if "files" not in manifest.abilities:
        return f"{manifest.title} takes no files"
    try:
        size, limit = Path(file.path).stat().st_size, manifest.limits.upload_bytes
    except OSError as error:
        return f"it cannot be read: {error.strerror}"
    if size > limit:
        return f"it has {size:,} bytes, and the limit is {limit:,}"
    return "" if size else "it is empty"


def _file_post(file: Attachment, to: Address, manifest: Manifest, dialect: Dialect) -> Post:
    if why := obstacle(file, manifest):
        note = f"I could not send {file.name or Path(file.path).name}: {why}."
        return text_posts(note, to, manifest, dialect, verbatim=True)[0]
    return Post(to, "", "", file=file)
