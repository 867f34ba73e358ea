import pytest
from click.testing import CliRunner

from famulus.features.skills.library import Library
from famulus.ui.cli.root import root


@pytest.fixture
def library(setup):
    return Library(setup.config())


@pytest.fixture
async def sandbox(session):
    if not (await session.host()).protection.confined:
        pytest.skip("no sandbox works on this machine")


@pytest.fixture
def cli(setup):
    """Runs the command line in this process, and returns what it printed."""

    def run(*arguments, code=0):
        result = CliRunner().invoke(root, list(map(str, arguments)), env=setup.env)
        assert result.exit_code == code, result.output
        return result.output if code else result.stdout

    return run
