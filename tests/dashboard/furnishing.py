"""A home that has been lived in, so that every page has something to show and every button is there."""

import re

from famulus.chat.pairing import Pairing
from famulus.core.channel import Incoming
from famulus.core.entries import Input
from famulus.engine.operation import Caller
from famulus.features.approvals import operations as approvals
from famulus.features.jobs import operations as jobs
from famulus.features.jobs.scheduler import Scheduler
from famulus.features.memory import operations as memory
from famulus.features.skills import operations as skills
from famulus.features.undo import operations as undo
from tests.dashboard.visiting import PAGES
from tests.fakes.chat import Call, Loopback
from tests.helpers import eventually, use

SKILL = "---\nname: rye-bread\ndescription: Bake rye bread. Use when asked for a loaf.\n---\nKnead.\n"
LONG_COMMAND = "ls -la . && echo 'sorting the holiday photos by the day on which they were taken' && echo the-very-end"


class Holidays(Loopback):
    """A calendar's feed."""

    def __init__(self):
        super().__init__()
        self.url = f"{self.origin}/holidays.ics"

    def handle(self, exchange):
        if exchange.path != "/holidays.ics":
            return exchange.answer({}, 404)
        return exchange.answer(b"BEGIN:VCALENDAR\r\nVERSION:2.0\r\nPRODID:test\r\nEND:VCALENDAR\r\n")


async def asking(engine, model, what, **info):
    """A new conversation that waits for the approval of `shred`."""
    session = await engine.new_session(**info)
    model.script(Call("shred", {"what": what}))
    await session.submit(Input(f"Shred the {what}", attended=True))
    await eventually(session.open_question)
    return session


async def knocking(engine, user="9001", name="Rui"):
    """Gives the code that a stranger on Telegram is sent."""
    await Pairing(engine.journal).offer_code("telegram", Incoming(user, user, user, user_name=name, direct=True))
    sent = [each.message for each in await engine.journal.outbox.undelivered(0) if each.message.to.chat == user]
    return re.search("`(\\w{8})`", sent[-1].text)[1]


async def furnish(engine, model, setup):
    """Gives the address of every page."""
    caller = Caller(engine)
    chat = await engine.new_session(source="dashboard", title="Plans for Zanzibar")
    await use(chat, model, "terminal", command=LONG_COMMAND)
    await use(chat, model, "write_file", path="packing.md", content="Sun hat\nPassport\n")
    await use(chat, model, "write_file", path="budget.csv", content="flights,840\n")
    await undo.rollback(caller, "last")
    await use(chat, model, "skill_manage", action="create", name="rye-bread", content=SKILL)
    await use(chat, model, "memory", action="add", target="user", content="Lives in Lisbon, and cycles to work.")
    await memory.edit(caller, "user", "Likes green tea.")
    await skills.save(caller, "rye-bread", SKILL + "Let it rest overnight.\n")
    await setup.apply(
        engine,
        skills={"write_approval": True},
        mcp_servers={"notes": {"url": "http://127.0.0.1:9/mcp", "enabled": False, "headers": {"X-Auth": "sesame"}}},
    )
    await use(chat, model, "skill_manage", action="create", name="flatbread", content=SKILL.replace("rye-", "flat"))
    await approvals.allow_host(caller, "127.0.0.1:9")

    job = (await jobs.create(caller, "weekdays at 7:30", "Sum up the weather and my day", name="Morning briefing")).data
    await jobs.create(caller, "0 18 * * SUN", "Water the plants", name="Plants", no_agent=True)
    model.script("Sunny and 21 degrees. You have **two** meetings.")
    run = (await jobs.run(Caller(engine, way="slash"), job["id"])).data
    await engine.shared(Scheduler).see_through(run["id"])

    await Pairing(engine.journal).approve("telegram", await knocking(engine, "9000", "Marit"))
    await knocking(engine)
    waiting = await asking(engine, model, "old drafts", source="dashboard", title="Tidying the desk")
    (setup.home / "logs").mkdir(exist_ok=True)
    (setup.home / "logs/agent.log").write_text("2026-01-02 03:04:05,006 WARNING famulus[1]: The provider was slow.\n")
    model.always("Done.")
    others = [f"/chat/{chat.id}", f"/chat/{waiting.id}", f"/jobs/{job['id']}", "/skills/rye-bread"]
    return [*PAGES, *others, "/settings?section=models", "/settings?section=secrets"]
