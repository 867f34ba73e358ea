"""Which path a grant is for."""

from pathlib import Path

from famulus.core.errors import BadInput, Refused
from famulus.core.host import Host


def grantable(host: Host, path: str, *, read_only: bool) -> str:
    """Where it really is, since a link could be pointed elsewhere later."""
    from famulus.hosts.local import LocalHost

    if not isinstance(host, LocalHost):
        raise BadInput(f"Folders are granted on the local back end, and this is {host.name}.")
    if "\0" in path:
        raise BadInput("A path cannot hold a NUL character.")
    found = Path(path).resolve()
    if found == Path("/") or not host.can_grant(str(found)):
        raise Refused(f"{path} cannot be granted: credentials, start-up files and Famulus's own files stay closed.")
    if read_only and not found.exists():
        raise BadInput(f"There is nothing at {path}.")
    if not read_only and found.exists() and not found.is_dir():
        raise BadInput(f"{path} is a file. Name the folder that it is in.")
    return str(found)
