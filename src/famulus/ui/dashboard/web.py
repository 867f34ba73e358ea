"""Requests and routes. This is the one place where a request becomes a `Principal`, and is let in or not."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from msgspec import Struct
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

from famulus.core.config import Config
from famulus.core.errors import BadInput, NotFound, Refused
from famulus.core.people import Principal
from famulus.core.sessions import SessionInfo
from famulus.engine import operation
from famulus.engine.engine import Engine
from famulus.gateway.http.server import json_response, read_body
from famulus.journal.database import to_json
from famulus.support.text import one_line, unix_lines
from famulus.ui.dashboard import advice, rendering, waiting
from famulus.ui.dashboard.errands import Errand
from famulus.ui.dashboard.language import Language, language_for
from famulus.ui.dashboard.names import known_names
from famulus.ui.dashboard.site import Site

# What scripts get from `/api/`: a chosen part of each page's data. Fields may be added here, but never taken away.


Shape = Callable[[Any], Any]


def _fields(names: str, **inner: Shape) -> Shape:
    """Picks from an object or a dict, or from each in a list. `inner` names the fields that have fields."""

    def pick(value: Any) -> Any:
        if value is None:
            return None
        if isinstance(value, list | tuple):
            return [pick(each) for each in value]
        found = {name: value[name] if isinstance(value, dict) else getattr(value, name) for name in wanted}
        return found | {name: shape(found[name]) for name, shape in inner.items()}

    wanted = (*names.split(), *inner)
    return pick


def _totals(totals: dict[Any, Any]) -> dict[Any, Any]:
    return {key: _TOTAL(total) for key, total in totals.items()}


_SESSION = _fields("id title source created_at updated_at")
_QUESTION = _fields("id kind text choices", risk=_fields("subject"))
_TOTAL = _fields("requests cost unpriced_tokens", usage=_fields("input output cache_read cache_write"))
_LIMIT = _fields("setting limit spent")
_WAITING = _fields("id name reason at diff")
_SKILL = _fields("name description source state pinned uses last_used_at")
_JOB = _fields("id name state schedule timezone person prompt deliver next_run_at last_run_at last_status")

SHAPES: dict[str, Shape] = {
    "overview": _fields(
        "paused",
        gateway=_fields("state since", parts=_fields("name state detail")),
        sandbox=_fields("name state gaps"),
        questions=_fields("session person", question=_QUESTION),
        jobs=_fields("id name at"),
        failures=_fields("at title text link"),
        limits=_LIMIT,
    ),
    "sessions": _fields("more", sessions=_SESSION, hits=_fields("at role text", session=_SESSION)),
    "sessions/{id}": _fields(
        "earlier",
        session=_SESSION,
        status=_fields("busy"),
        blocks=_fields("kind text tool summary diff state", files=_fields("name media_type place"), question=_QUESTION),
    ),
    "effects": _fields(
        "before",
        rows=_fields(
            "at",
            effect=_fields("session tool action outside_sandbox asked_by decided_by outcome"),
            point=_fields("store number undone later changes more"),
        ),
    ),
    "memory": _fields(
        "more",
        files=_fields("target size limit", notes=_fields("text source at")),
        changes=_fields("id at target source state diff"),
        waiting=_WAITING,
    ),
    "skills": _fields("archived", skills=_SKILL, waiting=_WAITING),
    "skills/{name}": _fields("text digest files", skill=_SKILL, revisions=_fields("revision at by note worked failed")),
    "jobs": _fields("", jobs=_JOB),
    "jobs/{id}": _fields(
        "", job=_JOB, runs=_fields("id cause status started_at ended_at output error delivery delivery_error")
    ),
    "usage": _fields("days", total=_TOTAL, by_day=_totals, by_model=_totals, by_job=_totals, limits=_LIMIT),
    "pairing": _fields(
        "",
        pending=_fields("platform user_id user_name at"),
        approved=_fields("platform user_id user_name at owner"),
    ),
    "settings": _fields("secrets", rows=_fields("key value changed secret")),
    "logs": _fields("files file", records=_fields("at level source text")),
}


KEY_HEADER = "X-Famulus-Key"
MAX_BODY = 25 * 2**20
MAX_FILES = 10
PULSE_SECONDS = 1.5
"""How often an open page is checked, and sent a sign of life."""
ANYONE = operation.ANYONE
_ENTRANCE = '<!doctype html><script src="{assets}/enter.js"></script>'
"""It stands in for every page, and fetches the real one with the key."""

Data = dict[str, Any]
H = TypeVar("H", bound=Callable[["Call"], Awaitable[Any]])


class Done(Struct, frozen=True, omit_defaults=True):
    """What the browser does after a change. Any page but a conversation is also drawn again."""

    message: str = ""
    go: str = ""
    html: str = ""
    """To add to the conversation, or for the form's `output`."""
    data: Any = None
    """An operation's, for scripts."""
    question: str = ""
    """Nothing was done yet. If the person agrees, the request is sent again with `agreed_to`."""
    version: str = ""
    """That of the question, for `agreed_to`."""
    unfinished: bool = False
    """The form keeps what was typed in it."""
    files_left: bool = False
    """The attachments were not used, so they stay in the message box."""


