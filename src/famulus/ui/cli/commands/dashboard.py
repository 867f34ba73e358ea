"""Open the dashboard in a browser."""

import click

from famulus.ui.cli.context import current_config, with_engine
from famulus.ui.cli.output import say


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), help="Instead of dashboard.port. 0 takes a free one.")
@click.option("--host", default="", metavar="ADDRESS", help="Instead of dashboard.host.")
@click.option("--no-open", is_flag=True, help="Only print the sign-in link.")
@click.option("--user", default="owner", metavar="PERSON", help="Make the link for someone in `famulus users`.")
@click.option("--sign-out-all", is_flag=True, help="Sign every browser out, and make unused links worthless.")
def command(port: int | None, host: str, no_open: bool, user: str, sign_out_all: bool) -> None:
    """Serve the dashboard, and print a link that signs you in. If it is running already, only print a new link."""
    from famulus.ui.dashboard.launching import dashboard, run_resident
    from famulus.ui.dashboard.login_sessions import LoginSessions

    if sign_out_all:
        with_engine(lambda engine: LoginSessions(engine).end_all())
        return say("Everyone is signed out.")
    browse = not no_open and user == "owner"
    return run_resident(current_config(), lambda engine: dashboard(engine, host, port, user, browse=browse))
