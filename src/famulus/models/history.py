"""Turns any history, cut anywhere and written by any models, into one that a provider accepts."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from famulus.core.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage
from famulus.models.provider import Route

NO_RESULT = "No result was recorded for this call, so it may or may not have run."
NO_TEXT = "(empty)"
LATEST_IMAGES = 4
"""A request carries this many of the latest images, and up to three more."""
_ID, _SHORT_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}"), re.compile(r"[a-zA-Z0-9]{9}")
_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")
_OBJECT = msgspec.json.Decoder(dict)


def issuer(route: Route) -> str:
    """Signatures and encrypted reasoning are only valid for the same provider, protocol and model family."""
    name = route.model.lower().rpartition("/")[2]
    family = re.search("claude|gemini", name) or re.search("[a-z]*", name)
    return f"{route.provider_id} {route.protocol if isinstance(route.protocol, str) else ''} {family and family[0]}"


def prepare(
    messages: Sequence[Message], route: Route, *, short_ids: bool = False, spoilt: frozenset[str] = frozenset()
) -> list[Message]:
    """Starts and ends on the user's side, with each call followed by one result, and ids unique and portable.

    A longer history extends a shorter one, except when old images are left out.
    `spoilt` holds the fingerprints of opaque blocks that the provider has refused.
    """
    prepared: list[Message] = []
    used: set[str] = set()
    own = issuer(route)
    for message, results in _with_results(messages):
        if isinstance(message, UserMessage):
            prepared.append(message if message.content.strip() else replace(message, text=NO_TEXT))
            continue
        if not message.calls and not message.text.strip():
            continue
        calls = tuple(_portable(call, used, short_ids) for call in message.calls)
        opaque = message.opaque
        if opaque and (opaque.issuer != own or (spoilt and fingerprint(opaque.data) in spoilt)):
            opaque = None
        prepared.append(replace(message, calls=calls, opaque=opaque, text=message.text if message.text.strip() else ""))
        for original, call in zip(message.calls, calls, strict=True):
            result = results.get(original.id) or ToolResult("", "", NO_RESULT, is_error=True)
            text = result.text if result.text.strip() else NO_TEXT
            prepared.append(replace(result, call_id=call.id, name=call.name, text=text))
    if not prepared or not isinstance(prepared[0], UserMessage):
        prepared.insert(0, UserMessage("(The start of this conversation is not shown.)"))
    if isinstance(prepared[-1], AssistantMessage):
        prepared.append(UserMessage("Continue."))
    return _with_latest_images(prepared)


def _with_latest_images(messages: list[Message]) -> list[Message]:
    """Older ones go several at a time, since each change to the history costs the provider's cache."""
    images = [
        [] if isinstance(each, AssistantMessage) else [a.path for a in each.attachments if a.media_type[:6] == "image/"]
        for each in messages
    ]
    surplus = (sum(map(len, images)) // LATEST_IMAGES - 1) * LATEST_IMAGES
    if surplus <= 0:
        return messages
    asked = max(index for index, each in enumerate(messages) if isinstance(each, UserMessage))
    seen = max((index for index, each in enumerate(messages) if isinstance(each, AssistantMessage)), default=0)
    for index, paths in enumerate(images[:seen]):
        if (surplus := surplus - len(paths)) < 0:
            break
        if index != asked:  # An album stays whole while it is being worked on.
            messages[index] = without_images(messages[index], frozenset(paths), "it is old. Read it to see it again")
    return messages


def without_images(
    message: Message, paths: frozenset[str], why: str = "the provider could not read it, or one sent with it"
) -> Message:
    if isinstance(message, AssistantMessage) or not (gone := [a.path for a in message.attachments if a.path in paths]):
        return message
    notes = (f"[The image {path} is not shown: {why}.]" for path in gone)
    rest = tuple(attachment for attachment in message.attachments if attachment.path not in paths)
    return replace(message, text="\n".join([message.text, *notes]), attachments=rest)


def fingerprint(data: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(data, order="sorted")).hexdigest()[:12]


def _with_results(
    messages: Sequence[Message],
) -> Iterator[tuple[UserMessage | AssistantMessage, dict[str, ToolResult]]]:
    """A result belongs to the latest assistant message, even if the user wrote in between."""
    turns: list[tuple[UserMessage | AssistantMessage, dict[str, ToolResult]]] = []
    results: dict[str, ToolResult] = {}
    for message in messages:
        if isinstance(message, ToolResult):
            results.setdefault(message.call_id, message)
            continue
        if isinstance(message, AssistantMessage):
            results = {}
        turns.append((message, results))
    return iter(turns)


def _portable(call: ToolCall, used: set[str], short: bool) -> ToolCall:
    call_id = call.id
    while call_id in used or not (_SHORT_ID if short else _ID).fullmatch(call_id):
        call_id = hashlib.sha256(f"{call_id} {len(used)}".encode(errors="replace")).hexdigest()[: 9 if short else 24]
    used.add(call_id)
    try:
        _OBJECT.decode(arguments := call.arguments)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        arguments = "{}"
    return ToolCall(call_id, _NOT_IN_A_NAME.sub("_", call.name)[:64] or "unnamed", arguments)
