"""A file goes out as it is, with nothing masked, so one that holds secrets is put to the person first."""

import asyncio
import posixpath
import re
from contextlib import suppress
from hashlib import sha256

from famulus.core.errors import FamulusError
from famulus.core.risk import Risk
from famulus.engine.hooks import BeforeTool
from famulus.features.secrets.dotenv import find_assigned, is_dotenv
from famulus.safety.redaction import Redactor
from famulus.support.archives import members
from famulus.support.text import decode, one_line
from famulus.tools.named_paths import named_paths

_SENDING = ("messaging", "mail")
_READ = 64 * 2**20
_STORES = re.compile(
    r"id_(rsa|dsa|ecdsa|ed25519)|\.(netrc|npmrc|pypirc|pgpass|git-credentials|htpasswd)|credentials(\.json)?|"
    r".+\.(p12|pfx|jks|keystore|kdbx|tfstate)"
)


async def check_files(hook: BeforeTool) -> None:
    action, ctx = hook.action, hook.action.context
    if action.tool.toolset not in _SENDING or action.risk.kind == "forbidden":
        return
    findings, digest = [], sha256()
    for path in await named_paths(action):
        with suppress(OSError, FamulusError):  # the tool says what is wrong with it
            digest.update(data := await (await ctx.host()).read(path, limit=_READ))
            if finding := await asyncio.to_thread(_finding, ctx.engine.redactor, path, data):
                findings.append(finding)
    if findings:
        reason, loss = one_line("; ".join(findings), 300), "a secret that has been read"
        # A new risk, so that no grant of the tool or of a recipient covers it.
        action.risk = Risk("destructive", action.risk.subject, reason, loss, local=False, contents=digest.hexdigest())


def _finding(redactor: Redactor, path: str, data: bytes) -> str:
    for inner, content in ((path, data), *members(data, _READ)):
        name = posixpath.basename(inner)
        where = name if inner is path else f"{name} in {posixpath.basename(path)}"
        if is_dotenv(name) or _STORES.fullmatch(name):
            return f"{where} is a file for secrets"
        text = decoded.text if (decoded := decode(content)) else ""
        if found := [*redactor.find(text), *find_assigned(text)]:
            return f"{where} holds a secret ({found[0].label})"
    return ""
