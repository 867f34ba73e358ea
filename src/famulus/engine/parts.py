"""What features and plugins have added, as the engine looks it up. They add it through a `Registry`."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal, NamedTuple, Self, TypeVar, get_args

T = TypeVar("T")

Order = Literal["first", "usual", "last"]
GUARD_SECONDS = 300


class _Terms(NamedTuple):
    rank: int
    timeout: float | None


class Parts:
    def __init__(self) -> None:
        self._parts: dict[type, dict[str, Any]] = defaultdict(dict)
        self._later: dict[type, list[Callable[[], None]]] = defaultdict(list)
        self.handlers: dict[type, list[Callable[[Any], Awaitable[None]]]] = defaultdict(list)
        self._terms: dict[tuple[type, object], _Terms] = {}
        self.problems: list[str] = []
        """What could not be loaded, in words for the user."""

    def add(self, *parts: object) -> None:
        """Add a `Tool`, `SlashCommand`, `Section`, `Provider`... by its `id` or `name`, replacing any namesake."""
        for part in parts:
            if waiting := self._later.get(type(part)):  # it takes its turn, without making them load
                waiting.append(partial(self.add, part))
            else:
                self._parts[type(part)][getattr(part, "id", None) or part.name] = part  # type: ignore[attr-defined]

    def add_later(self, kind: type, register: Callable[[Self], None]) -> None:
        """Call `register` only when parts of this kind are first needed, so that most starts never import them."""
        self._later[kind].append(partial(register, self))

    def all(self, kind: type[T]) -> dict[str, T]:
        for register in self._later.pop(kind, ()):
            register()
        return self._parts[kind]

    def on(
        self,
        hook: type[T],
        handler: Callable[[T], Awaitable[None]],
        *,
        order: Order = "usual",
        timeout: float | None = GUARD_SECONDS,
    ) -> None:
        """`hook` is a class from `engine.hooks`. Handlers of the same `order` must not depend on each other.

        A handler that fails is reported and stops nothing, except for one of `BeforeTool`: that is a guard, and the
        call is blocked if it fails or takes over `timeout` seconds.
        """
        self._terms[hook, handler] = _Terms(get_args(Order).index(order), timeout)
        self._insert(hook, handler)

    def timeout_of(self, hook: type, handler: object) -> float | None:
        terms = self._terms.get((hook, handler))
        return terms.timeout if terms else GUARD_SECONDS

    @contextmanager
    def during(self, hook: type[T], handler: Callable[[T], Awaitable[None]]) -> Iterator[None]:
        """`on`, for the length of a `with`."""
        self.on(hook, handler)
        try:
            yield
        finally:
            # A new list, because the hook may be being emitted.
            self.handlers[hook] = [other for other in self.handlers[hook] if other is not handler]
            self._terms.pop((hook, handler), None)

    def merge(self, other: "Parts") -> None:
        for kind in {*other._parts, *other._later}:
            self._later[kind].append(partial(self._take, other, kind))
        self._terms |= other._terms
        for hook, handlers in other.handlers.items():
            for handler in handlers:
                self._insert(hook, handler)

    def describe(self) -> list[str]:
        parts = [f"{kind.__name__} {name}" for kind in {**self._parts, **self._later} for name in self.all(kind)]
        return parts + [f"on {hook.__name__}" for hook, handlers in self.handlers.items() if handlers]

    def _take(self, other: "Parts", kind: type) -> None:
        self._parts[kind].update(other.all(kind))

    def _insert(self, hook: type, handler: Callable[[Any], Awaitable[None]]) -> None:
        self.handlers[hook] = sorted([*self.handlers[hook], handler], key=lambda each: self._terms[hook, each].rank)
