"""Reading Telegram's updates."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from famulus.channels import notes
from famulus.core.channel import Incoming, Media
from famulus.support.api import Json

MESSAGES = ("message", "edited_message", "channel_post", "edited_channel_post")
CHANNEL_DM = "dm"
"""Before the number of a reader's topic among a channel's direct messages, which is posted to in its own way."""

# The fields of a message that only say who sent it, where and how.
_ENVELOPE = re.compile(
    r"message_id|message_thread_id|direct_messages_topic|from|date|chat|edit_date|via_bot|media_group_id|effect_id"
    r"|author_signature|forward_\w+|external_reply|quote|\w*entities|link_preview_options|paid_star_count"
    r"|suggested_post_info|show_caption_above_media|(sender|guest|business|reply|is|has)_\w+"
)
# The fields of a chat's own housekeeping, in which nobody says anything to the bot.
_HOUSEKEEPING = re.compile(
    r"(new_chat|left_chat|delete_chat|chat_owner|migrate|forum_topic|general_forum_topic|video_chat)_\w+"
    r"|\w+_(created|changed)|suggested_post_(?!info)\w+|pinned_message|boost_added|chat_background_set"
    r"|connected_website|write_access_allowed|proximity_alert_triggered|giveaway_completed"
)
_MEDIA_TYPES = {
    "voice": "audio/ogg",
    "voice_note": "audio/ogg",
    "audio": "audio/mpeg",
    "video": "video/mp4",
    "video_note": "video/mp4",
    "animation": "video/mp4",
    "document": "",
}


class Bot(NamedTuple):
    id: int
    username: str


def read(update: Json, bot: Bot) -> Incoming | None:
    if (press := update.get("callback_query")) and "message" in press and press.get("data"):
        message = press["message"]
        fields = _place(message) | _person(press["from"])
        return Incoming(f"press-{press['id']}", reply_to=str(message["message_id"]), button=press["data"], **fields)
    if not (kind := next((kind for kind in MESSAGES if kind in update), None)):
        return None
    message = update[kind]
    incoming = _message(message, bot)
    if not incoming or not kind.startswith("edited_"):
        return incoming
    if "edit_date" not in message or "location" in message:  # a live location is edited with every step
        return None
    return notes.edit_of(incoming, message["edit_date"])


def _message(message: Json, bot: Bot) -> Incoming | None:
    if any(_HOUSEKEEPING.fullmatch(field) for field in message):
        return None
    text, media = _words(message), tuple(_media(message))
    mentioned = _mentions(message, text, bot)
    if origin := message.get("forward_origin"):
        text = notes.forwarded(text, _author(origin))
    elif "via_bot" in message:
        text = notes.forwarded(text, _name(message["via_bot"]))
    elif (command := re.match(r"(/\w+)@(\w+)", text, re.ASCII)) and command[2].lower() == bot.username.lower():
        text, mentioned = command[1] + text[command.end() :], True
    elif command and message["chat"]["type"] != "private":
        return None  # it is another bot's
    else:
        text = _without_address(message, text, bot) or text

    answered = _answered(message)
    answers_bot = answered.get("from", {}).get("id") == bot.id
    if not media and not answers_bot:
        media = tuple(replace(file, voice=False) for file in _media(answered))
    return Incoming(
        str(message["message_id"]),
        text=text,
        mentioned=mentioned or answers_bot,
        reply_to="" if "origin" in answered else str(answered.get("message_id", "")),
        quoted=_quoted(message, answered, bot),
        media=media,
        album=message.get("media_group_id", ""),
        untrusted=any(part.keys() & {"forward_origin", "origin", "via_bot"} for part in (message, answered)),
        account=str(bot.id),
        **_place(message),
        **_sender(message),
    )


def _place(message: Json) -> Json:
    # Replies outside topics have a thread id too, which cannot be posted to.
    thread = str(message.get("message_thread_id", "")) if message.get("is_topic_message") else ""
    if topic := message.get("direct_messages_topic"):
        thread = f"{CHANNEL_DM}{topic['topic_id']}"
    return {"chat": str(message["chat"]["id"]), "thread": thread, "direct": message["chat"]["type"] == "private"}


def _sender(message: Json) -> Json:
    """All who write in the name of a chat share one stand-in as `from`, so the chat is the sender."""
    if "from" in message and "sender_chat" not in message:
        return _person(message["from"])
    return _person(message.get("sender_chat") or message["chat"]) | {"from_bot": True}


def _person(user: Json) -> Json:
    return {"user": str(user["id"]), "user_name": _name(user), "from_bot": user.get("is_bot", False)}


def _name(who: Json) -> str:
    """Of a person or a chat."""
    return who.get("title") or " ".join(filter(None, (who.get("first_name"), who.get("last_name"))))


def _author(origin: Json) -> str:
    who = origin.get("sender_user") or origin.get("sender_chat") or origin.get("chat") or {}
    name, signature = origin.get("sender_user_name") or _name(who), origin.get("author_signature")
    return f"{name} ({signature})" if signature else name


# Addressing the bot. Names are ASCII, and in Chinese or Japanese no space sets one off.


def _mentions(message: Json, text: str, bot: Bot) -> bool:
    name = re.escape(bot.username)
    spelt = rf"(?<!\w)(/\w+)?@{name}\b|\bt\.me/{name}\b|tg://user\?id={bot.id}\b"
    picked = any(part.get("type") == "text_mention" and part["user"]["id"] == bot.id for part in _objects(message))
    return picked or bool(re.search(spelt, text, re.IGNORECASE | re.ASCII))


def _without_address(message: Json, text: str, bot: Bot) -> str:
    names = [rf"@{re.escape(bot.username)}(?a:\b)"]
    for entity in _entities(message):
        if entity["offset"] == 0 and entity.get("user", {}).get("id") == bot.id:
            names.append(re.escape(_utf16(text)[: 2 * entity["length"]].decode("utf-16-le", "replace")))
    return re.sub(rf"^\s*({'|'.join(names)})[\s,:，：、]*", "", text, flags=re.IGNORECASE)


def _objects(value: object) -> Iterator[Json]:
    """All that a message holds, at any depth, but not the message that it answers."""
    if isinstance(value, dict):
        yield value
        value = [part for field, part in value.items() if field not in ("reply_to_message", "external_reply", "quote")]
    if isinstance(value, list):
        for part in value:
            yield from _objects(part)


# What it answers.


def _answered(message: Json) -> Json:
    if story := message.get("reply_to_story"):
        return {"story": story}
    answered: Json = message.get("reply_to_message") or message.get("external_reply", {})
    return {} if "forum_topic_created" in answered else answered  # every message in a topic "replies" to its start


def _quoted(message: Json, answered: Json, bot: Bot) -> str:
    text = message.get("quote", {}).get("text") or _content(answered)
    tasks, options = answered.get("checklist", {}).get("tasks", ()), answered.get("poll", {}).get("options", ())
    items = [task for task in tasks if task["id"] == message.get("reply_to_checklist_task_id")]
    items += [option for option in options if option.get("persistent_id", "") == message.get("reply_to_poll_option_id")]
    if items:
        text = f"{items[0]['text']}, in {text}"
    if origin := answered.get("forward_origin") or answered.get("origin"):
        return f"{_author(origin)}: {text}"
    author = answered.get("sender_chat") or answered.get("from")
    is_someone_else = author and author["id"] not in (bot.id, message.get("from", {}).get("id"))
    return f"{_name(author)}: {text}" if author and is_someone_else else text


# What it says.


def _words(message: Json) -> str:
    """Empty only for a file without a caption."""
    if (content := _content(message)) or any(_media(message)):
        return content
    return notes.unreadable(", ".join(field for field in message if not _ENVELOPE.fullmatch(field)))


def _content(message: Json) -> str:
    described = []
    for kind, thing in message.items():
        try:
            described.append(_description(kind, thing))
        except (KeyError, TypeError, AttributeError):  # a newer Bot API may give a kind another shape
            described.append(notes.unreadable(kind))
    return notes.lines(*described, _text(message))


def _text(message: Json) -> str:
    """With the URLs that hide behind words."""
    units = _utf16(message.get("text") or message.get("caption", ""))
    links = sorted((2 * (e["offset"] + e["length"]), e["url"]) for e in _entities(message) if e["type"] == "text_link")
    for end, url in reversed(links):
        units = units[:end] + _utf16(f" ({url})") + units[end:]
    return units.decode("utf-16-le", "replace")


def _entities(message: Json) -> list[Json]:
    return message.get("entities") or message.get("caption_entities") or []


def _utf16(text: str) -> bytes:
    """Telegram counts places in a text in these units."""
    return text.encode("utf-16-le", "surrogatepass")


def _description(kind: str, thing: Any) -> str:
    match kind:
        case "rich_message":
            return _blocks(thing["blocks"])
        case "location":
            return notes.location(thing["latitude"], thing["longitude"])
        case "venue":
            return notes.describe("Place", thing["title"], thing["address"])
        case "contact":
            return notes.describe("Contact", _name(thing), thing["phone_number"], thing.get("vcard"))
        case "poll":
            options = (option["text"] for option in thing["options"])
            return notes.poll(thing["question"], options, thing.get("description", ""), thing.get("explanation", ""))
        case "checklist":
            return notes.lines(notes.describe("Checklist", thing["title"]), *map(_task, thing["tasks"]))
        case "checklist_tasks_added":
            return notes.lines(notes.describe("Added to a checklist"), *map(_task, thing["tasks"]))
        case "sticker":
            return notes.describe("Sticker", thing.get("emoji"))
        case "dice":
            return notes.describe("Dice", thing["emoji"], f"it shows {thing['value']}")
        case "audio" if thing.keys() & {"title", "performer"}:
            return notes.describe("Audio", thing.get("title"), thing.get("performer"))
        case "game" | "invoice":
            return notes.describe(kind.title(), thing["title"], thing["description"])
        case "story":
            return notes.describe("A story, which bots cannot see", _name(thing["chat"]))
        case "paid_media":
            return notes.describe("Paid photos or videos, which cannot be read")
        case "web_app_data":
            return notes.describe("From a Mini App", thing["button_text"], thing["data"])
    return ""


def _task(task: Json) -> str:
    return f"[{'x' if task.get('completion_date') else ' '}] {task['text']}"


def _blocks(blocks: list[Json]) -> str:
    return notes.lines(*map(_block, blocks))


def _block(block: Json) -> str:
    """A block of a rich message. Its kinds share their fields' names, so a new kind keeps its words."""
    body = notes.lines(_rich(block.get("summary")), _rich(block), _blocks(block.get("blocks", [])))
    match block.get("type"):
        case "heading":
            body = f"{'#' * block['size']} {body}"
        case "pre":
            body = f"```{block.get('language', '')}\n{body}\n```"
        case "blockquote" | "pullquote":
            body = "\n".join(f"> {line}" for line in body.split("\n"))
        case "list":
            body = notes.lines(*map(_list_item, block["items"]))
        case "table":
            body = notes.lines(*_rows(block["cells"]))
        case "map":
            body = _description("location", block["location"])
    caption = block.get("caption")
    credit = block.get("credit") or (caption.get("credit") if isinstance(caption, dict) else None)
    return notes.lines(body, _rich(caption), _rich(credit))


