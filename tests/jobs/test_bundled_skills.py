"""The bundled skills' advice, followed with the real tools and the real command."""

import re
from pathlib import Path

import click
import pytest

from famulus.features import skills
from famulus.ui.cli.root import root
from tests.fakes.chat import Call, Loopback
from tests.helpers import said, use

BUNDLED = Path(skills.__file__).parent / "bundled"


def quoted(skill, pattern):
    return re.findall(pattern, (BUNDLED / skill / "SKILL.md").read_text())


class Shop(Loopback):
    stock = "Sold out"

    def handle(self, exchange):
        exchange.answer(f"<p>Kettle</p><p>{self.stock}</p>".encode(), headers={"Content-Type": "text/html"})


async def test_the_briefing_is_scheduled_as_its_skill_says(session, model, jobs, clock, sent):
    (schedule,) = quoted("daily-briefing", r"a schedule such as `(.*?)`")
    job = {"schedule": schedule, "prompt": "Leeds, chess.", "skills": ["daily-briefing"], "deliver": "telegram"}
    assert "07:30" in (await use(session, model, "cronjob", action="create", **job)).text
    model.script("Rain.")
    await clock.pass_(minutes=20)
    assert "Keep it to one phone screen" in said(model.requests[-1])
    assert await sent() == [("telegram:1", "**Leeds, chess.**\n\nRain.")]


async def test_a_reminder_made_as_the_skill_says_costs_nothing(session, model, jobs, clock, sent):
    (action,) = quoted("scheduling", r"the action `(\w+)`, which")
    await use(session, model, "cronjob", action=action, schedule="30m", prompt="Tea!")
    await clock.pass_(minutes=30)
    assert (await sent(), len(model.requests)) == ([("telegram:1", "Tea!")], 2)


@pytest.mark.slow
async def test_a_page_is_watched_from_one_run_to_the_next(session, model, jobs, clock, famulus):
    async def run():
        def respond(body):
            if printed := [message["content"] for message in body["messages"] if message["role"] == "tool"]:
                return printed[0] or "[SILENT]"
            command = re.search(r"python3 .*", said(body))[0].replace("URL", shop.origin)
            return Call("terminal", {"command": command.replace("REGEX", "in stock|sold out")})

        model.respond = respond
        await clock.pass_(minutes=61)
        return said(model.requests[-1], "tool")

    with Shop() as shop:
        famulus("allow", "host", shop.origin.removeprefix("http://"))
        job = {"schedule": "hourly", "prompt": f"Watch the kettle at {shop.origin}", "skills": ["watch-page"]}
        assert not (await use(session, model, "cronjob", action="create", **job)).is_error
        assert "First look" in await run()
        assert "Sold out" not in await run()
        shop.stock = "In stock"
        assert "-Sold out\n+In stock" in await run()


def test_the_skill_about_famulus_names_only_real_commands():
    for line in quoted("famulus", r"`famulus ([a-z][^`]*)`"):
        command = root
        for word in line.split():
            if isinstance(command, click.Group) and word.islower() and not word.startswith("-"):
                command = command.get_command(click.Context(command), word)
                assert command, line
