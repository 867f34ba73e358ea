"""The docs' examples run, their links lead somewhere, and the commands that they name exist."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from famulus.config import load_config
from famulus.ui.cli.root import root
from tests.fakes import machine
from tests.fakes.chat import Call
from tests.gateway.running import gateway_process
from tests.helpers import eventually, said
from tests.hosts.helpers import program

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text() for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])}


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def example(page, heading):
    return blocks(PAGES[ROOT / page].partition(f"# {heading}\n")[2], "python")[0]


def install(setup, heading):
    (setup.home / "plugins").mkdir()
    (setup.home / "plugins/example.py").write_text(example("CONTRIBUTING.md", heading))


def anchors(text):
    headings = re.findall(r"^#+ (.+)", re.sub(r"(?ms)^```.*?^```", "", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page, text in PAGES.items():
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", re.sub(r"`[^`\n]*`", "", text)):
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors(PAGES[target])):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_generated_pages_are_current():
    references = runpy.run_path(str(ROOT / "scripts/references.py"))
    stale = [file.name for file, text in references["generated"]() if file.read_text() != text]
    assert not stale, "run scripts/references.py"


def test_every_config_example_loads_without_a_warning(tmp_path):
    for page, text in PAGES.items():
        for block in blocks(text, "yaml"):
            (tmp_path / "config.yaml").write_text(block)
            names = re.findall(r"\$\{(\w+)", block)
            variables = {name: "https://example.test" if name.endswith("URL") else "set" for name in names}
            assert not load_config(tmp_path, environ=variables).warnings, page.name


def test_every_command_in_an_example_takes_its_flags():
    lines = (line for text in PAGES.values() for block in blocks(text, "sh") for line in block.splitlines())
    for line in filter(None, (re.search(r"(?:^|[|&] )famulus( [^|&<>\\]*)", line) for line in lines)):
        command, words = root, shlex.split(line[1].partition(" -- ")[0], comments=True)
        if words[:1] in (["-p"], ["--profile"]):
            del words[:2]
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            _, command, words = command.resolve_command(click.Context(command), words)
        known = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        flags = {word.partition("=")[0] for word in words if re.match(r"--?[a-zA-Z]", word)}
        assert flags <= known | {"--help", "-h"}, line[0]


def test_the_library_example(setup, model):
    model.script(Call("stock", {"item": "flour"}), "No.")
    command = [sys.executable, "-c", example("docs/extending.md", "Library")]
    assert subprocess.check_output(command, env=setup.env, cwd=setup.workspace, text=True) == "No.\n"
    assert said(model.requests[1], "tool") == "3 kg of flour"


@pytest.mark.slow
def test_the_script_example(famulus, setup, model):
    model.always("ok")
    (setup.workspace / "mail.log").write_text("ERROR\nfine\nERROR\n")
    model.script(Call("execute_code", {"code": example("docs/tools.md", "Scripts")}))
    famulus("-z", "Count the errors")
    assert "mail.log 2" in said(model.requests[1], "tool")


def test_adding_a_tool(famulus, setup, model):
    install(setup, "A tool")
    model.script(Call("convert", {"cups": 2}), "ok")
    famulus("-z", "Two cups?")
    assert said(model.requests[1], "tool") == "473 ml"


@pytest.mark.slow
def test_adding_a_provider(famulus, setup, model):
    model.always("ok")
    install(setup, "A provider")
    setup.env |= {"ACME_BASE_URL": model.url, "ACME_API_KEY": "anvil"}
    (setup.home / "config.yaml").write_text("model: {provider: acme, default: roadrunner}")
    famulus("-z", "Hello")
    assert model.headers[0]["authorization"] == "Bearer anvil"


@pytest.mark.slow
def test_adding_a_back_end(famulus, setup, model, tmp_path, request):
    model.always("ok")
    if not machine.available():
        pytest.skip("needs bubblewrap and nsenter")
    install(setup, "A back end")
    (box := machine.Machine(tmp_path / "box")).start()
    request.addfinalizer(box.stop)
    setup.env["PATH"] = program(tmp_path, "incus", f'#!/bin/sh\nshift 3; exec {shlex.join(box.command([]))} "$@"')
    setup.configure(terminal={"backend": "incus"})
    model.script(Call("terminal", {"command": "echo rye > flour.txt"}))
    famulus("-z", "Note the flour")
    assert (box.disk / "root/flour.txt").read_text() == "rye\n" and not list(setup.workspace.iterdir())


@pytest.mark.slow
async def test_adding_a_chat_platform(setup, model, tmp_path):
    model.always("ok")
    install(setup, "A chat platform")
    (folder := tmp_path / "post").mkdir()
    (folder / "first.question").write_text("Is it up?")
    setup.env |= {"FOLDER_PATH": str(folder), "FOLDER_ALLOWED_USERS": "me"}
    async with gateway_process(setup):
        await eventually(lambda: [file.read_text() for file in folder.glob("*.answer")] == ["ok"])
    assert "Is it up?" in said(model.requests[0])
