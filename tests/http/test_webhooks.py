import asyncio
import hmac
import json
import subprocess
import sys
import time
from urllib.parse import urlencode

import pytest

from famulus.app.compose import open_engine
from famulus.chat.gateway_status import set_paused
from famulus.core.entries import Taken
from famulus.core.errors import BadInput, Refused, StorageError
from famulus.core.jobs import Job
from famulus.features.jobs import subscriptions
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.scheduler import Scheduler
from famulus.features.jobs.subscriptions import Subscription, Subscriptions
from famulus.gateway.http import signatures
from famulus.journal.jobs import JobStore
from tests.fakes.chat import Reply
from tests.helpers import bodies, eventually, said

SECRET = "a secret for the tests"
ISSUE = json.dumps({"issue": {"title": "It leaks", "labels": ["bug"]}}).encode()


def github(body, secret=SECRET, event="issues"):
    signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
    return {"X-Hub-Signature-256": f"sha256={signature}", "X-GitHub-Event": event}


def timestamped(body, age=0):
    timestamp = str(int(time.time() - age))
    signature = hmac.new(SECRET.encode(), f"{timestamp}.".encode() + body, "sha256").hexdigest()
    return {"X-Webhook-Timestamp": timestamp, "X-Webhook-Signature": signature}


@pytest.fixture
def hook(engine, serve, client):
    """Subscribes, and gives a function that posts there."""

    async def subscribe(rate="100", **fields):
        origin = await serve("webhook", RATE_LIMIT=rate)
        await Subscriptions(engine).add(Subscription("issues", SECRET, **fields))
        return lambda body, headers: client.post(f"{origin}/webhooks/issues", content=body, headers=headers)

    return subscribe


def test_the_published_examples_of_github_and_svix():
    digest = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    headers = {"x-hub-signature-256": f"sha256={digest}"}
    assert list(signatures.verify("It's a Secret to Everybody", headers, b"Hello, World!", 0)) == [digest]
    secret, body, at = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", b'{"test": 2432232314}', 1614265330
    headers = signatures.sign(secret, "msg_p5jXN8AQM9LWM0D4loKWxJek", body, at)
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
    assert signatures.verify(secret, headers, body, at + 299)
    with pytest.raises(Refused, match="timestamp"):
        signatures.verify(secret, headers, body, at + 301)


async def test_an_accepted_webhook_is_a_run_that_any_process_can_finish(hook, setup, model):
    model.script("ok")
    (setup.home / "memories").mkdir()
    (setup.home / "memories" / "USER.md").write_text("Is allergic to quinces.")
    post = await hook(task=Job(prompt="Triage {issue.title} ({issue.labels.0}, {absent})."))
    reply = await post(ISSUE, github(ISSUE))
    assert reply.status_code == 202 and not model.requests
    async with open_engine(setup.config()) as other:
        assert await other.shared(Scheduler).tick() == [reply.json()["run"]]
        session = await other.session(reply.json()["run"])
        assert [taken.input.untrusted for taken in await bodies(session, Taken)] == [True]
    assert (session.info.source, session.info.job) == ("webhook", "webhook:issues")
    assert "Triage It leaks (bug, {absent})." in said(model.requests[0]) and ISSUE.decode() in said(model.requests[0])
    assert "quinces" not in str(model.requests)


async def test_bad_signatures_and_replays_start_nothing(hook, engine):
    post = await hook()
    wrong = [{}, github(ISSUE, "wrong"), github(ISSUE + b" "), timestamped(ISSUE, 400), timestamped(ISSUE, -400)]
    wrong += [{"X-Hub-Signature-256": "é".encode()}, timestamped(ISSUE) | {"X-Webhook-Timestamp": ""}]
    assert {(await post(ISSUE, headers)).status_code for headers in wrong} == {401}
    fresh, now = timestamped(ISSUE), time.time()
    for first, again in (
        (github(ISSUE), github(ISSUE) | {"X-GitHub-Delivery": "another"}),
        (fresh, fresh | {"X-Webhook-Signature": fresh["X-Webhook-Signature"].upper()}),
        (signatures.sign(SECRET, "m1", ISSUE, now), signatures.sign(SECRET, "m1", ISSUE, now + 5)),
    ):
        replies = await asyncio.gather(post(ISSUE, first), post(ISSUE, again))
        assert sorted(reply.json()["status"] for reply in replies) == ["accepted", "duplicate"]
    assert len(await JobStore(engine.journal.db).runs()) == 3


