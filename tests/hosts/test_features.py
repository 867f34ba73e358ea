"""Famulus at work on a remote back end: everything happens there, and this machine's workspace stays empty."""

import json
import re
from shlex import quote

import pytest

from famulus.app.compose import open_engine
from famulus.core.entries import Input
from famulus.core.messages import Attachment
from tests.helpers import said, slash, use
from tests.hosts.helpers import on, sh

pytestmark = on("ssh", "apptainer", "docker")


@pytest.fixture
async def session(site, setup):
    setup.env |= site.env
    setup.configure(terminal={"backend": site.backend, **site.terminal}, approvals={"mode": "off"})
    async with open_engine(setup.config(), workspace=setup.workspace) as engine:
        yield await engine.new_session()
    assert list(setup.workspace.iterdir()) == []


async def test_the_shell_and_file_tools(session, model):
    await use(session, model, "terminal", command="mkdir sub; cd sub; export WHO=me")
    await use(session, model, "write_file", path="note.txt", content="hello\n")
    assert (await use(session, model, "terminal", command="cat note.txt; echo $WHO")).text == "hello\nme"
    assert "note.txt" in (await use(session, model, "search_files", pattern="hello")).text
    await use(session, model, "terminal", command="head -1 >> note.txt", background=True, notify_on_complete=False)
    await use(session, model, "process", action="submit", data="more")
    assert "exit code 0" in (await use(session, model, "process", action="wait")).text
    await session.engine.settle()
    assert "more" in (await use(session, model, "read_file", path="note.txt")).text
    await slash(session, "/rollback 1 force")
    assert await (await session.host()).stat(f"{session.cwd}/note.txt") is None


async def test_a_script_calls_tools_and_what_it_destroys_is_rolled_back(session, model):
    host = await session.host()
    await sh(host, r"mkdir '日本 語'; printf 'a\0\377' > '日本 語/data'")
    await sh(host, "echo old > tool; chmod 750 tool; ln -s tool link")
    listing = "find . -path ./.cache -prune -o -printf '%p %y %m %l\n' | sort; cat tool */data"
    before = (await sh(host, listing)).output
    code = """if True:
        import os, shutil
        from famulus_tools import read_file
        shutil.rmtree("日本 語"); os.remove("link"); os.chmod("tool", 0o600)
        with open("tool", "w") as file:
            file.write("né")
        print(os.getcwd(), read_file("tool")["output"])"""
    result = await use(session, model, "execute_code", code=code)
    assert (result.text.split()[0], "né" in result.text, result.is_error) == (host.workspace, True, False)
    assert (await sh(host, listing)).output != before
    is_sure = host.protection.watched or host.protection.disposable  # that nobody else wrote the file
    await slash(session, "/rollback 1" if is_sure else "/rollback 1 force")
    assert (await sh(host, listing)).output == before


async def test_skills_and_attachments_are_copied_there(session, setup, model):
    (skill := setup.home / "skills/greet/scripts").mkdir(parents=True)
    (skill.parent / "SKILL.md").write_text("---\nname: greet\ndescription: Greets.\n---\nRun <{baseDir}/scripts/hi>.")
    (skill / "hi").write_text('#!/bin/sh\necho "hi $(cat "$1")"')
    (skill / "hi").chmod(0o755)
    (file := setup.home / "my 名前.txt").write_text("Ada")
    model.script("Got it.")
    await session.run(Input("Here.", attachments=(Attachment(str(file), "text/plain"),)))
    attached = re.search(r"bytes\), at (.+)", said(model.requests[-1]))[1]
    script = re.search("<(.+/hi)>", (await use(session, model, "skill_view", name="greet")).text)[1]
    assert str(setup.home) not in attached + script
    assert (await use(session, model, "terminal", command=f"{quote(script)} {quote(attached)}")).text == "hi Ada"
    assert "Ada" in (await use(session, model, "read_file", path=attached)).text


async def test_a_job_runs_its_script_on_a_back_end_of_its_own(site, setup, famulus):
    setup.env |= site.env
    setup.configure(terminal=site.terminal)
    (scripts := setup.home / "scripts").mkdir()
    (scripts / "words.py").write_text("WORD = 'été'")
    (scripts / "my job.py").write_text("import os, words; print(words.WORD, os.getcwd())")
    options = ("--script", "my job.py", "--no-agent", "--backend", site.backend, "--json")
    job = json.loads(famulus("cron", "create", "every 2h", *options).stdout)
    there = site.folder / "sshd/home" if site.backend == "ssh" else "/workspace"
    assert f"été {there}" in famulus("cron", "run", job["id"]).stdout
