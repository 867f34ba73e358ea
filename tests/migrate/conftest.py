import pytest

from famulus.core.home import Home
from famulus.migrate import ForeignHome
from famulus.migrate.run import migrate
from famulus.migrate.writers.move import Options
from tests.migrate.homes import hermes_home


@pytest.fixture
def hermes(tmp_path):
    return hermes_home(tmp_path / "hermes")


@pytest.fixture
def empty(setup):
    """Famulus's home has no config of its own."""
    (setup.home / "config.yaml").unlink()


@pytest.fixture
def move(setup):
    """Migrates in this process, and gives the report as `{outcome: {name: reason}}`."""

    async def run(source, kind="hermes", **options):
        reports = await migrate(ForeignHome(kind, source), Home(setup.home), setup.env, Options(**options))
        return {
            outcome: {line.name: line.why for report in reports for line in report.with_outcome(outcome)}
            for outcome in ("moved", "present", "left", "check", "failed")
        }

    return run
