"""Let other services start a turn or a job, by signed HTTP requests."""

import os
import time

import click

from famulus.chat.gateway_status import NO_GATEWAY, gateway_running
from famulus.core.errors import FamulusError
from famulus.core.jobs import Job
from famulus.engine.engine import Engine
from famulus.features.jobs.subscriptions import Subscription, Subscriptions
from famulus.gateway.http import signatures
from famulus.gateway.http.endpoints import webhook_address, webhook_endpoint
from famulus.ui.cli.context import pass_engine, with_engine
from famulus.ui.cli.frame import Verbs
from famulus.ui.cli.output import json_option, print_json, print_listing, say, warn


@click.group(cls=Verbs, default="list")
def command() -> None:
    """Let other services start a turn or a job, by signed HTTP requests."""


@command.command()
@click.argument("name")
@click.option("--prompt", default="", help="What to do. {a.b} stands for that field of the payload.")
@click.option("--job", default="", help="Run this job instead, with the payload as context.")
@click.option("--events", default="", metavar="LIST", help="Only these events, such as issues,push.")
@click.option("--deliver", default="", metavar="TARGETS", help="As for `cron create`. By default your home channel.")
@click.option("--deliver-chat-id", default="", hidden=True)
@click.option("--deliver-only", is_flag=True, help="Deliver the filled-in prompt, without a model.")
@click.option("--skills", default="", metavar="LIST", help="Load these skills first.")
@click.option("-t", "--toolsets", default="", metavar="LIST", help="Only these toolsets.")
@click.option("-m", "--model", default="")
@click.option("--secret", default="", help="By default WEBHOOK_SECRET, or else a new one.")
@click.option("--description", default="")
@json_option
def subscribe(name: str, job: str, deliver_only: bool, as_json: bool, **given: str) -> None:
    """Make or replace a webhook, and print its URL and secret."""
    deliver = ":".join(filter(None, (given["deliver"], given["deliver_chat_id"])))
    task = Job(
        prompt=given["prompt"],
        no_agent=deliver_only,
        deliver={"": "origin", "log": "local"}.get(deliver, deliver),
        skills=_listed(given["skills"]),
        toolsets=_listed(given["toolsets"]) or None,
        model=given["model"],
    )
    if job and task != Job(deliver="origin"):
        raise click.UsageError("With --job, the job's own prompt, targets, skills, toolsets and model apply.")
    if deliver_only and not task.prompt:
        raise click.UsageError("--deliver-only needs --prompt, which is the message.")
    wanted = Subscription(name, given["secret"], _listed(given["events"]), given["description"], job, task)

    async def work(engine: Engine) -> None:
        added = await Subscriptions(engine).add(wanted)
        if as_json:
            print_json(_row(engine, added) | {"secret": added.secret or None})
        else:
            say(f"URL:    {_url(engine, added)}\nSecret: {added.secret or 'the one in WEBHOOK_SECRET'}")
        if obstacle := _obstacle(engine):
            warn(obstacle)

    with_engine(work)


@command.command("list")
@json_option
@pass_engine
async def list_(engine: Engine, as_json: bool) -> None:
    """Show the webhooks, without their secrets."""
    rows = [_row(engine, subscription) for subscription in await Subscriptions(engine).all()]
    columns = ("name", "url", "events", "job", "deliver", "description")
    print_listing(rows, columns, as_json=as_json, empty="There are no webhooks.")


@command.command()
@click.argument("name")
def remove(name: str) -> None:
    """Delete a webhook."""
    with_engine(lambda engine: Subscriptions(engine).remove(name))
    say(f"Removed {name}.")


@command.command()
@click.argument("name")
@click.option("--payload", default='{"message": "A test from `famulus webhook test`."}', help="The body to send.")
def test(name: str, payload: str) -> None:
    """Send the running gateway a signed request, which really sets the webhook off."""
    import httpx2

    from famulus.support.http import client_for

    async def work(engine: Engine) -> str:
        subscriptions = Subscriptions(engine)
        subscription, body = await subscriptions.find(name), os.fsencode(payload)
        headers = signatures.sign(subscriptions.secret(subscription), os.urandom(12).hex(), body, time.time())
        headers["x-webhook-event"] = next(iter(subscription.events), "test")
        url = _url(engine, subscription)
        if obstacle := _obstacle(engine):
            raise FamulusError(obstacle)
        try:
            async with client_for(url, {}) as client:
                reply = await client.post(url, content=body, headers=headers)
        except httpx2.HTTPError as error:
            raise FamulusError(f"{url} did not answer: {error}. `famulus gateway status` may say why.") from error
        if reply.status_code != 202:
            raise FamulusError(f"{url} answered {reply.status_code}: {reply.text[:500]}")
        return str(reply.json()["run"])

    say(f"Accepted as the run {with_engine(work)}. `famulus cron runs` shows how it went.")


command.add_command(subscribe, "add")
command.add_command(remove, "rm")


def _listed(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


def _url(engine: Engine, subscription: Subscription) -> str:
    return f"{webhook_address(engine.config).origin}/webhooks/{subscription.name}"


def _row(engine: Engine, subscription: Subscription) -> dict[str, object]:
    return {
        "name": subscription.name,
        "url": _url(engine, subscription),
        "events": subscription.events,
        "description": subscription.description,
        "job": subscription.job or None,
        "prompt": None if subscription.job else subscription.task.prompt,
        "deliver": None if subscription.job else subscription.task.deliver,
    }


def _obstacle(engine: Engine) -> str:
    if not webhook_endpoint(engine.config):
        return f"Webhooks are off. Put WEBHOOK_ENABLED=true in {engine.config.home.env}."
    return "" if gateway_running(engine.config.home) else NO_GATEWAY
