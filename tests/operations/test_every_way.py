"""An operation obeys the same rule by every way in."""

import asyncio
import shlex

import pytest

from famulus.app.compose import open_engine
from famulus.core.entries import Input
from famulus.core.errors import FamulusError
from famulus.core.people import OWNER, Principal
from famulus.core.sessions import SessionOptions
from famulus.features.jobs.jobs import Jobs
from famulus.safety.people import People, Person
from tests.fakes.chat import Call
from tests.helpers import eventually, slash, use

SHELL = pytest.param("shell", marks=pytest.mark.slow)


@pytest.fixture
def attempt(famulus, engine, model, visitor):
    """Does one thing by the way that is named, given how each way spells it. Returns the refusal, if any."""

    async def by(way, session=None, who=OWNER, **spellings):
        spelling, session = spellings[way], session or await engine.new_session(person=who.id)
        if way == "shell":
            done = await asyncio.to_thread(famulus, *shlex.split(spelling), check=False)
            return done.stderr if done.returncode else ""
        if way == "tool":
            result = await use(session, model, spelling[0], **spelling[1])
            return result.text if result.is_error else ""
        if way == "slash":
            try:
                await slash(session, spelling, principal=who)
            except FamulusError as error:
                return str(error)
            return ""
        path, form = spelling
        return (await (await visitor(who.id)).post(f"/api/{path}", data=form)).json().get("error", "")

    return by


@pytest.mark.parametrize("way", [SHELL, "slash", "page", "action"])
async def test_nothing_is_rolled_back_under_a_working_agent(way, attempt, setup, session, model, owner):
    model.script(Call("write_file", {"path": "plan.txt", "content": "Step one."}), Call("shred", {"what": "drafts"}))
    await session.submit(Input("Plan it.", attended=True))
    await eventually(session.open_question)
    point = next(row["point"] for row in (await owner.data("effects"))["rows"] if row["point"])
    async with open_engine(setup.config(), workspace=setup.workspace) as elsewhere:
        spellings = {
            "session": await elsewhere.new_session(),
            "shell": "checkpoints rollback last",
            "slash": "/rollback last",
            "page": (f"checkpoints/{point['store']}/{point['number']}/rollback", {}),
            "action": ("operations/checkpoints/rollback", {"which": "last"}),
        }
        assert "still working" in await attempt(way, **spellings)
        assert (setup.workspace / "plan.txt").exists()
        await session.cancel()
        assert not await attempt(way, **spellings)
    assert not (setup.workspace / "plan.txt").exists()


@pytest.mark.parametrize("way", [SHELL, "slash", "page", "tool"])
@pytest.mark.parametrize("verb", ["create", "edit"])
async def test_a_job_inherits_the_limits_of_its_conversation(way, verb, attempt, engine, model):
    session = await engine.new_session(SessionOptions(backend="local", toolsets=("cronjob", "todo"), without=("web",)))
    model.script("Read.")
    await session.run(Input("A stranger's letter.", untrusted=True))
    line, arguments = "/cron add 1h Look.", {"action": "create", "schedule": "1h"}
    if verb == "edit":
        old = await Jobs(engine).create("1h", prompt="Wait.")
        line, arguments = f"/cron edit {old.id} --prompt Look.", {"action": "update", "job_id": old.id}
    assert not await attempt(
        way,
        session,
        shell=f"-r {session.id} -z '{line}'",
        slash=line,
        page=("messages", {"session": session.id, "text": line}),
        tool=("cronjob", arguments | {"prompt": "Look."}),
    )
    (job,) = await Jobs(engine).all()
    assert (job.prompt, job.backend, job.without, job.untrusted) == ("Look.", "local", ("web",), True)
    assert set(job.toolsets) == {"cronjob", "todo"}


@pytest.mark.parametrize("way", ["page", "action"])
async def test_a_job_from_a_form_has_the_toolsets_of_the_dashboard(way, attempt, setup, engine, origin):
    await setup.apply(engine, platform_toolsets={"dashboard": ["todo"]})
    form = {"schedule": "1h", "prompt": "Look."}
    assert not await attempt(way, page=("jobs", form), action=("operations/cron/create", form))
    assert [job.toolsets for job in await Jobs(engine).all()] == [("todo",)]


async def test_a_conversation_cannot_give_a_job_another_back_end(attempt, engine):
    session = await engine.new_session(SessionOptions(backend="docker"))
    assert "runs on docker" in await attempt("slash", session, slash="/cron add 1h --backend local Look.")


@pytest.mark.parametrize("way", ["slash", "action"])
@pytest.mark.parametrize(
    ("role", "line", "path", "form", "refusal"),
    [
        ("guest", "/cron add 1h Hi", "cron/create", {"schedule": "1h", "prompt": "Hi"}, "role"),
        ("member", "/cron add 1h --backend ssh Hi", "cron/create", {"schedule": "1h", "backend": "ssh"}, "owner"),
        ("member", "/rollback last", "checkpoints/rollback", {"which": "last"}, "owner"),
        ("member", "/memory approve all", "memory/approve", {"id": "all"}, "owner"),
        ("member", "/memory show --person owner", "memory/show", {"person": "owner"}, "shell"),
        ("member", "/pairing approve telegram X", "pairing/approve", {"platform": "telegram", "code": "X"}, "owner"),
    ],
)
async def test_a_role_is_refused_alike(way, role, line, path, form, refusal, attempt, engine):
    await People(engine.journal).add(Person("ada", role=role))
    ada = Principal("ada", role=role)
    assert refusal in await attempt(way, who=ada, slash=line, action=(f"operations/{path}", form))
    assert not await Jobs(engine).all()
