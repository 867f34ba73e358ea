"""Connect your own mail, calendars and contacts."""

import asyncio
from typing import cast

import click

from famulus.core.config import Config
from famulus.features.accounts import adding, oauth
from famulus.features.accounts.providers import PROVIDERS
from famulus.ui.cli.context import current_config, with_engine
from famulus.ui.cli.frame import Verbs
from famulus.ui.cli.output import interactive, read_secret, say, warn
from famulus.ui.models.questions import ask, ways_to_sign_in


@click.group(cls=Verbs, default="list")
def command() -> None:
    """Connect your own mail, calendars and contacts."""


@command.command("add")
@click.argument("name")
@click.option("--address", help="Your mail address. With no server given, they are found from it.")
@click.option("--provider", type=click.Choice(list(PROVIDERS)), help="Who hosts it, if the address does not say.")
@click.option("--imap", metavar="URL", help="Such as imaps://imap.example.org.")
@click.option("--smtp", metavar="URL", help="Such as smtps://smtp.example.org.")
@click.option("--calendar", metavar="URL", help="A CalDAV server, one calendar on it, or an ICS feed.")
@click.option("--contacts", metavar="URL", help="A CardDAV server, or one address book on it.")
@click.option("--user", help="The login, if it is not the address.")
@click.option("--full-name", help="Shown beside the address in mail that is sent.")
@click.option("--client-id", default="", help="Sign in at Google or Microsoft with this OAuth client of yours.")
@click.option("--no-browser", is_flag=True, help="Only print the address to open.")
def add(name: str, client_id: str, no_browser: bool, **options: str | None) -> None:
    """Connect an account, or change one. The password comes from stdin or a hidden prompt. With no options it asks."""
    config = current_config()
    plan = _plan(config, name, {key: value for key, value in options.items() if value})
    if not client_id and (earlier := oauth.signed_in(config, plan.name)):
        client_id = earlier.client_id
    if not client_id and interactive() and plan.provider and plan.provider.issuer:
        say(plan.advice)
        client_id = ask("Your OAuth client's id, or nothing to use a password", "")
    if client_id:
        is_google = plan.with_oauth().settings.sign_in == "google"
        client = oauth.Client(client_id, read_secret("The client's secret") if is_google else "")
        ways = ways_to_sign_in(config, browser=not no_browser)
        result = with_engine(lambda engine: adding.sign_in(engine, plan, client, *ways))
    else:
        has_login = plan.settings.user or plan.settings.address
        if has_login and interactive() and not (plan.provider and plan.provider.issuer):
            say(plan.advice)
        password = read_secret("Password") if has_login else ""
        result = with_engine(lambda engine: adding.save(engine, plan, password=password))
    say(result.text)
    for warning in result.warnings:
        warn(warning)


def _plan(config: Config, name: str, given: dict[str, str]) -> adding.Plan:
    def planned() -> adding.Plan:
        return asyncio.run(adding.plan(config, name, cast(adding.Wishes, given)))

    if interactive() and not given and name.lower() not in config.settings.accounts:
        answer = ask("Your mail address, or the address of a calendar")
        given = (
            {"calendar": answer, "user": ask("Its login, if it has one", "")} if "/" in answer else {"address": answer}
        )
    try:
        plan = planned()
    except adding.ServersUnknown:
        if not interactive():
            raise
        say("Its servers could not be found. Your provider's help pages name them.")
        questions = {"imap": "IMAP server", "smtp": "SMTP server", "calendar": "CalDAV", "contacts": "CardDAV"}
        given |= {use: ask(f"{question}, if any", "") for use, question in questions.items()}
        plan = planned()
    if plan.found:  # Show where the password will go before it is asked for.
        say("\n".join(f"{use}: {url}" for use in adding.SERVERS if (url := getattr(plan.settings, use))))
    return plan
