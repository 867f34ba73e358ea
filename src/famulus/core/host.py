"""A place where commands run and files live. Shell and file tools share it, so both obey its confinement."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Literal, Protocol

from msgspec import Struct

from famulus.core.config import Config

HOME_NAMES = ("~", "$HOME", "${HOME}")


class Command(Struct, frozen=True):
    script: str
    """Run by bash."""
    cwd: str = ""
    """The workspace when empty."""
    env: Mapping[str, str] = {}
    """Added to the host's environment, which holds no secrets."""
    pty: bool = False
    merge_stderr: bool = True
    """Otherwise stderr is kept apart, for `Process.errors`."""
    unconfined: bool = False
    """Outside the sandbox. Only for a command that a person approved as such."""


class Process(Protocol):
    async def read(self) -> bytes:
        """The next output, or b"" once the command has exited, even if a child of it still holds the pipe."""

    async def errors(self) -> bytes:
        """The end of stderr, when it was kept apart and the command has exited."""

    async def write(self, data: bytes) -> None: ...

    async def close_stdin(self) -> None: ...

    async def wait(self) -> int:
        """The exit code. Raises `OutcomeUnknown` if contact with the host was lost."""

    async def kill(self) -> None:
        """End the command and all that it started."""


class Protection(Struct, frozen=True):
    """What stands between a command and the user's things."""

    name: str
    """`bubblewrap`, `landlock`, `seatbelt`, a container's kind, or `none`."""
    confined: bool = False
    """Writes outside the workspace fail."""
    disposable: bool = False
    """No file that a command can reach is the user's own."""
    gaps: tuple[str, ...] = ()
    """Each way in which it protects less than a full sandbox, in words for the user."""
    network: Literal["open", "ask", "off"] = "open"
    """With `ask`, the proxy is the only way out."""
    watched: bool = False
    """The current `recording.Recorder` hears of each change to a file before it is made."""


class FileInfo(Struct, frozen=True):
    size: int
    modified_ns: int
    is_dir: bool = False


class Host(Protocol):
    """Paths are absolute paths on the host. File methods raise `OSError`, or `Refused` where confinement forbids."""

    @property
    def name(self) -> str:
        """The back end, as in `terminal.backend`."""

    @property
    def place(self) -> str:
        """Which machine or container, by a name that does not change. Empty for this machine."""

    @property
    def workspace(self) -> str: ...

    @property
    def user_home(self) -> str:
        """What `~` means here."""

    @property
    def protection(self) -> Protection: ...

    async def spawn(self, command: Command) -> Process: ...

    async def stat(self, path: str) -> FileInfo | None: ...

    async def read(self, path: str, *, start: int = 0, limit: int | None = None) -> bytes: ...

    async def write(self, path: str, data: bytes) -> None:
        """Replace the file atomically, making its folders and keeping its mode."""

    async def remove(self, path: str) -> None: ...

    async def keep(self, name: str, data: bytes) -> str:
        """Store a file outside the workspace, where commands and file tools can read it, and return its path."""

    async def expose(self, local_path: str) -> str:
        """The path at which commands can read one of Famulus's own files or folders: a skill, an attachment."""

    async def news(self) -> list[str]:
        """What the model has yet to be told about this place, such as processes that a hibernation ended."""

    async def reap(self) -> None:
        """End whatever a crashed Famulus left running here."""

    async def is_idle(self) -> bool:
        """Nothing that was started here still runs, so it may be closed, and opened again when it is next needed."""

    async def aclose(self) -> None: ...


class HostState(Protocol):
    """Strings that survive a crash, such as the id of a cloud sandbox."""

    async def get(self, key: str) -> str | None: ...

    async def put(self, key: str, value: str) -> None: ...

    async def delete(self, key: str) -> None: ...


class HostSpec(Struct, frozen=True):
    config: Config
    workspace: str
    state: HostState


HostFactory = Callable[[HostSpec], Awaitable[Host]]


def with_home(path: str, host: Host) -> str:
    """With the user's home on that host in place of a leading `~` or `$HOME`."""
    first, slash, rest = path.partition("/")
    return host.user_home + slash + rest if first in HOME_NAMES else path
