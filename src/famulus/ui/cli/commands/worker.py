"""Run turns from a journal in PostgreSQL, beside any number of other workers."""

import click

from famulus.core.errors import BadInput
from famulus.support.extras import needs_extra
from famulus.ui.cli.context import current_config, debugging


@click.command()
@click.option("--concurrency", type=click.IntRange(1), default=100, show_default=True, help="Conversations at once.")
@click.option("--metrics-port", type=click.IntRange(1, 65535), help="Serve Prometheus metrics on this port.")
@click.option("--metrics-host", default="127.0.0.1", show_default=True, help="The address to serve them on.")
@click.option("-q", "--quiet", is_flag=True, help="Log only to logs/worker.log.")
def command(concurrency: int, metrics_port: int | None, metrics_host: str, quiet: bool) -> None:
    """Run turns from a journal in PostgreSQL, beside any number of other workers, until stopped."""
    import asyncio

    from famulus.app.logs import start_logging

    config = current_config()
    if not config.settings.journal.url:
        raise BadInput("Workers need a journal in PostgreSQL. `famulus journal move URL` moves it there.")
    with needs_extra("cluster"):
        from famulus.cluster.worker import serve

    start_logging(config, "worker", debug=debugging(), stderr=not quiet)
    metrics_at = (metrics_host, metrics_port) if metrics_port else None
    asyncio.run(serve(config, concurrency=concurrency, metrics_at=metrics_at))
