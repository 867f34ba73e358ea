"""Old runs that hold the only copy of what they delivered.

A job says much the same each time, so its runs are compressed together, and a line that repeats costs next to nothing.
"""

import zlib
from collections.abc import Callable, Iterator, Sequence

import msgspec
from msgspec import Struct

from famulus.core.jobs import Run
from famulus.journal.database import Tx, to_json

RUNS_IN_A_PACK = 100


class Pack(Struct, frozen=True):
    xz: bytes
    checksum: int
    """So that the daily check finds damage without unpacking."""

    def __post_init__(self) -> None:
        if zlib.crc32(self.xz) != self.checksum:
            raise ValueError("its checksum is wrong")


def add(tx: Tx, seq: int, runs: Sequence[Run]) -> None:
    """`runs` are of one job and oldest first, and `seq` was the latest one's number."""
    ids = to_json([run.id for run in runs])
    tx.run("INSERT INTO packed_runs VALUES (?, ?, ?, ?)", seq, runs[0].job.id, ids, _packed(runs))


def find(tx: Tx, id: str) -> Run | None:
    return next((run for _, runs in _packs(tx, *_holding(id)) for run in runs if run.id == id), None)


def latest_first(tx: Tx, job: str = "") -> Iterator[Run]:
    """Without `job`, everyone's."""
    for _, runs in _packs(tx, "? IN (job, '')", job):
        yield from reversed(runs)


def of_person(tx: Tx, person: str) -> list[Run]:
    """Oldest first."""
    return [run for run in latest_first(tx) if run.job.principal.id == person][::-1]


def change_for(tx: Tx, person: str, changed: Callable[[Run], Run]) -> None:
    _change(tx, lambda run: changed(run) if run.job.principal.id == person else run, "1 = 1")


def put(tx: Tx, new: Run) -> None:
    """In the place of the packed run with its id, if there is one."""
    _change(tx, lambda run: new if run.id == new.id else run, *_holding(new.id))


def _change(tx: Tx, changed: Callable[[Run], Run], where: str, *params: object) -> None:
    for seq, runs in _packs(tx, where, *params):
        if (new := list(map(changed, runs))) != runs:
            tx.run("UPDATE packed_runs SET body = ? WHERE seq = ?", _packed(new), seq)


def _holding(id: str) -> tuple[str, str]:
    return "INSTR(ids, ?) > 0", to_json(id)


def _packs(tx: Tx, where: str, *params: object) -> Iterator[tuple[int, list[Run]]]:
    """One at a time, since a year of them would fill the memory."""
    for (seq,) in tx.rows(f"SELECT seq FROM packed_runs WHERE {where} ORDER BY seq DESC", *params):
        import lzma

        pack = msgspec.json.decode(tx.value("SELECT body FROM packed_runs WHERE seq = ?", seq), type=Pack)
        yield seq, msgspec.json.decode(lzma.decompress(pack.xz), type=list[Run])


def _packed(runs: Sequence[Run]) -> str:
    import lzma

    xz = lzma.compress(to_json(runs).encode(), preset=1)  # quick, as other commits wait meanwhile
    return to_json(Pack(xz, zlib.crc32(xz)))
