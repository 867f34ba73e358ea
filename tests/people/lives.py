"""People with something of their own in every store, all of it marked."""

from dataclasses import dataclass
from pathlib import Path

from famulus.core.entries import Input
from famulus.core.messages import Attachment, ToolResult, UserMessage
from famulus.core.people import OWNER, Address, Principal
from famulus.engine.engine import Session
from famulus.features.jobs.jobs import Jobs
from famulus.features.memory.store import Memory
from famulus.safety.grants import Grant, Grants
from famulus.safety.people import People, Person
from tests.fakes.chat import Call
from tests.helpers import bodies

ADA, BO, GUS = Principal("ada"), Principal("bo"), Principal("gus", role="guest")
CHATS = {
    OWNER.id: Address("telegram", "1"),
    **{p.id: Address("telegram", str(n)) for n, p in enumerate((ADA, BO, GUS), 2)},
}


@dataclass
class Life:
    """`secret` is in all that they own, and in no name by which another could ask for it."""

    who: Principal
    secret: str
    session: Session
    files: dict[str, Path]
    job: str
    change: int
    process: str
    message: int


async def conversation(engine, who, **info):
    return await engine.new_session(person=who.id, source="telegram", **info)


async def calls(session, model, who, *made):
    """The results of these calls, made in one turn."""
    before = len(await bodies(session, ToolResult))
    model.script(*made, "Done.")
    end = await session.run(Input("Go on.", principal=who, reply_to=CHATS[who.id], attended=False))
    assert end.status == "done", end
    return (await bodies(session, ToolResult))[before:]


async def live(engine, model, who):
    secret, config = f"zebra{who.id}xyzzy", engine.config.for_person(who.id)
    if who != OWNER and not await People(engine.journal).get(who.id):
        await People(engine.journal).add(Person(who.id, role=who.role))
    session = await conversation(engine, who, title=f"Diary {secret}")
    (letter := config.own.files / "chat" / "letter.txt").parent.mkdir(parents=True, exist_ok=True)
    letter.write_text(f"diary {secret}")
    model.script("Noted.")
    await session.run(Input(f"Dear diary: {secret}.", (Attachment(str(letter), "text/plain", "letter.txt"),), who))
    skill = f"---\nname: diary-{who.id}\ndescription: Keeps the diary {secret}.\n---\nWrite {secret}."
    write = f"echo diary {secret} | tee $TMPDIR/draft.txt >> diary.txt; yes {secret} | head -2000"
    results = await calls(
        session,
        model,
        who,
        Call("memory", {"action": "add", "target": "user", "content": f"Keeps a diary: {secret}."}),
        Call("skill_manage", {"action": "create", "name": f"diary-{who.id}", "content": skill}),
        Call("todo", {"todos": [{"id": "1", "content": secret, "status": "pending"}]}),
        Call("write_file", {"path": "diary.txt", "content": f"diary {secret}"}),
        Call("terminal", {"command": write}),
        Call("terminal", {"command": "cat diary.txt", "background": True, "notify_on_complete": False}),
    )
    assert not any(result.is_error or result.exit_code for result in results), results
    job = await Jobs(engine, who).create("every 1h", prompt=f"Read out {secret}", name=f"diary {secret}")
    await Grants(engine.journal).add(Grant(f"grant{who.id}", "terminal", f"rm {secret}", "", who.id, False, "", 0))
    host = await session.host()
    files = {
        "workspace": Path(host.workspace, "diary.txt"),
        "temp": Path(host._sandbox.boundary.temp.path, "draft.txt"),
        "attachment": letter,
        "output": next((config.own.files / session.id).iterdir()),
        "profile": config.own.memories / "USER.md",
        "skill": config.own.skills / f"diary-{who.id}" / "SKILL.md",
    }
    assert all(secret in path.read_text() for path in files.values())
    change = (await Memory(config, engine.journal).changes(person=who.id))[-1].id
    process = results[-1].text.split("session_id ")[1].split(".")[0]
    message = next(entry.seq for entry in await session.history() if isinstance(entry.body, UserMessage))
    return Life(who, secret, session, files, job.id, change, process, message)
