"""A project's own secrets, in results and in outgoing files."""

import io
import tarfile
import zipfile
from types import SimpleNamespace

import pytest

from famulus.core.entries import Input
from famulus.core.messages import ToolResult
from famulus.core.people import Address
from famulus.core.risk import Risk
from famulus.engine.context import ToolContext
from famulus.engine.hooks import Action, BeforeTool
from famulus.engine.tool import Tool
from famulus.features.secrets.dotenv import find_assigned
from famulus.features.secrets.outgoing import check_files
from tests.fakes.chat import Call
from tests.helpers import bodies, use

DOTENV = """\
DB_PASSWORD=Tr0ub4dor&3
DATABASE_URL=postgres://app:Summer2024@db/app
export SMTP_PASS='correct horse battery'
session_secret = keyboardcat # lower case
ADMIN_PWD=$ecret(99)
DOOR_PIN=4471
PORT=8080
"""
VALUES = ("Tr0ub4dor", "Summer2024", "horse", "keyboardcat", "ecret(99)")


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("terminal", {"command": "cat .env"}),
        ("terminal", {"command": "cut -d= -f2- .e*"}),
        ("terminal", {"command": "cd app && cut -d= -f2- prod.env"}),
        ("read_file", {"path": "app/prod.env"}),
        ("search_files", {"pattern": "=", "path": ".env"}),
    ],
)
async def test_dotenv_values_are_masked_by_name(setup, engine, model, tool, arguments):
    session = await engine.new_session()
    (setup.workspace / "app").mkdir()
    (setup.workspace / ("app/prod.env" if "prod" in str(arguments) else ".env")).write_text(DOTENV)
    text = (await use(session, model, tool, **arguments)).text
    assert [value for value in (*VALUES, "PIN=4471") if value in text] == []
    assert "8080" in text and "@db/app" in text


@pytest.mark.parametrize(
    ("line", "hidden"),
    [
        ("deep/down/.env:3:API_TOKEN=abc", "abc"),
        ('+REDIS_PASSWORD="two words"\r', '"two words"'),
        ("  - MYSQL_ROOT_PASSWORD=hunter2", "hunter2"),
        ("amqp://me:p@ss@queue:5672", "p@ss"),
        ("TOKEN=$(gh auth token)", None),
        ('TOKEN="$1"', None),
        ("API_KEY=your-key-here", None),
        ("    SECRET_KEY=settings.key,", None),
        ('API_KEY=os.environ["API_KEY"]', None),
        ("MAX_TOKENS=4096\nTOKEN_FILE=token.txt\nPWD=/srv\nUSE_TOKEN=true", None),
        ("https://me:${TOKEN}@example.com http://localhost:80/@me", None),
    ],
)
def test_lines_from_elsewhere(line, hidden):
    assert [line[span.start : span.end] for span in find_assigned(line)] == ([hidden] if hidden else [])


def zipped():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("app/.env", "")
    return data.getvalue()


def tarred():
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("app/.env"))
    return data.getvalue()


@pytest.mark.parametrize(
    ("name", "data", "why"),
    [
        (".env", b"A=1", ".env is a file for secrets"),
        ("notes.txt", DOTENV.encode("utf-16"), "notes.txt holds a secret"),
        ("long.log", b"All is well.\n" * 90_000 + DOTENV.encode(), "long.log holds a secret"),
        ("a.zip", zipped(), ".env in a.zip"),
        ("a.tgz", tarred(), ".env in a.tgz"),
        (".env.example", b"API_KEY=changeme", None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_file_with_secrets_is_not_sent_unasked(setup, engine, model, name, data, why):
    session = await engine.new_session()
    (setup.workspace / name).write_bytes(data)
    model.script(Call("send_file", {"path": name}), "Done.")
    await session.run(Input("Send it.", reply_to=Address("telegram", "-100")))
    (result,) = await bodies(session, ToolResult)
    assert (result.is_error, (why or "on its way") in result.text) == (bool(why), True), result.text


async def test_a_grant_for_a_recipient_does_not_cover_a_file_with_secrets(setup, engine):
    (setup.workspace / ".env").write_text(DOTENV)
    session, tool = await engine.new_session(), engine.registry.all(Tool)["mail"]
    context = ToolContext(
        session, SimpleNamespace(log=SimpleNamespace(transcript=None), input=None, fit=None), "", 0, None
    )
    risk = Risk("write", "send to ida@example.com", recipients=("ida@example.com",))
    action = Action(context, tool, tool.check({"action": "send", "files": [".env"]}), risk, [])
    await check_files(BeforeTool(action))
    assert (action.risk.kind, action.risk.recipients) == ("destructive", ())
