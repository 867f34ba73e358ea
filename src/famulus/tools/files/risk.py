"""What writing to some files risks."""

from famulus.core.config import Config
from famulus.core.risk import Risk
from famulus.safety.checkpoints import checkpoints_of
from famulus.tools.files.places import Place


async def of_writing(tool: str, paths: list[str], place: Place, config: Config) -> Risk:
    host = place.host
    subject = f"{tool} {' '.join(map(place.short, paths))}"
    if host.protection.disposable or host.protection.watched or await checkpoints_of(host, config).covers(paths):
        return Risk("write", subject)
    loss = f"the change to {', '.join(paths)}, since checkpoints cover only the workspace's own files"
    if host.protection.confined:  # The sandbox refuses all but the folders that the user opened to commands.
        return Risk("write", subject, loss=loss)
    # With no subject the question shows the whole call, and a grant holds for that text alone.
    if any([await place.stat(path) for path in paths]):
        return Risk("destructive", reason="it changes a file that undo does not cover", loss=loss)
    return Risk("unknown", reason="it makes a file where undo does not reach, and there is no sandbox", loss=loss)
