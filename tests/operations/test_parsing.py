"""What is typed becomes the same arguments in a shell and in a chat."""

import json
import subprocess
import sys
from typing import Annotated, Literal

import pytest
from click.testing import CliRunner
from msgspec import Meta

from famulus.engine.operation import PROSE, Caller, Operation, Option, Result, WrongUsage, Yes, operation
from famulus.features.jobs.jobs import Jobs
from famulus.ui.cli.operations import command_for
from famulus.ui.cli.root import root
from tests.helpers import slash


@operation("note add", effect="change")
async def add(
    caller: Caller,
    book: str,
    text: Annotated[str, PROSE] = "",
    *,
    stars: Annotated[int, Meta(ge=1, le=5)] = 3,
    tags: tuple[str, ...] = (),
    ink: Literal["blue", "red"] = "blue",
    pinned: Annotated[bool | None, Option("--pinned/--loose")] = None,
) -> Result:
    """Add a note."""
    return Result(json.dumps([book, text, stars, tags, ink, pinned], ensure_ascii=False))


@operation("note burn", effect="change")
async def burn(caller: Caller, book: str, *, yes: Yes = False) -> Result:
    """Burn a book."""
    return Result(quoted=f"Burnt \x1b[2J{book}") if yes else Result(question=f"Burn {book}?")


@pytest.fixture
def typed(session):
    session.engine.registry.add(add, burn)

    async def send(line):
        return (await slash(session, line)).text

    return send


@pytest.mark.parametrize(
    ("line", "arguments"),
    [
        ("add diary It's Bo's day", ["diary", "It's Bo's day", 3, [], "blue", None]),
        ("ADD “my diary” “Rain.” —stars 5 --loose", ["my diary", "Rain.", 5, [], "blue", False]),
        ("add --tags a,b --tags=c diary run it --stars 1", ["diary", "run it --stars 1", 3, [*"abc"], "blue", None]),
        ('add diary "Hi" she said\nand left', ["diary", '"Hi" she said\nand left', 3, [], "blue", None]),
    ],
)
async def test_a_line_is_read_as_people_type_it(typed, line, arguments):
    assert json.loads(await typed(f"/note {line}")) == arguments


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("add", "BOOK is missing"),
        ("add diary --stars 9", "--stars takes a whole number from 1 up to 5, not '9'"),
        ("add diary --ink green", "one of blue, red"),
        ("add diary --stars", "--stars"),
        ("burn diary --now", "--now"),
        ("bunr diary", "bunr"),
    ],
)
async def test_wrong_usage_names_its_cause(typed, line, cause):
    with pytest.raises(WrongUsage, match=cause):
        await typed(f"/note {line}")
    refused = CliRunner().invoke(command_for("note", [add, burn], None), line.split())
    assert refused.exit_code == 2 and (cause in refused.stderr or "Missing argument 'BOOK'" in refused.stderr)


async def test_a_chat_is_asked_to_say_it_again(typed):
    assert "Burn old diary? To go ahead, send the same with --yes" in await typed("/note burn old diary")
    assert (await typed("/note burn old diary --yes")).startswith("```\nBurnt")
    assert "`/note burn BOOK [--yes]` Burn a book." in await typed("/note")


def test_a_shell_needs_consent_and_shows_control_characters():
    command = command_for("note", [add, burn], None)
    assert "Pass --yes" in str(CliRunner().invoke(command, ["burn", "diary"]).exception)
    assert CliRunner().invoke(command, ["burn", "diary", "-y"]).stdout == "Burnt \\x1b[2Jdiary\n"


async def test_the_short_forms_of_cron(typed, engine):
    await typed('/cron add every 2h "Drink water" --name "The tap"')
    await typed("/cron edit “the tap” “weekdays at 9”")
    await typed("/cron edit 'the tap' --repeat 2")
    (job,) = await Jobs(engine).all()
    assert (job.prompt, job.schedule.text, job.repeat) == ("Drink water", "weekdays at 9", 2)


async def test_every_operation_has_help_and_a_command(engine):
    listed = CliRunner().invoke(root, ["--help"]).stdout
    for each in engine.registry.all(Operation).values():
        assert each.help and f"  {each.group}  " in listed, each.name
        assert CliRunner().invoke(root, [*each.name.split(), "--help"]).exit_code == 0, each.name


@pytest.mark.slow
def test_one_shot_imports_no_operations(setup, model):
    model.script("Hi.")
    command = [sys.executable, "-X", "importtime", "-m", "famulus", "-z", "Hello"]
    done = subprocess.run(command, env=setup.env, cwd=setup.workspace, capture_output=True, text=True, check=True)
    modules = [line.rpartition("|")[2].strip() for line in done.stderr.splitlines()]
    assert "famulus.app.compose" in modules
    assert {name for name in modules if name.endswith((".operations", ".slash"))} <= {"famulus.features.operations"}
