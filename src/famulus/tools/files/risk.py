"""What writing to some files risks."""

from famulus.core.config import Config
from famulus.core.risk import Risk
from famulus.safety.checkpoints import checkpoints_of
from famulus.tools.files.places import Place


async def of_writing(tool: str, paths: list[str], place: Place, config: Config) -> Risk:
    host = place.host
    subject = f"{tool} {' '.join(map(place.short, paths))}"
    # A sandbox refuses all but the folders that the user opened to commands.
    if host.protection.disposable or host.protection.confined:
        return Risk("write", subject)
    # With no sandbox to lock them, git's hooks and settings are a way to run code.
    if await checkpoints_of(host, config).covers(paths, with_git=False):
        return Risk("write", subject)
    loss = f"the change to {', '.join(paths)}, since checkpoints cover only the workspace's own files"
    # With no subject the question shows the whole call, and a grant holds for that text alone.
    if any([await place.stat(path) for path in paths]):
        return Risk("destructive", reason="it changes a file that undo does not cover", loss=loss)
    return Risk("unknown", reason="it makes a file where undo does not reach, and there is no sandbox", loss=loss)
