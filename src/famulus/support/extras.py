"""Optional dependencies, imported on first use."""

import importlib.util
import json
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from famulus.core.errors import FamulusError

_INSTALLER = Path(__file__).parents[3] / "scripts" / "install.py"


class MissingExtra(FamulusError):
    def __init__(self, extra: str) -> None:
        super().__init__(f"This needs Famulus's '{extra}' extra. Install it with: {install_command(extra)}")


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Put the extra's imports inside, to turn their failure into a message with the fix."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(extra) from error


def is_installed(module: str) -> bool:
    """Answers without importing the module."""
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


async def provide(extra: str, *modules: str) -> None:
    """Installs the extra if one of its `modules` is missing, and the environment is Famulus's own to add to."""
    if all(map(is_installed, modules)):
        return
    import asyncio

    if installs_itself():
        print(f"Installing Famulus's '{extra}' extra. This happens once, and may take a minute.", file=sys.stderr)
    await asyncio.to_thread(install, extra)
    if not all(map(is_installed, modules)):
        raise MissingExtra(extra)


def installs_itself() -> bool:
    """The environment that `scripts/run` made is Famulus's own. Any other is the user's."""
    return _INSTALLER.exists() and Path(sys.prefix, ".famulus-run").exists()


def install(extra: str) -> None:
    """Does nothing in the user's environment. Blocks. The installer's lock makes callers take turns."""
    if not installs_itself():
        return
    import subprocess

    command = [sys.executable, str(_INSTALLER), sys.prefix, extra]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise FamulusError(f"Installing Famulus's '{extra}' extra failed:\n{done.stderr.strip()[-600:]}")
    importlib.invalidate_caches()


@cache
def install_command(extra: str) -> str:
    """Famulus is not on PyPI, so the command names the place that this copy came from."""
    if Path(sys.prefix, ".famulus-image").exists():
        return f"docker compose up --build --detach (after adding {extra} to EXTRAS in compose.yaml)"
    return shlex.join([*pip_command("install"), *_requirement(extra)])


def pip_command(verb: str) -> list[str]:
    """For the environment that Famulus runs in."""
    if is_installed("pip") or not shutil.which("uv"):
        return [sys.executable, "-m", "pip", verb]
    return ["uv", "pip", verb, "--python", sys.executable]


def _requirement(extra: str) -> list[str]:
    checkout = Path(__file__).parents[3]
    if (checkout / "pyproject.toml").exists():
        return ["-e", f"{checkout}[{extra}]"]
    from importlib import metadata

    distribution = metadata.distribution("famulus")
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return [f"famulus[{extra}] @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"]
    url = urlsplit(origin.get("url", "file:"))
    if url.scheme != "file" or (url.path and Path(unquote(url.path)).exists()):
        return [f"famulus[{extra}] @ {origin['url']}"]
    # The wheel is gone, so name what the extra consists of.
    requirements = (line.partition(";") for line in distribution.requires or ())
    return [name.strip() for name, _, marker in requirements if f"'{extra}'" in marker.replace('"', "'")]
