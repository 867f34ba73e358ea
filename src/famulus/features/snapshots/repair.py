"""Putting a sound journal in the place of a damaged one, which is kept."""

import asyncio
import logging
import shutil
import tempfile
import time
from contextlib import aclosing
from datetime import datetime
from pathlib import Path

from famulus.core.config import Config
from famulus.core.entries import Outgoing
from famulus.core.errors import Refused
from famulus.core.people import OWNER_HOME
from famulus.features.snapshots import damage, taking
from famulus.features.snapshots.damage import Damage
from famulus.journal import Journal, bad_rows, marks, snapshots, space
from famulus.journal.database import Damaged, NoRoom
from famulus.journal.presence import present
from famulus.support.clock import user_zone
from famulus.support.posix.locks import locked

logger = logging.getLogger(__name__)


async def repair(config: Config) -> str:
    """Says what came of it. A server's pages are its own business, so there only rows are mended."""
    if config.settings.journal.url:
        async with aclosing(await Journal.open(config)) as journal:
            mended = await journal.db.write(bad_rows.mend)
        outcome = f"Rows that could not be read, and were replaced or removed: {len(mended):,}."
    else:
        with locked(config.home.run / "repair.lock"):
            outcome = await asyncio.to_thread(_replace_file, config)
    damage.report(config.home, None)
    return outcome


async def before_start(config: Config) -> None:
    """Nobody may be there to repair a journal that would keep the gateway from working, so it does that itself."""
    if config.settings.journal.url:
        return
    known = damage.reported(config.home)
    how = known.how if known and known.is_grave and not known.repair and not present(config.home.run) else ""
    try:
        await (await Journal.open(config)).aclose()
    except Damaged as error:
        how = how or error.how
    if not how:
        return
    try:
        repaired = Damage(how, time.time(), repair=await repair(config))
    except (Refused, NoRoom) as error:  # the start goes on if it can, and says what is wrong
        logger.error("The journal is damaged, and could not be repaired: %s", error)
        return
    logger.error("%s", repaired)
    damage.report(config.home, repaired)
    async with aclosing(await Journal.open(config)) as journal:
        await journal.outbox.send(Outgoing(OWNER_HOME, str(repaired), verbatim=True))


def _replace_file(config: Config) -> str:
    from famulus.journal import salvage

    home, database = config.home, config.home.database
    if users := sorted(holder.partition("-")[0] for holder in present(home.run)):
        raise Refused(
            f"The journal is in use (process {', '.join(users)}). Run `famulus gateway stop`, close any other Famulus, "
            "and repair it then."
        )
    parts = [path for path in (database, Path(f"{database}-wal")) if path.exists()]
    space.release_reserve(database)
    if space.free_bytes(database) < (needed := 3 * sum(path.stat().st_size for path in parts)):
        raise NoRoom(f"A repair needs {needed / 1e6:,.0f} MB of free disk space. Nothing was changed.")
    home.backups.mkdir(0o700, exist_ok=True)
    aside = Path(tempfile.mkdtemp(prefix=time.strftime("damaged-%Y%m%d-%H%M%S-"), dir=home.backups))
    for path in parts:  # before anything reads them, since that can change them
        shutil.copy(path, aside)
    with tempfile.TemporaryDirectory(prefix=".famulus-", dir=home.root) as scratch:
        saved, rebuilt = Path(scratch, "snapshot"), Path(scratch, "rebuilt")
        snapshot = taking.unpack_latest(home, saved)
        result = salvage.rebuild(database, saved if snapshot else None, rebuilt, marked=marks.read(database) or 0)
        if result.went_back:
            snapshots.hold(rebuilt, time.time())
        for ending in ("-wal", "-shm"):
            Path(f"{database}{ending}").unlink(missing_ok=True)
        rebuilt.replace(database)
    marks.file_of(database).unlink(missing_ok=True)

    said = [f"It was rebuilt with {result.rows:,} rows."]
    if snapshot and result.from_snapshot:
        when = datetime.fromtimestamp(snapshot.at, user_zone(config))
        said.append(
            f"{result.from_snapshot:,} came from the snapshot of {when:%Y-%m-%d %H:%M}, so later ones may be lost."
        )
    elif result.incomplete or result.went_back:
        said.append("Some of it may be lost. If you have a recent backup, `famulus import FILE` restores that.")
    if result.unreadable:
        said.append(f"Rows that could not be read in full: {result.unreadable:,}.")
    said.append(f"The damaged file is in {aside}.")
    if result.went_back:
        said.append("It is paused, so nothing is done twice. Check jobs and who has access, then run `famulus resume`.")
    return " ".join(said)
