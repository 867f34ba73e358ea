import json
import re
import shlex
import subprocess
import sys

import click
import pytest
import skills_ref

from famulus.engine.commands import SlashCommand
from famulus.features.skills import scanner
from famulus.features.skills.catalog import BUNDLED, OPTIONAL, read_document, scan
from famulus.features.skills.files import read_files
from famulus.features.skills.matching import overlapping
from famulus.ui.cli.finding import Frame
from tests.helpers import use

SHIPPED = sorted([*BUNDLED.iterdir(), *OPTIONAL.iterdir()])


def script(path, *arguments):
    return subprocess.run([sys.executable, path, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("folder", SHIPPED, ids=lambda folder: folder.name)
def test_is_valid_safe_and_distinct(folder):
    assert skills_ref.validate(folder) == []
    assert scanner.scan(read_files(folder)) == []
    others = scan({BUNDLED: "bundled", OPTIONAL: "bundled"}).skills.values()
    assert overlapping(folder.name, read_document(folder / "SKILL.md"), others) is None


@pytest.mark.parametrize(
    ("query", "name"),
    [("spending report", "data-analysis"), ("remind me every Monday", "scheduling"), ("fix an error", "debugging")],
)
async def test_everyday_words_find_them(session, model, query, name):
    assert (await use(session, model, "skills_list", query=query)).text.startswith(f"- {name}:")


async def test_the_skill_about_famulus_names_real_commands(engine):
    text = (BUNDLED / "famulus/SKILL.md").read_text()
    for line in re.findall(r"`famulus ([a-z][^`]*)`", text):
        command = Frame()
        for word in shlex.split(line):
            if isinstance(command, click.Group) and not word.startswith("-"):
                command = command.get_command(click.Context(command), word)
                assert command, line
    known = {*engine.registry.all(SlashCommand), "reload"}  # the REPL adds that one
    assert set(re.findall(r"`/([a-z]+)", text)) <= known


async def test_a_bundled_script_runs_on_the_sessions_host(setup, session, model):
    for name, content in {"a b.txt": "same", "c.txt": "same", "d.txt": "diff"}.items():
        (setup.workspace / name).write_text(content)
    shown = (await use(session, model, "skill_view", name="tidy-files")).text
    command = re.search(r"python3 \S+", shown)[0]
    result = await use(session, model, "terminal", command=f"{command} .")
    assert sorted(json.loads(result.text.splitlines()[0])["files"]) == ["a b.txt", "c.txt"]


async def test_the_documents_skill_finds_its_libraries(session, model):
    pytest.importorskip("docx", reason="needs the documents extra")
    python = re.search(r"script with `(.+?)`", (await use(session, model, "skill_view", name="documents")).text)[1]
    code = "from importlib.util import find_spec as f; print(all(map(f, ['docx', 'openpyxl', 'pypdf'])))"
    assert (await use(session, model, "terminal", command=f'{python} -c "{code}"')).text.startswith("True")


def test_watching_a_page(tmp_path):
    page = tmp_path / "shop.html"

    def look(price, clock):
        page.write_text(f"<script>price={clock}</script><p>{clock}</p><p>Price: <b>{price}</b>\n EUR</p>")
        arguments = (page.as_uri(), "--state", tmp_path / "state", "--match", "price")
        return script(BUNDLED / "watch-page/scripts/watch.py", *arguments).stdout

    assert look(5, 1) == "First look: 1 lines saved.\n"
    assert look(5, 2) == ""
    assert look(4, 3) == "-Price: 5 EUR\n+Price: 4 EUR\n"


def test_feeds_report_each_item_once(tmp_path):
    (tmp_path / "rss").write_text("<rss><channel><item><title>One</title><link>a</link></item></channel></rss>")
    atom = '<entry><title>Two</title><link rel="self" href="x"/><link href="b"/></entry>'
    (tmp_path / "atom").write_text(f'<feed xmlns="http://www.w3.org/2005/Atom">{atom}</feed>')
    urls = [(tmp_path / name).as_uri() for name in ("rss", "gone", "atom")]
    first, second = (script(OPTIONAL / "rss-feeds/scripts/feeds.py", "--seen", tmp_path / "seen", *urls) for _ in "12")
    assert [json.loads(line)["link"] for line in first.stdout.splitlines()] == ["a", "b"]
    assert (first.returncode, second.stdout) == (1, "")