class Changed(Refused):
    """The object of an action is no longer what the person saw."""


class Caller:
    """A request from anyone at all."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.site: Site = request.app.state.site
        self.engine: Engine = self.site.engine
        self.origin: str = request.scope["origin"]
        self.ticket = ""
        """For the address of a picture, a download or a stream, where a browser cannot send the key."""

    @cached_property
    def language(self) -> Language:
        return language_for(self.engine.config, self.request)

    @property
    def cookie_name(self) -> str:
        """With the port, so that the dashboards of two profiles do not sign each other out."""
        return "__Host-famulus" if self.origin.startswith("https:") else f"famulus-{self.request.url.port or 80}"

    @property
    def cookie(self) -> str:
        return self.request.cookies.get(self.cookie_name, "")

    async def identify(self) -> Principal | None:
        """Other ports of this host are sent the cookie too, so it takes the key as well."""
        if not (visit := await self.site.logins.find(self.cookie)):
            return None
        if not visit.has_key(self.request.headers.get(KEY_HEADER, "")):
            if self.request.method == "POST":
                raise Refused(self.language("This browser may look, but not change anything. Sign in again."))
            if not (visit.is_script or visit.has_ticket(self.request.query_params.get("ticket", ""))):
                return None
        self.ticket = visit.ticket
        return await self.site.logins.principal(visit)

    async def has_yet_to_show_key(self) -> bool:
        """A browser that goes to a page cannot add a header."""
        if KEY_HEADER in self.request.headers or self.request.url.path.startswith("/api/"):
            return False
        visit = await self.site.logins.find(self.cookie)
        return visit is not None and not visit.is_script

    def render(self, template: str, **data: Any) -> str:
        return rendering.render(template, self.language, call=self, **data)


class Call(Caller):
    """A request from someone who is signed in."""

    def __init__(self, request: Request, principal: Principal, form: FormData) -> None:
        super().__init__(request)
        self.principal, self.form = principal, form
        self.waiting = waiting.Waiting()
        self.memo: Data = {}
        """What a page's handler keeps from one drawing to the next."""
        self._names: dict[str, str] = {}

    async def look_around(self) -> None:
        """Reads what every page needs."""
        self.waiting, self._names = await waiting.gather(self.caller), await known_names(self.engine)

    def name(self, id: str) -> str:
        """Of a person, an account, a chat, a platform or another source of conversations."""
        platform, _, rest = id.partition(":")
        if id in self._names:
            return self._names[id]
        if rest and platform in self._names:
            return f"{rest} ({self._names[platform]})"
        return self.language("you" if id == self.principal.id else id)

    @property
    def config(self) -> Config:
        """With the caller's own folders."""
        return self.engine.config.for_person(self.principal.id)

    @property
    def caller(self) -> operation.Caller:
        """For running operations."""
        return operation.Caller(self.engine, self.principal, way="dashboard")

    def may(self, need: str) -> bool:
        return self.caller.has(need)

    def link_for(self, message: str) -> advice.Link | None:
        return advice.link_for(message, self.caller, self.language)

    def text(self, name: str) -> str:
        """From the path, the form or the query."""
        value = self.request.path_params.get(name) or self.form.get(name) or self.request.query_params.get(name)
        return unix_lines(value).replace("\0", "") if isinstance(value, str) else ""

    def number(self, name: str, default: int = 0) -> int:
        if (text := self.text(name)) and not (text.isdecimal() and len(text) < 16):
            raise BadInput(f"{name} must be a whole number, not '{one_line(text, 30)}'.")
        return int(text) if text else default

    def must_be_as_seen(self, *shown: object) -> None:
        """A page sends the `version_of` what it showed as `seen`. A script may leave that out."""
        if (seen := self.text("seen")) and seen != rendering.version_of(*shown):
            raise Changed(
                self.language("Nothing was done, as that has changed in the meantime. Look again, then repeat it.")
            )

    async def run_errand(self, name: str, work: Callable[[Errand], Awaitable[str]]) -> Done:
        """Waits until it has ended or has something to show. Only one of a name runs at a time."""
        if (errand := self.site.errands.get(name)) and not errand.task.done():
            raise Refused(self.language("That step is still under way. Wait for it, or cancel it."))
        errand = self.site.errands[name] = Errand(self.engine, work)
        await errand.first_news()
        if errand.error:
            raise BadInput(errand.error)
        return Done(unfinished=not errand.task.done())

    async def conversation(self, id: str) -> SessionInfo:
        """Someone else's looks like one that does not exist."""
        try:
            if (info := await self.engine.journal.sessions.get(id)).person == self.principal.id:
                return info
        except NotFound:
            pass
        raise NotFound(self.language("There is no such conversation."))

    async def is_welcome(self) -> bool:
        """Whether a stream may go on."""
        return not self.site.closing and await self.identify() == self.principal


