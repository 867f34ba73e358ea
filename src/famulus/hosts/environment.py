"""The variables that commands get."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from famulus.core.config import Config

_SECRET_NAME = re.compile(
    r"TOKEN(?!IZER)|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|APIKEY|WEBHOOK|COOKIE|AUTHORIZATION"
    r"|(^|(?<!GIT_CONFIG)_)(KEYS?|PASS|PAT|DSN|JWT|AUTH(?!_SOCK))(_|$)"
    r"|_(PWD?|PIN|SALT|PEPPER|PASSCODE)$|MNEMONIC$|^(BW|OP)_SESSION",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"://[^/\s:@]*:[^/\s@]+@|https?://[^/\s@]{20,}@"  # a password, or a token in place of the user
    r"|PRIVATE KEY-----|^(sk-|gh[pousr]_|github_pat_|xox[a-z]-)\S{16}"
)

UNATTENDED = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_TERMINAL_PROMPT": "0", "PYTHONUNBUFFERED": "1"}
"""Nobody is there to turn a page or type a password, and output should arrive as it is printed."""


def passed_through(config: Config) -> dict[str, str]:
    """The variables that the user named for commands to see."""
    return {name: config.env[name] for name in config.settings.terminal.env_passthrough if name in config.env}


def withheld_secrets(config: Config) -> dict[str, str]:
    """Those of them that only the proxy may send, unless the user has opened or closed the network."""
    if config.settings.terminal.network != "ask":
        return {}
    return {name: value for name, value in passed_through(config).items() if _looks_secret(name, value)}


def child_environment(config: Config) -> dict[str, str]:
    """The user's environment without `.env`, and without anything else that looks like a secret."""
    public = {
        name: value for name, value in config.env.items() if not (name in config.private or _looks_secret(name, value))
    }
    return {"PATH": f"/usr/local/bin:{os.defpath}"} | public | passed_through(config)


def trusted_path(path: str, writable: Sequence[str]) -> str:
    """A PATH for programs that run outside the sandbox: without the folders in which a command could plant one."""
    folders = (folder for folder in path.split(os.pathsep) if Path(folder).is_absolute())
    return os.pathsep.join(each for each in folders if not any(map(Path(each).resolve().is_relative_to, writable)))


def _looks_secret(name: str, value: str) -> bool:
    return bool(_SECRET_NAME.search(name) or _SECRET_VALUE.search(value))
