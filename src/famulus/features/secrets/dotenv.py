"""A project's own secrets, which have no telling shape and are known only by their names.

They are masked in results alone. In a question, a model could hide a command by calling it a password.
"""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from famulus.config.secrets import MAX_SIZE, assignments
from famulus.core.errors import FamulusError
from famulus.engine.hooks import Action, AfterTool
from famulus.safety.redaction import contains_mask, masked, occurrences
from famulus.safety.secrets import Span, is_placeholder, is_secret_name, secrets_in, spellings
from famulus.support.text import decode
from famulus.tools.named_paths import named_paths

_USUAL = (".env", ".env.local", ".env.development", ".env.production", ".envrc", ".dev.vars")
_FILE = re.compile(r"(\.env(rc)?([.-].+)?|.+\.env|\.dev\.vars|\.flaskenv)(?<!example)(?<!sample)(?<!template)", re.I)
# A line may follow a file's name, a line number, a diff's sign or a comment's.
_LINE = re.compile(
    r"^(?:[^\s:=]{1,200}[:-](?=\d|[A-Z]))?[\d\s|:#+-]{0,16}?(?:export |declare -x )?"
    r"""(?P<name>[A-Z][A-Z0-9_]{1,80})=(?P<secret>"[^"\n]*"|'[^'\n]*'|\S+)(?= +#| *\r?$)""",
    re.MULTILINE,
)
_URL_PASSWORD = re.compile(r"""://[^\s/:@"']{0,64}:(?P<secret>[^\s/"']{1,256})@[\w\[]""")
_NO_VALUE = re.compile(r"true|false|yes|no|on|off|none|null|[01]|[$`<{%(*].*|[\w.]+[(\[].*[)\]],?|.*,|", re.IGNORECASE)


def is_dotenv(path: str) -> bool:
    return _FILE.fullmatch(posixpath.basename(path)) is not None


def find_assigned(text: str) -> Iterator[Span]:
    """Values on lines that look like a dotenv file's, and passwords in URLs."""
    if "=" in text:
        for match in _LINE.finditer(text):
            value = match["secret"].strip("\"'")
            if is_secret_name(match["name"]) and "://" not in value and _is_value(value):
                yield Span(*match.span("secret"), match["name"][:60])
    if "://" in text:
        for match in _URL_PASSWORD.finditer(text):
            if _is_value(match["secret"]):
                yield Span(*match.span("secret"), "password")


async def mask_result(hook: AfterTool) -> None:
    if not hook.action.context.config.settings.security.redact_secrets:
        return
    known = await _values_nearby(hook.action)

    def hide(text: str) -> str:
        return masked(text, [*occurrences(text, known), *find_assigned(text)])

    hook.result = replace(hook.result, text=hide(hook.result.text), diff=hide(hook.result.diff))


def _is_value(text: str) -> bool:
    return not (_NO_VALUE.fullmatch(text) or is_placeholder(text) or contains_mask(text))


async def _values_nearby(action: Action) -> dict[str, str]:
    """Those of the files that the call names or works beside, so that they are masked however they are printed."""
    ctx, known = action.context, dict[str, str]()
    if action.tool.toolset not in ("file", "terminal", "code_execution") and not action.tool.name.startswith("mcp__"):
        return known
    with suppress(FamulusError):  # the host is down, which the result says
        host = await ctx.host()
        paths = list(filter(is_dotenv, await named_paths(action)))
        if host.name == "local":  # Elsewhere, each look is a round trip.
            folders = {host.workspace, ctx.session.cwd} - {""}
            paths += filter(posixpath.isfile, (posixpath.join(folder, name) for folder in folders for name in _USUAL))
        for path in dict.fromkeys(paths):
            with suppress(OSError, FamulusError):
                decoded = decode(await host.read(path, limit=MAX_SIZE))
                for name, value in assignments(decoded.text if decoded else ""):
                    for secret in secrets_in(name, value, private=True):
                        known |= dict.fromkeys(spellings(secret), name[:60])
    return known