@dataclass
class Routes:
    """Each is for the owner alone, unless `need` says otherwise. Its handler must then keep to `call.principal`."""

    need: str = "owner"
    all: list[Route] = field(default_factory=list)

    def page(self, path: str, template: str, api: str) -> Callable[[H], H]:
        """The handler gives data, which is served as a page, as a stream of that page's changes, and in part as JSON.

        With `go` in the data, the page is a redirect. With `settled`, it cannot become untrue, and is drawn only once.
        """

        def add(handler: H) -> H:
            async def gather(call: Call) -> Data:
                await call.look_around()
                data: Data = await handler(call)
                return data

            async def as_page(call: Call) -> Response:
                if call.request.headers.get("accept") == "text/event-stream":
                    return event_stream(_changes(call, template, gather))
                if (data := await gather(call)).get("go"):
                    return RedirectResponse(data["go"], 303)
                return HTMLResponse(call.render(template, **data))

            async def as_json(call: Call) -> Response:
                return json_response(SHAPES[api](await gather(call)))

            self.get(path)(as_page)
            if api:
                self.get(f"/api/{api}")(as_json)
            return handler

        return add

    def action(self, api: str) -> Callable[[H], H]:
        """The handler gives a `Done`."""

        def add(handler: H) -> H:
            async def answer(call: Call) -> Response:
                if key := call.request.headers.get("idempotency-key"):
                    return json_response(await call.site.once(f"{call.principal.id} {key}", lambda: handler(call)))
                return json_response(await handler(call))

            self._add("POST", f"/api/{api}", answer)
            return handler

        return add

    def get(self, path: str) -> Callable[[H], H]:
        """The handler gives a `Response`."""
        return lambda handler: self._add("GET", path, handler)

    def _add(self, method: str, path: str, handler: H) -> H:
        async def endpoint(request: Request) -> Any:
            if not (principal := await (caller := Caller(request)).identify()):
                if await caller.has_yet_to_show_key():
                    return HTMLResponse(_ENTRANCE.format(assets=rendering.assets()))
                raise HTTPException(401, "Sign in first. `famulus dashboard` prints a link.")
            call = request.state.call = Call(request, principal, FormData())
            call.ticket = caller.ticket
            if not call.may(self.need):
                raise Refused(call.language("Your role does not allow this."))
            if method == "GET":
                return await handler(call)
            async with (await _buffered(request)).form(max_files=MAX_FILES, max_part_size=MAX_BODY) as call.form:
                return await handler(call)

        self.all.append(Route(path, endpoint, methods=[method]))
        return handler


async def _changes(call: Call, template: str, gather: Callable[[Call], Awaitable[Data]]) -> AsyncIterator[Data]:
    """The page is simply drawn again, so that it follows the journal, the files, the gateway and the clock alike."""
    sent = ""
    data: Data = {}
    with call.engine.journal.watch(call.site.logins.topic) as sign_ins:
        while await call.is_welcome():
            await call.site.follow_config()
            if data.get("settled"):
                await call.look_around()
                page = sent
            else:
                try:
                    data = await gather(call)
                except (NotFound, Refused):
                    break
                page = call.render(template, **data)
            yield {"waiting": len(call.waiting)} | ({"page": page} if page != sent else {})
            sent = page
            await sign_ins.wait(PULSE_SECONDS)
    if not call.site.closing:
        yield {"reload": True}


def event_stream(events: AsyncIterator[Data]) -> Response:
    async def lines() -> AsyncIterator[str]:
        async for event in events:
            yield f"data: {to_json(event)}\n\n"

    return StreamingResponse(lines(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


async def _buffered(request: Request) -> Request:
    body = await read_body(request, MAX_BODY)

    async def receive() -> Data:
        return {"type": "http.request", "body": body}

    return Request(request.scope, receive)
