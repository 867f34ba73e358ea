"""0.1.0 and Hermes let a job that was made in a group have a script."""

import pytest
from msgspec.structs import replace

from famulus.core.people import Address


@pytest.mark.parametrize(
    ("name", "source"), [("job.sh", "ls . {} > seen; true"), ("job.py", "import os; os.system('ls . {} > seen')")]
)
async def test_it_runs_with_the_groups_files_and_sees_none_of_the_owners(
    engine, setup, jobs, clock, script, name, source
):
    if not (await engine.host()).protection.confined:
        pytest.skip("no sandbox works here")
    (setup.workspace / "diary").write_text("zebra")
    name = script(source.format(f"{setup.workspace} {setup.home}/scripts"), name)
    job = await jobs.create("1m", script=name, no_agent=True, workdir=str(setup.workspace))
    await jobs.store.change(job.id, lambda job: replace(job, origin=Address("telegram", "-1"), origin_is_private=False))
    await clock.pass_(minutes=1)
    seen = (engine.config.home.of("telegram:-1").workspace / "seen").read_text()
    assert "diary" not in seen and name not in seen
