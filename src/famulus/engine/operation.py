"""An operation is a typed async function that people run: as a command, as a slash command, or from the dashboard.

Its permission and its guards are in it, so they hold by every way in. The front ends only parse and draw.
"""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import cached_property
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Concatenate,
    Generic,
    Literal,
    ParamSpec,
    Self,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import msgspec
from msgspec import Struct

from famulus.core.config import Config
from famulus.core.entries import Action, Input
from famulus.core.errors import BadInput, Refused
from famulus.core.people import FORGEABLE, OWNER, Address, Principal
from famulus.engine.engine import Engine, Session
from famulus.engine.toolsets import is_among
from famulus.support.text import did_you_mean, one_line

Effect = Literal["read", "change", "widen"]
"""`widen` gives the agent or a person access that they lacked, or lets through what was held back for a person."""

ANYONE = ""
PROSE = object()
"""In `Annotated`: in a slash command this argument is the rest of the line, even where that looks like an option."""
WIDENS = object()
"""In `Annotated`: a call that gives this parameter widens access, and only the owner may make it."""


class WrongUsage(BadInput):
    """The arguments do not fit the operation. The command exits with 2."""


class Caller(Struct, frozen=True):
    """Who runs an operation, and from where."""

    engine: Engine
    principal: Principal = OWNER
    session: Session | None = None
    """The conversation that it was asked for in."""
    chat: Address | None = None
    shared: bool = False
    """Other people will read the result."""
    way: Literal["shell", "slash", "dashboard", "tool"] = "shell"

    @classmethod
    def in_conversation(cls, session: Session, input: Input, way: Literal["slash", "tool"]) -> Self:
        return cls(session.engine, input.principal, session, input.reply_to, session.info.shared, way)

    @property
    def config(self) -> Config:
        """With the caller's own folders, or in a group with the group's."""
        if self.session and self.shared:
            return self.session.config
        return self.engine.config.for_person(self.principal.id)

    def command(self, words: str) -> str:
        """As this caller would type it."""
        return f"/{words}" if self.session else f"famulus {words}"

    def has(self, need: str) -> bool:
        """`need` is `owner`, a toolset that their role must have, or `ANYONE`."""
        if need == ANYONE or self.principal.has_owner_rights:
            return True
        return need != "owner" and is_among(self.engine.config.settings.roles.of(self.principal.role).toolsets, need)


class Result(Struct, frozen=True):
    """What an operation has to show. One with only words to say may return a string."""

    text: str = ""
    """It must read well both as Markdown and as it is."""
    data: Any = None
    """For `--json` and for pages."""
    columns: Sequence[str] = ()
    """A terminal shows these fields of the rows as a table, and the words only if there are no rows."""
    rows: Sequence[Any] | None = None
    """The table's, where they are not `data`."""
    quoted: str = ""
    """Shown before `text`, exactly, so that no markup or control character in it can hide anything."""
    syntax: str = ""
    """That of `quoted`, such as `diff`."""
    warnings: Sequence[str] = ()
    failure: str = ""
    """Why it fell short, although there is something to show. The command exits with 1."""
    question: str = ""
    """Nothing was done yet. If the person agrees, the operation is run again with `yes`."""
    offers: Sequence[Action] = ()
    """Next steps, for the person to take or leave: buttons in a chat, and questions at a terminal."""


class Option:
    """In `Annotated`: how a parameter is typed, where its name does not say. `--on/--off` makes a pair."""

    def __init__(self, *flags: str, metavar: str = "", hidden: bool = False) -> None:
        self.flags, self.metavar, self.hidden = flags, metavar, hidden


Yes = Annotated[bool, "Do not ask for confirmation.", Option("-y", "--yes")]


class Parameter:
    """One of an operation's. Those that are keyword-only are options, and the others are arguments."""

    def __init__(self, name: str, hint: Any, default: Any, *, positional: bool) -> None:
        self.name, self.positional = name, positional
        self.required = default is inspect.Parameter.empty
        self.default = None if self.required else default
        kind, *notes = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        if get_origin(kind) in (Union, UnionType):
            kind = next(each for each in get_args(kind) if each is not NoneType)
        self.kind = kind
        self.many = get_origin(kind) is tuple
        self.choices: tuple[str, ...] = get_args(kind) if get_origin(kind) is Literal else ()
        self.prose, self.widens = PROSE in notes, WIDENS in notes
        self.help = next((note for note in notes if isinstance(note, str)), "")
        option = next((note for note in notes if isinstance(note, Option)), Option())
        self.flags = option.flags or (f"--{name.replace('_', '-')}",)
        self.metavar, self.hidden = option.metavar or name.upper(), option.hidden
        self._limits = next((note for note in notes if isinstance(note, msgspec.Meta)), msgspec.Meta())

    def read(self, value: Any) -> Any:
        """From what was typed. An option that takes several values takes each as a comma list too."""
        if self.many and not self.positional:
            value = [item.strip() for each in value for item in each.split(",") if item.strip()]
        try:
            return msgspec.convert(value, Annotated[self.kind, self._limits], strict=False)
        except msgspec.ValidationError:
            label = self.metavar if self.positional else self.flags[-1]
            raise WrongUsage(f"{label} takes {self._expected()}, not '{one_line(str(value), 40)}'.") from None

    def _expected(self) -> str:
        if self.choices:
            return f"one of {', '.join(self.choices)}"
        words = {int: "a whole number", float: "a number", bool: "true or false"}.get(self.kind, "text")
        least, most = self._limits.ge, self._limits.le
        return words + (f" from {least}" if least is not None else "") + (f" up to {most}" if most is not None else "")


