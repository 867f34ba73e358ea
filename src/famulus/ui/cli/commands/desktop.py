"""Open the dashboard in a window of its own."""

import click

from famulus.ui.cli.context import current_config


@click.command()
@click.argument("url", required=False)
def command(url: str | None) -> None:
    """Open the dashboard in a window of its own. URL is the address or sign-in link of a Famulus elsewhere."""
    from famulus.ui.dashboard.address import secure_url
    from famulus.ui.dashboard.launching import local_desktop, open_window, run_resident

    if url:
        open_window(current_config(), secure_url(url if "://" in url else f"https://{url}", "The address"))
    else:
        run_resident(current_config(), local_desktop)
