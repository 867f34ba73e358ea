"""A model that gets an answer if one can be had: repairs, other keys, retries, then fallbacks."""

import asyncio
import random
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from msgspec.structs import replace

from famulus.core.errors import FamulusError, ModelError
from famulus.core.messages import ToolResult
from famulus.core.model import RETRACTION, Completed, Delta, Preparing, Request, Retrying, Wasted
from famulus.core.settings.agent import AgentSettings
from famulus.models import wire
from famulus.models.connections import Connections
from famulus.models.facts import Facts
from famulus.models.faults import OverAllowance, Rejection
from famulus.models.history import prepare, without_images
from famulus.models.provider import Route
from famulus.models.repairs import Lessons, learn
from famulus.models.wire.schemas import plain_schema

FIRST_DELAY = 0.5
LONGEST_WAIT = 120
"""A provider that asks for a longer wait than this many seconds counts as unavailable."""
STALL_SECONDS = 300
"""For a hosted model. One on the user's own hardware may read a prompt for much longer."""
_MOST_REPAIRS = 6


class ResilientModel:
    def __init__(
        self, routes: Sequence[Route], connections: Connections, facts: Facts, settings: AgentSettings
    ) -> None:
        self._routes = routes
        self._connections = connections
        self._facts = facts
        self._retries, self._timeout = settings.api_max_retries, settings.gateway_timeout

    @property
    def id(self) -> str:
        return self._routes[0].id

    async def stream(self, request: Request) -> AsyncGenerator[Delta]:
        failures: list[ModelError] = []
        # A route that has just failed goes last, so that each step of a turn does not wait for it again.
        routes = sorted(self._routes, key=self._connections.is_down)
        for route in routes:
            if failures:
                yield Retrying(f"{failures[-1]} Falling back to {route.id}.")
            try:
                async with aclosing(self._persist(route, request)) as deltas:
                    async for delta in deltas:
                        yield delta
                return
            except FamulusError as failure:
                error = failure if isinstance(failure, ModelError) else ModelError("request", str(failure))
                if error.fault in ("overflow", "truncated"):  # the caller can mend these
                    raise
                if error.fault != "request":
                    self._connections.mark_down(route, error)
                failures.append(error)
        own = failures[routes.index(self._routes[0])]
        if isinstance(own, OverAllowance) and _could_be_shortened(request, own):
            self._facts.remember_allowance(self._routes[0], own.allowed)
            raise ModelError("overflow", str(own), window=own.allowed)
        first, *others = failures
        if not others:
            raise first
        message = "\nA fallback failed too: ".join(map(str, failures))
        waits = [failure.retry_after or 0 for failure in failures if failure.passing]
        combined = ModelError(first.fault, message, retry_after=min(waits, default=0) or None)
        combined.passing = bool(waits)
        raise combined

    async def _persist(self, route: Route, request: Request) -> AsyncGenerator[Delta]:
        lessons = known = self._facts.lessons(route)
        retries = repairs = switches = 0
        while True:
            key, retracted = self._connections.best_key(route), False
            try:
                async with aclosing(self._attempt(route, key, lessons, request)) as deltas:
                    async for delta in deltas:
                        if not isinstance(delta, Completed):
                            retracted |= delta is RETRACTION
                            yield delta
                            continue
                        if _is_missing(delta, request):
                            yield Wasted(route.id, delta.usage, delta.cost)
                            problem = f"{route.id} sent an empty reply. Try again, or another model."
                            raise ModelError("outage", problem).lasting()
                        lasting = _noting_start(known if lessons.passing else lessons, delta, retracted)
                        if lasting != known:
                            self._facts.remember_lessons(route, lasting)
                        yield delta
                return
            except ModelError as error:
                if repairs < _MOST_REPAIRS and (learnt := self._learn(route, lessons, error, request)):
                    lessons, repairs = learnt, repairs + 1
                    yield Retrying(f"Adjusting the request for {route.id}.")
                elif self._connections.bench(route, key, error) and switches < len(route.keys):
                    switches += 1
                    yield Retrying(f"{error} Trying another key.")
                elif (delay := self._delay(error, retries)) is not None:
                    retries += 1
                    yield Retrying(str(error), delay)
                    await asyncio.sleep(delay)
                else:
                    if error.window:
                        self._facts.remember_window(route, error.window)
                    raise

    async def _attempt(self, route: Route, key: str, lessons: Lessons, request: Request) -> AsyncGenerator[Delta]:
        server = self._connections.embedded(route) if route.is_embedded else None
        if server and not server.is_ready:
            yield Preparing()
        stream = server.stream if server else wire.load(route.protocol)
        endpoint = await self._connections.endpoint(route, key)
        endpoint = replace(endpoint, conversation=request.cache_key or endpoint.conversation)
        quirks = endpoint.quirks | lessons.quirks
        is_local = route.provider.local or (route.is_nearby and self._facts.is_known_server(route))
        patience = self._timeout if is_local else min(self._timeout, STALL_SECONDS)
        endpoint = replace(endpoint, quirks=quirks, max_output=lessons.max_output, patience=patience)
        messages = prepare(request.messages, route, short_ids="short_call_ids" in quirks, spoilt=lessons.spoilt)
        if lessons.refused_images:
            messages = [without_images(message, lessons.refused_images) for message in messages]
        request = replace(request, messages=messages, reasoning_effort=lessons.effort(request))
        if "plain_schemas" in quirks:
            tools = [replace(tool, parameters=plain_schema(tool.parameters)) for tool in request.tools]
            request = replace(request, tools=tools)
        try:
            async with aclosing(stream(endpoint, request)) as deltas:
                while True:
                    async with asyncio.timeout(None if server else self._timeout):
                        if (delta := await anext(deltas, None)) is None:
                            return
                    yield delta
        except TimeoutError:
            problem = f"{route.id} sent nothing new for {self._timeout:g} seconds (agent.gateway_timeout)."
            raise ModelError("outage", problem) from None
        except (AttributeError, LookupError, TypeError, ValueError) as error:  # JSON of another shape than promised
            problem = f"{route.id} sent a reply that cannot be read ({error!r})."
            raise ModelError("outage", f"{problem} Try again, or check api_mode and base_url.").lasting() from error

    def _learn(self, route: Route, lessons: Lessons, error: ModelError, request: Request) -> Lessons | None:
        if not isinstance(error, Rejection):
            return None
        usual = wire.USUAL_OUTPUT if route.protocol in ("anthropic_messages", "bedrock_converse") else None
        sent = min(filter(None, (request.max_tokens or usual, lessons.max_output)), default=None)
        return learn(lessons, error, request, sent)

    def _delay(self, error: ModelError, retries: int) -> float | None:
        if error.fault not in ("rate", "outage") or isinstance(error, OverAllowance) or retries >= self._retries:
            return None
        if error.retry_after is not None:
            return error.retry_after if error.retry_after <= LONGEST_WAIT else None
        return min(FIRST_DELAY * 3.0**retries, 30) * random.uniform(0.75, 1.25)


def _noting_start(lessons: Lessons, reply: Completed, retracted: bool) -> Lessons:
    """Once reasoning has been shown by mistake, replies are taken to start with it, until one has none."""
    if retracted:
        return replace(lessons, quirks=lessons.quirks | {"starts_in_reasoning"})
    return lessons if reply.message.reasoning else replace(lessons, quirks=lessons.quirks - {"starts_in_reasoning"})


def _could_be_shortened(request: Request, error: OverAllowance) -> bool:
    """Whether it would fit, with room for a summary, if only its last message were left."""
    share = len(repr(replace(request, messages=request.messages[-1:]))) / len(repr(request))
    output = request.max_tokens or 0  # some plans count that too, and it shrinks with the window
    prompt = error.requested - output if output < error.requested else error.requested
    return 0 < prompt * share < error.allowed * 0.8


def _is_missing(reply: Completed, request: Request) -> bool:
    """After tool results, a model that thinks it has finished may say nothing, and would do so again."""
    after_results = bool(request.messages) and isinstance(request.messages[-1], ToolResult)
    return not (reply.message.text.strip() or reply.message.calls or reply.cut_short or after_results)
