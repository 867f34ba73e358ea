"""Calling a service's HTTP API, with failures sorted by what may be done about them."""

import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import httpx2
import msgspec

from famulus.core.channel import ChannelError, Fault
from famulus.support.http import client_for
from famulus.support.text import one_line

Json = dict[str, Any]

_NEVER_LEFT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
_MALFORMED = (httpx2.InvalidURL, httpx2.UnsupportedProtocol, httpx2.LocalProtocolError, UnicodeEncodeError)
_BY_STATUS: dict[int, Fault] = {401: "auth", 408: "outage", 429: "rate", 503: "outage"}


def fault_of(status: int) -> Fault:
    """After most errors of a server, nobody knows whether it acted first."""
    return _BY_STATUS.get(status) or ("rejected" if status < 500 else "unsure")


class Rule(NamedTuple):
    fault: Fault
    advice: str = ""
    retry_after: float | None = None
    stale_token: bool = False


STALE_TOKEN = Rule("auth", stale_token=True)


@dataclass(frozen=True)
class Faults:
    """How a service reports a failure, and what each one means. The tables are tried in the order below."""

    code: tuple[str, ...] = ()
    """Where an answer may hold the service's own code, as `error.code`. Any but 0 is a failure, whatever the status."""
    reason: tuple[str, ...] = ("message",)
    wait: str = ""
    """Where an answer says how long to wait, in units of `wait_unit` seconds."""
    wait_unit: float = 1
    by_words: Mapping[str, Rule | Fault] = field(default_factory=dict)
    """Patterns that are looked for in the code and the reason."""
    by_code: Mapping[Any, Rule | Fault] = field(default_factory=dict)
    by_status: Mapping[int, Rule | Fault] = field(default_factory=dict)
    wrong_address: str = ""
    """For a service that the user hosts: the advice when some other program answers."""

    def rule(self, status: int, code: int | str, reason: str) -> Rule:
        worded = (rule for words, rule in self.by_words.items() if re.search(words, f"{code} {reason}"))
        found = next(worded, None) or self.by_code.get(code) or self.by_status.get(status) or fault_of(status)
        return found if isinstance(found, Rule) else Rule(found)


class ApiError(ChannelError):
    """`status` is 0 if no answer came."""

    def __init__(self, rule: Rule, message: str, status: int = 0, code: int | str = 0, answer: Any = None) -> None:
        super().__init__(rule.fault, f"{message} {rule.advice}".strip(), retry_after=rule.retry_after)
        self.stale_token, self.status, self.code, self.answer = rule.stale_token, status, code, answer


class JsonApi:
    """A target is a path below `root`, which gets `headers`, or a whole URL, which does not: they hold credentials.

    `options` go to httpx. Every failure is an `ApiError`, and names no URL, because one may hold a token.
    """

    def __init__(
        self,
        name: str,
        root: str,
        env: Mapping[str, str],
        faults: Faults,
        headers: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        self.name, self.root, self.headers, self._faults = name, root, dict(headers or {}), faults
        self.client = client_for(root, env, **options)

    async def call(self, method: str, target: str, **options: Any) -> Any:
        """The answer's JSON. An empty answer is `{}`."""
        response = await self.request(method, target, **options)
        answer = _decoded(response)
        if answer is None or not response.is_success or _field(answer, self._faults.code):
            raise self.failure(response)
        return answer

    async def request(self, method: str, target: str, **options: Any) -> httpx2.Response:
        """The response, whatever its status."""
        with self._transport_errors():
            return await self.client.request(method, **self._addressed(target, options))

    async def download(self, target: str, **options: Any) -> AsyncIterator[bytes]:
        async with self.stream(target, **options) as response:
            async for chunk in response.aiter_bytes():
                yield chunk

    @asynccontextmanager
    async def stream(self, target: str, **options: Any) -> AsyncIterator[httpx2.Response]:
        """A successful GET, with its body still to be read."""
        with self._transport_errors():
            async with self.client.stream("GET", **self._addressed(target, options)) as response:
                if not response.is_success:
                    status = response.status_code
                    message = f"{self.name} answered {status}: {response.reason_phrase or 'no reason given'}"
                    raise ApiError(Rule(fault_of(status), retry_after=_retry_after(response)), message, status)
                yield response

    def failure(self, response: httpx2.Response) -> ApiError:
        faults, status, answer = self._faults, response.status_code, _decoded(response)
        code = _field(answer, faults.code) or 0
        reason = one_line(str(_field(answer, faults.reason) or response.text), 300)
        if answer is None and faults.wrong_address and (status < 400 or status in (404, 405)):
            rule = Rule("outage", faults.wrong_address)
        elif response.is_success and not code:  # it may have acted, and its answer was garbled on the way
            rule = Rule("unsure")
        else:
            rule = faults.rule(status, code, reason)
        asked = _field(answer, (faults.wait,))
        wait = asked * faults.wait_unit if isinstance(asked, int | float) else _retry_after(response)
        rule = rule._replace(retry_after=wait or rule.retry_after)
        return ApiError(rule, f"{self.name} answered {code or status}: {reason}", status, code, answer)

    async def aclose(self) -> None:
        await self.client.aclose()

    def _addressed(self, target: str, options: Json) -> Json:
        if target and not target.startswith("/"):
            return {"url": target, **options}
        return options | {"url": self.root + target, "headers": self.headers | options.get("headers", {})}

    @contextmanager
    def _transport_errors(self) -> Iterator[None]:
        try:
            yield
        except _MALFORMED:
            message = f"The address or key that is set for {self.name} is malformed."
            raise ApiError(Rule("auth", "Check both."), message) from None
        except httpx2.HTTPError as error:
            rule = Rule("outage" if isinstance(error, _NEVER_LEFT) else "unsure")
            server = httpx2.URL(self.root).netloc.decode()
            message = f"No answer from {self.name} at {server}: {str(error) or type(error).__name__}."
            raise ApiError(rule, message) from None


def _decoded(response: httpx2.Response) -> Any:
    """None for what is not JSON, such as a proxy's error page."""
    with suppress(msgspec.DecodeError, UnicodeError):
        return msgspec.json.decode(response.content or b"{}")
    return None


def _field(answer: Any, paths: tuple[str, ...]) -> Any:
    """The first word or number at one of these dotted paths."""
    for path in paths:
        value = answer
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if value and isinstance(value, str | int | float):
            return value
    return None


def _retry_after(response: httpx2.Response) -> float | None:
    with suppress(ValueError):
        return float(response.headers.get("Retry-After", ""))
    return None
