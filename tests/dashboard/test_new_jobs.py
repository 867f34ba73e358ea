"""A job that is made on the dashboard gets what it needs with one tap."""

import json
import re

from famulus.safety.grants import Grants

PROMPT = "POST to https://a.example/in"


def button_in(html, action):
    return json.loads(re.search(rf"{action}\" data-values='(.+?)'", html)[1])


async def granted(engine):
    return [(grant.subject, bool(grant.job)) for grant in await Grants(engine.journal).all()]


async def test_on_its_page(owner, engine):
    path = (await owner.do("jobs", schedule="every 2h", prompt=PROMPT))["go"]
    await owner.do(f"{path[1:]}/allow", 404, grant="folder /")
    await owner.do(f"{path[1:]}/allow", **button_in((await owner.get(path)).text, "/allow"))
    assert await granted(engine) == [("a.example", True)]
    assert "Allow for this job" not in (await owner.get(path)).text


async def test_in_a_chat(owner, engine):
    made = await owner.do("messages", text=f"/cron add 1d {PROMPT}")
    await owner.do("messages", **button_in(made["html"], "/messages"))
    assert await granted(engine) == [("a.example", True)]


async def test_in_the_form_of_its_command(owner, engine):
    form = {"schedule": "every 2h", "prompt": PROMPT}
    made = await owner.post("/api/operations/cron/create", data=form, headers={"X-Famulus-Page": "1"})
    await owner.do("operations/allow/host", **button_in(made.json()["html"], "/operations/allow/host"))
    assert await granted(engine) == [("a.example", True)]
