from types import SimpleNamespace

import pytest

from famulus.core.entries import Denied, Intent
from famulus.tools.code import bridge
from tests.helpers import bodies, use


async def run(session, model, code):
    return await use(session, model, "execute_code", code=code)


async def test_a_script_calls_tools_and_only_its_printing_returns(setup, session, model):
    result = await run(
        session,
        model,
        "import subprocess\n"
        "from hermes_tools import terminal, write_file\n"
        "for n in range(3):\n"
        "    write_file(f'{n}.txt', content='é' * n)\n"
        "print(len(terminal('seq 20000')['output'].split()), terminal('exit 3')['exit_code'])\n"
        "subprocess.run(['echo', 'from a child'])\n",
    )
    assert result.text == "20000 3\nfrom a child\n"
    assert (setup.workspace / "2.txt").read_text() == "éé"
    assert [intent.tool for intent in await bodies(session, Intent)].count("write_file") == 3


async def test_each_inner_call_is_gated(setup, engine, session, model):
    await setup.apply(engine, approvals={"deny": ["touch *"]})
    code = "import famulus_tools as t\nprint(t.terminal('tou' + 'ch made')['error'])"
    assert "Not run" in (await run(session, model, code)).text
    assert not (setup.workspace / "made").exists() and len(await bodies(session, Denied)) == 1


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("terminal", {"command": "rm -rf *"}),
        ("execute_code", {"code": "import os; os.system('rm -rf *')"}),
    ],
)
async def test_code_is_judged_in_the_folder_where_it_would_run(session, name, arguments):
    """Only assessed, never run."""
    tool, context = (await session.tools())[name], SimpleNamespace(session=session, host=session.host)
    assert (await tool.assess(context, tool.check(arguments))).kind == "destructive"
    await session.set_cwd("/")
    assert (await tool.assess(context, tool.check(arguments))).kind == "forbidden"


async def test_a_failure_shows_the_line_and_what_was_printed(session, model):
    result = await run(session, model, "print('before')\nratio = 1 / 0")
    assert result.is_error and "before" in result.text and "ratio = 1 / 0" in result.text
    assert (
        "cannot import name 'execute_code'"
        in (await run(session, model, "from famulus_tools import execute_code")).text
    )


async def test_files_in_the_folder_can_be_imported_but_do_not_replace_the_standard_library(setup, session, model):
    for name in ("json", "token", "prices"):
        (setup.workspace / f"{name}.py").write_text("TEA = 3")
    result = await run(session, model, "import json, prices, sys\nprint(json.dumps([prices.TEA, sys.argv[1:]]))")
    assert result.text.strip() == "[3, []]"


async def test_what_a_script_defines_can_be_pickled(session, model):
    code = "import pickle\nclass Order: size = 2\nprint(pickle.loads(pickle.dumps(Order())).size)"
    assert (await run(session, model, code)).text.strip() == "2"


async def test_time_and_calls_are_limited(session, model, monkeypatch):
    monkeypatch.setattr(bridge, "MOST_CALLS", 3)
    assert "may make 3" in (await run(session, model, "import famulus_tools\nwhile True: famulus_tools.todo()")).text
    monkeypatch.setattr(bridge, "SECONDS", 0.3)
    assert "Stopped after 0.3 seconds" in (await run(session, model, "while True: pass")).text
