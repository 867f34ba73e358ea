"""The OpenAI-compatible server. A key says who speaks, with nobody there to approve."""

import asyncio
import hmac
import time
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from famulus.core.entries import Input
from famulus.core.errors import NotFound
from famulus.core.people import OWNER, Principal
from famulus.engine.engine import Engine
from famulus.gateway.http.completions import Completion
from famulus.gateway.http.conversations import Conversations
from famulus.gateway.http.endpoints import Endpoint
from famulus.gateway.http.exchange import MODEL, Exchange, TurnResponse
from famulus.gateway.http.messages import attachments
from famulus.gateway.http.responses import Responding, stored
from famulus.gateway.http.server import RateLimit, application, json_response, read_body, refuse_while_paused
from famulus.safety.people import People

BODY_LIMIT = 10 * 2**20
TURNS_AT_ONCE = 32
_WRONG_KEYS_PER_MINUTE = 30


class Api:
    def __init__(self, engine: Engine, endpoint: Endpoint) -> None:
        self._engine, self._key = engine, endpoint.key.encode()
        self._requests = RateLimit(endpoint.per_minute)
        self._wrong_keys = RateLimit(_WRONG_KEYS_PER_MINUTE)
        self._model = {"id": MODEL, "object": "model", "created": int(time.time()), "owned_by": "famulus"}
        self._choosing = asyncio.Lock()
        self._running: set[int] = set()

    async def models(self, request: Request) -> Response:
        await self._admit(request)
        if (id := request.path_params.get("id")) not in (None, MODEL):
            raise NotFound(f"The only model is '{MODEL}'.")
        return json_response(self._model if id else {"object": "list", "data": [self._model]})

    async def completion(self, request: Request) -> Response:
        return await self._turn(request, Completion)

    async def response(self, request: Request) -> Response:
        return await self._turn(request, Responding)

    async def stored_response(self, request: Request) -> Response:
        conversations = Conversations(self._engine, await self._admit(request))
        return json_response(await stored(conversations, request.path_params["id"]))

    async def _turn(self, request: Request, protocol: type[Completion | Responding]) -> Response:
        conversations = Conversations(self._engine, who := await self._admit(request))
        call = protocol(conversations, await read_body(request, BODY_LIMIT))
        await refuse_while_paused(self._engine)
        input = Input(call.asked.text, await attachments(conversations.config.own, call.asked), who, queued=True)
        async with self._choosing:
            if len(self._running) >= TURNS_AT_ONCE:
                raise HTTPException(429, f"{TURNS_AT_ONCE} turns are running already.", {"Retry-After": "5"})
            session, began = await call.session(), time.time()
            before = await self._engine.journal.sessions.head(session.id)
            input_id = await conversations.submit(session, call.instructions, input)
            exchange = Exchange(session, input_id, session.events(before), began)
            self._running.add(input_id)
        answer = partial(call.events if call.request.stream else call.whole, exchange)
        return TurnResponse(exchange, answer, partial(self._running.discard, input_id))

    async def _admit(self, request: Request) -> Principal:
        """Wrong keys have an allowance of their own, as each person has, so that nobody can use up another's."""
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        is_owners = hmac.compare_digest(key.strip().encode("latin-1"), self._key)
        who = OWNER if is_owners else await People(self._engine.journal).by_key(key.strip())
        if scheme.lower() != "bearer" or not who:
            self._wrong_keys.spend()
            raise HTTPException(
                401, "Send API_SERVER_KEY, or your own key, as a bearer token.", {"WWW-Authenticate": "Bearer"}
            )
        self._requests.spend(who.id)
        return who


def make_app(engine: Engine, endpoint: Endpoint) -> Starlette:
    api = Api(engine, endpoint)
    return application(
        [
            Route("/v1/models", api.models),
            Route("/v1/models/{id}", api.models),
            Route("/v1/chat/completions", api.completion, methods=["POST"]),
            Route("/v1/responses", api.response, methods=["POST"]),
            Route("/v1/responses/{id}", api.stored_response),
        ]
    )
