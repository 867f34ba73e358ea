"""Home Assistant's adapter. A chat is a way of notifying: the sidebar, or a `notify` action such as a phone's."""

import asyncio
import hashlib
import re
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct

from famulus.channels import payloads, sockets
from famulus.channels.dialects import MARKDOWN
from famulus.core.channel import Channel, ChannelError, ChannelSpec, Inbox, Incoming, Post
from famulus.support.api import Faults, JsonApi, Rule

EVENT = "famulus_message"
SIDEBAR = "persistent_notification"
AUTOMATION = "automation"
_NO_READING = ("unavailable", "unknown")
_BAD_TOKEN = "Home Assistant refuses HASS_TOKEN. Create another under your profile's Security tab."
_FAULTS = Faults(by_status={401: Rule("auth", _BAD_TOKEN)})


class _State(Struct, frozen=True):
    state: str
    attributes: dict[str, Any] = {}


class _Data(Struct, frozen=True):
    text: str | float = ""
    notify: str = SIDEBAR
    entity_id: str = ""
    old_state: _State | None = None
    new_state: _State | None = None


class _Context(Struct, frozen=True):
    id: str
    user_id: str | None = None


class _Event(Struct, frozen=True):
    event_type: str
    time_fired: str
    data: _Data
    context: _Context


class HomeAssistant(Channel):
    dialect = MARKDOWN

    def __init__(self, spec: ChannelSpec) -> None:
        super().__init__(spec)
        self._origin, self._token = spec.base_url(spec.variable("HASS_URL")), spec.variable("HASS_TOKEN")
        self._watched = re.findall(r"[^\s,]+", spec.variable("HASS_WATCH").lower())
        login = {"Authorization": f"Bearer {self._token}"}
        self._api = JsonApi("Home Assistant", self._origin, spec.config.env, _FAULTS, login)

    async def check(self) -> str:
        return await self._listen(None)

    async def run(self, inbox: Inbox) -> None:
        await self._listen(inbox)

    async def _listen(self, inbox: Inbox | None) -> str:
        """Without an inbox, it returns as soon as it has subscribed."""
        kinds = [EVENT, "state_changed"] if self._watched else [EVENT]
        async with sockets.connect(self._api.client, re.sub("^http", "ws", f"{self._origin}/api/websocket")) as socket:
            async with asyncio.timeout(30):
                await socket.receive_json()
                await socket.send_json({"type": "auth", "access_token": self._token})
                if (greeting := await socket.receive_json())["type"] != "auth_ok":
                    raise ChannelError("auth", _BAD_TOKEN)
            identity = f"Home Assistant {greeting['ha_version']}"
            for id, kind in enumerate(kinds, 1):
                await socket.send_json({"id": id, "type": "subscribe_events", "event_type": kind})
            while True:
                match await socket.receive_json():
                    case {"success": False, "error": {"message": reason}}:
                        raise ChannelError("auth", f"HASS_TOKEN must be an administrator's to hear events: {reason}")
                    case {"success": True, "id": id} if id == len(kinds):
                        if not inbox:
                            return identity
                        inbox.connected(identity)
                    case {"event": payload} if inbox:
                        if (event := payloads.read(payload, _Event)) and (message := self._read(event)):
                            await inbox.receive(message)

    def _read(self, event: _Event) -> Incoming | None:
        """No chat is private: every user sees the sidebar, and a `notify` action may lead anywhere."""
        asked = event.event_type == EVENT
        text = str(event.data.text).strip() if asked else self._change(event.data)
        user = (asked and event.context.user_id) or AUTOMATION
        id = hashlib.sha256(f"{event.context.id} {event.time_fired} {text}".encode()).hexdigest()[:32]
        chat = event.data.notify.removeprefix("notify.")
        return (
            Incoming(id, chat, user, text, direct=False, mentioned=True, from_bot=user == AUTOMATION) if text else None
        )

    def _change(self, data: _Data) -> str:
        old, new = data.old_state, data.new_state
        if not (old and new and any(fnmatchcase(data.entity_id, pattern) for pattern in self._watched)):
            return ""
        if old.state == new.state or old.state in _NO_READING or new.state in _NO_READING:
            return ""
        name, unit = (new.attributes.get(key) or "" for key in ("friendly_name", "unit_of_measurement"))
        return f"{data.entity_id} ({name}) changed from {old.state} to {new.state} {unit}".rstrip()

    async def send(self, post: Post) -> str:
        if not re.fullmatch(self.spec.manifest.chat_pattern, chat := post.to.chat):
            raise ChannelError("rejected", f"{chat!r} is not the name of a notify action.")
        if chat == SIDEBAR:
            action, data = f"{SIDEBAR}/create", {"message": post.text, "notification_id": f"famulus_{post.key}"}
        else:  # the phone app takes some single words, such as command_dnd, as orders
            ending = "\u200b" if post.plain.strip().isidentifier() else ""
            action, data = f"notify/{chat}", {"message": post.plain + ending}
        await self._api.call("POST", f"/api/services/{action}", json=data | {"title": "Famulus"})
        return ""

    async def aclose(self) -> None:
        await self._api.aclose()