def _list_item(item: Json) -> str:
    box = ("[x] " if item.get("is_checked") else "[ ] ") if item.get("has_checkbox") else ""
    return f"{item['label']} {box}" + _blocks(item["blocks"]).replace("\n", "\n  ")


def _rows(rows: list[list[Json]]) -> Iterator[str]:
    """A merged cell is repeated in each place that it covers, so that values stay under their headings."""
    grid: list[dict[int, str]] = [{} for _ in rows]
    for number, row in enumerate(rows):
        column = 0
        for cell in row:
            while column in grid[number]:
                column += 1
            columns = range(column, column + cell.get("colspan", 1))
            for covered in grid[number : number + cell.get("rowspan", 1)]:
                covered |= dict.fromkeys(columns, _rich(cell))
        yield " | ".join(text for _, text in sorted(grid[number].items()))


def _rich(text: Any) -> str:
    if isinstance(text, list):
        return "".join(map(_rich, text))
    if not isinstance(text, dict):
        return str(text or "")
    words = _rich(text.get("text") or text.get("expression") or text.get("alternative_text"))
    if sign := {"superscript": "^", "subscript": "_"}.get(text.get("type", "")):
        return f"{sign}({words})"
    if text.get("type") == "strikethrough":
        return f"~~{words}~~"
    target = text.get("url") or text.get("email_address") or text.get("phone_number")
    if username := text.get("username"):
        target = f"@{username.lstrip('@')}"
    return f"{words} ({target})" if target and target != words else words


def _media(message: Json) -> Iterator[Media]:
    for part in (message, *_objects([message.get("rich_message"), message.get("poll")])):
        if "file_id" not in part:  # a live photo is read with the part that holds it
            yield from _files(part)


def _files(part: Json) -> Iterator[Media]:
    if sizes := part.get("photo") or part.get("live_photo", {}).get("photo"):
        largest = max(sizes, key=lambda size: size["width"])
        yield Media(largest["file_id"], "photo.jpg", "image/jpeg", largest.get("file_size", 0))
    elif moving := part.get("live_photo"):
        yield Media(moving["file_id"], "live_photo", moving.get("mime_type", "video/mp4"), moving.get("file_size", 0))
    for kind, usual_type in _MEDIA_TYPES.items():
        if (file := part.get(kind)) and not (kind == "animation" and "document" in part):  # they are the same file
            name, media_type = file.get("file_name", kind), file.get("mime_type", usual_type)
            yield Media(file["file_id"], name, media_type, file.get("file_size", 0), voice=kind.startswith("voice"))