class Group(Struct, frozen=True):
    """Optional words about the operations whose names begin with `name`."""

    name: str
    help: str
    slash: str = ""
    """The slash command's name, if it is another."""
    usage: str = ""
    """The slash command's in /help, in place of a list of the verbs."""
    expand: Callable[[str], str] | None = None
    """Turns the short forms that are typed after the slash command into the full ones."""


P = ParamSpec("P")
R = TypeVar("R", bound=Result | str)


class Operation(Generic[P, R]):
    def __init__(
        self,
        function: Callable[Concatenate[Caller, P], Awaitable[R]],
        name: str,
        effect: Effect,
        *,
        needs: str = "owner",
        private: bool = False,
        aliases: tuple[str, ...] = (),
        default: bool = False,
        shell_only: bool = False,
        check: Callable[..., None] | None = None,
    ) -> None:
        self._function, self.name, self.effect = function, name, effect
        self.group, _, self.verb = name.partition(" ")
        self.help = inspect.cleandoc(function.__doc__ or "")
        self.needs = needs
        """As for `Caller.has`. An operation that is open to others must keep to what is the caller's own."""
        self.private = private or (needs == "owner" and effect == "read")
        """It is refused where other people would read the result. So is all that only the owner may read."""
        self.aliases = aliases
        """Other verbs for it."""
        self.default = default or not self.verb
        """It runs when its group is named without a verb."""
        self.shell_only = shell_only
        self.check = check
        """Takes the same arguments and raises for those that are no good, so that nobody is asked about them."""

    async def __call__(self, caller: Caller, /, *args: P.args, **kwargs: P.kwargs) -> R:
        given = dict(zip((each.name for each in self.parameters), args, strict=False)) | kwargs
        if refusal := self.refusal(caller, given):
            raise Refused(refusal)
        if self.check:
            self.check(caller, *args, **kwargs)
        return await self._function(caller, *args, **kwargs)

    async def run(self, caller: Caller, typed: Mapping[str, Any]) -> Result:
        """With arguments as a person typed them."""
        if refusal := self.refusal(caller, {}):
            raise Refused(refusal)
        call: Callable[..., Awaitable[Result | str]] = self
        result = await call(caller, **self.read(typed))
        return Result(result) if isinstance(result, str) else result

    def read(self, typed: Mapping[str, Any]) -> dict[str, Any]:
        parameters = {each.name: each for each in self.parameters}
        for name in typed.keys() - parameters.keys():
            raise WrongUsage(f"There is no parameter '{one_line(name, 40)}'.{did_you_mean(name, parameters)}")
        if missing := [each.metavar for each in self.parameters if each.required and each.name not in typed]:
            raise WrongUsage(f"{missing[0]} is missing.")
        return {name: parameters[name].read(value) for name, value in typed.items()}

    def effect_of(self, arguments: Mapping[str, Any]) -> Effect:
        return "widen" if self._widening(arguments) else self.effect

    def refusal(self, caller: Caller, arguments: Mapping[str, Any]) -> str:
        """Why this caller may not, if so."""
        if self.shell_only and caller.way != "shell":
            return f"Run that in a shell: famulus {self.name}"
        if not caller.has("owner") and (chosen := self._widening(arguments)):
            return f"Only the owner can choose the {chosen[0]}."
        if not caller.has("owner") and self.needs == "owner":
            return f"Only the owner can do that. {FORGEABLE if caller.principal.forgeable else ''}".strip()
        if not caller.has(self.needs):
            return f"Your role does not allow this: it lacks the {self.needs} toolset."
        if self.private and caller.shared:
            return "That is private, so it only works in a direct chat."
        return ""

    @cached_property
    def parameters(self) -> list[Parameter]:
        return list(self._parameters())

    @property
    def has_data(self) -> bool:
        return self._hints.get("return") is not str

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return get_type_hints(self._function, include_extras=True)

    def _parameters(self) -> Iterator[Parameter]:
        for name, each in list(inspect.signature(self._function).parameters.items())[1:]:
            if each.kind is each.VAR_KEYWORD:  # `Unpack[SomeTypedDict]`, for options that operations share
                shared = get_type_hints(get_args(self._hints[name])[0], include_extras=True)
                yield from (Parameter(key, hint, None, positional=False) for key, hint in shared.items())
            else:
                hint = self._hints.get(name, str)
                yield Parameter(name, hint, each.default, positional=each.kind is not each.KEYWORD_ONLY)

    def _widening(self, arguments: Mapping[str, Any]) -> list[str]:
        return [each.name for each in self.parameters if each.widens and arguments.get(each.name)]


AnyOperation = Operation[..., Any]


def operation(
    name: str, *, effect: Effect, **options: Any
) -> Callable[[Callable[Concatenate[Caller, P], Awaitable[R]]], Operation[P, R]]:
    """`name` is a command, or a command and a verb. The docstring is the help. `options` are those of `Operation`."""
    return lambda function: Operation(function, name, effect, **options)
