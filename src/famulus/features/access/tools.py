"""`request_access`: asking before the need, or after a refusal."""

from famulus.core import reach
from famulus.core.errors import BadInput, Refused
from famulus.engine.context import ToolContext
from famulus.engine.tool import tool
from famulus.features.access.folders import grantable
from famulus.features.access.visit import Visit
from famulus.safety.grants import GrantKind
from famulus.support.text import one_line


@tool("terminal", effect="idempotent", harmless=True, deferred=True, advanced=True)
async def request_access(
    ctx: ToolContext, why: str = "", folder: str = "", host: str = "", secret: str = "", read_only: bool = False
) -> str:
    """Ask the user for something that the sandbox refuses: a folder to change (with read_only, a hidden file or
    folder to read), a host or host:port to send to, or a secret such as GH_TOKEN with the host that it is for. The
    user enters a new secret privately: never ask for one in the chat."""
    from famulus.safety.network.addresses import Place

    visit = reach.current.get()
    assert isinstance(visit, Visit)
    if not (folder or host) or (secret and not host):
        raise BadInput("Give a folder, a host, or a secret together with its host.")
    if folder or secret:
        visit.insist_on_owner("folder" if folder else "secret")
    wanted: list[tuple[GrantKind, str, str]] = []
    if folder:
        path = grantable(await ctx.host(), await ctx.resolve(folder), read_only=read_only)
        wanted.append(("reading" if read_only else "folder", path, ""))
    place = str(Place.parse(host)) if host else ""
    reason = f'the agent says "{one_line(why, 200)}"' if why.strip() else "the agent asks for it"
    if secret := secret.removeprefix("$"):
        if not ctx.config.env.get(secret):
            await visit.ask_for_secret(secret, place, why=reason)
        elif secret not in await visit.secrets():
            raise Refused(
                f"{secret} is not meant for commands. The user can change that: famulus allow secret {secret} {place}"
            )
        wanted.append(("secret", secret, place))
    elif place:
        wanted.append(("host", place, ""))
    for kind, subject, bound in wanted:
        if not await visit.holds(kind, subject, bound):
            await visit.ask(kind, subject, host=bound, why=reason, ahead=True)
    return "Granted. Go on." + (f" Commands can use ${secret} in headers, logins and URLs." if secret else "")