async def test_events_are_filtered_and_forms_are_read(hook, engine, model):
    post = await hook(events=("issues",), task=Job(prompt="New: {issue.title}", no_agent=True))
    assert (await post(ISSUE, github(ISSUE, event="push"))).json()["status"] == "ignored"
    form = urlencode({"payload": ISSUE}).encode()
    await post(form, github(form))
    await engine.shared(Scheduler).tick()
    assert [run.output for run in await JobStore(engine.journal.db).runs()] == ["New: It leaks"] and not model.requests


async def test_a_field_that_is_only_delivered_is_whole(hook, engine):
    post, body = await hook(task=Job(prompt="{log}", no_agent=True)), json.dumps({"log": "a" * 3000}).encode()
    await post(body, github(body))
    await engine.shared(Scheduler).tick()
    assert [run.output for run in await JobStore(engine.journal.db).runs()] == ["a" * 3000]


async def test_it_can_set_off_a_job(hook, engine, model):
    model.script("ok", "ok")
    jobs = Jobs(engine)
    job = await jobs.create("1d", prompt="Deploy.", name="deploy")
    post = await hook(job="deploy")
    for body in (b"first", b"second"):
        await post(body, timestamped(body))
    await engine.shared(Scheduler).tick()
    assert ["first" in said(request) for request in model.requests] == [True, False]
    assert await jobs.find(job.id) == job
    await jobs.pause(job.id)
    assert (await post(ISSUE, github(ISSUE))).status_code == 503


async def test_limits_and_a_pause_leave_a_request_free_to_come_again(hook, engine, monkeypatch):
    async def answer(body):
        reply = await post(body, github(body))
        return reply.status_code, reply.headers.get("retry-after")

    async def full_disk(*args, **options):
        raise StorageError("The disk is full.")

    post = await hook(rate="4")
    assert await answer(b" " * (2**20 + 1)) == (413, None)
    await set_paused(engine.journal, True)
    assert await answer(b"one") == (503, "60")
    await set_paused(engine.journal, False)
    with monkeypatch.context() as patch:
        patch.setattr(JobStore, "queue", full_disk)
        assert await answer(b"one") == (503, "60")
    assert await answer(b"one") == (202, None)
    with monkeypatch.context() as patch:
        patch.setattr(subscriptions, "BACKLOG", 1)
        assert await answer(b"two") == (429, "60")
    assert [(await answer(body))[0] for body in (b"two", b"three")] == [202, 429]


async def test_a_bad_subscription_is_refused(engine):
    for bad in (Subscription("a/b"), Subscription("ok", task=Job(deliver="nowhere"))):
        with pytest.raises(BadInput):
            await Subscriptions(engine).add(bad)


@pytest.mark.slow
async def test_the_commands_and_a_gateway_that_is_killed(famulus, setup, model, free_port, is_up):
    setup.env |= {"WEBHOOK_ENABLED": "true", "WEBHOOK_PORT": str(port := free_port())}
    made = json.loads(famulus("webhook", "subscribe", "Door", "--events", "open", "--json").stdout)
    assert made["url"] == f"http://127.0.0.1:{port}/webhooks/door" and len(made["secret"]) > 32
    assert made["secret"] not in famulus("webhook", "list", "--json").stdout
    assert "No gateway" in famulus("webhook", "test", "door", check=False).stderr
    model.script(Reply("Never seen.", delay=120), "The door opened.")
    for requests in (1, 2):
        with subprocess.Popen([sys.executable, "-m", "famulus", "gateway", "run"], env=setup.env) as gateway:
            try:
                await eventually(lambda: is_up(f"http://127.0.0.1:{port}"))
                if requests == 1:
                    famulus("webhook", "test", "door")
                    await eventually(lambda: model.requests)
                else:
                    await eventually(lambda: "The door opened." in famulus("cron", "runs", "--json").stdout)
            finally:
                gateway.kill()
    famulus("webhook", "remove", "door")
    assert len(model.requests) == 2 and famulus("webhook", "list", "--json").stdout == "[]\n"
