"""Is your model good enough? Gives it twenty everyday errands, and grades the outcome in code.

Each errand gets a new home and folder, so your own are not touched. Only your model's settings and keys are used. A
hosted model costs a few cents, which are printed but not booked to your own spending.

A set is a TOML file with a table for each errand. `say` lists messages that each start a new conversation, and `files`
and `skills` are there from the start. It is done if the last answer matches every regex in `answer` and none in
`never`, and the command `check` succeeds in the folder, with the jobs as JSON in $JOBS.
"""

import argparse
import asyncio
import json
import re
import sys
import tempfile
import time
import tomllib
from contextlib import aclosing
from pathlib import Path

from famulus.app.compose import build_registry
from famulus.config import load_config
from famulus.core.errors import FamulusError
from famulus.core.host import Command
from famulus.core.messages import AssistantMessage, ToolResult
from famulus.core.people import OWNER
from famulus.engine.engine import Engine
from famulus.engine.loop import TurnRunner
from famulus.features.jobs import views
from famulus.features.jobs.jobs import Jobs
from famulus.features.usage.spending import cost_in_words
from famulus.hosts.run import run
from famulus.journal import Journal
from famulus.journal.ledger import Scope
from famulus.models.catalog import Catalog
from famulus.models.provider import Provider
from famulus.support.text import one_line, read_text

SETTINGS = {"agent": {"max_turns": 12, "disabled_toolsets": ["web", "browser"]}, "spend_limit": {"session": 0.5}}


async def attempt(errand, own, options):
    """Whether it was done, and what it cost."""
    with tempfile.TemporaryDirectory() as folder:
        home, work = Path(folder, "home"), Path(folder, "work")
        lay_out(home, {"config.yaml": json.dumps(SETTINGS | {"model": {"max_tokens": own.settings.model.max_tokens}})})
        lay_out(home / "skills", errand.get("skills", {}))
        lay_out(work, errand.get("files", {}))
        config, providers = load_config(home), build_registry(own).all(Provider)
        journal, registry = await Journal.open(config), build_registry(config)
        async with aclosing(
            Engine(
                config, journal, registry, lambda _: Catalog(own, providers), lambda _: str(work), runner=TurnRunner()
            )
        ) as engine:
            for message in errand["say"]:
                session = await engine.new_session()
                await session.configure(model=options.model, reasoning_effort=own.settings.agent.reasoning_effort or "")
                end = await session.run(message)
                if end.status == "failed" and end.fault not in (
                    "overflow",
                    "truncated",
                ):  # no fault of the model's wits
                    raise FamulusError(end.text)
                if options.verbose:
                    show(message, await session.history())
            return await is_done(errand, end.text, session), await journal.ledger.total(Scope())


def lay_out(folder, files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


async def is_done(errand, answer, session):
    jobs = await views.job_rows(session.engine, await Jobs(session.engine, OWNER, None).all())
    check = Command(errand.get("check", "true"), env={"JOBS": json.dumps(jobs)})
    checked = await run(await session.host(), check, timeout=20)  # in the sandbox, since it runs what the model wrote
    said = all(re.search(pattern, answer, re.IGNORECASE) for pattern in errand.get("answer", []))
    slipped = any(re.search(pattern, answer, re.IGNORECASE) for pattern in errand.get("never", []))
    return said and not slipped and checked.exit_code == 0


def show(message, history):
    print(f"  > {message}")
    for body in (entry.body for entry in history):
        if isinstance(body, AssistantMessage):
            print("   ", one_line(" ".join([body.text, *(f"{c.name} {c.arguments}" for c in body.calls)]), 300))
        elif isinstance(body, ToolResult):
            print("     ", one_line(body.text, 200))


async def main(options):
    own, everything = load_config(), tomllib.loads(read_text(options.set))
    errands = {name: errand for name, errand in everything.items() if any(word in name for word in options.only)}
    done, tokens, dollars = 0, 0, 0.0
    for name, errand in errands.items():
        began = time.monotonic()
        passed, total = await attempt(errand, own, options)
        used, took = total.usage.input + total.usage.output, time.monotonic() - began
        done, tokens, dollars = done + passed, tokens + used, dollars + total.cost
        print(f"{name:14} {'done' if passed else 'FAILED':6} {used:7,} tokens {took:5.0f} s  {cost_in_words(total)}")
    each = f", {tokens // done:,} tokens for each done" if done else ""
    print(f"{done} of {len(errands)} done{each}{f', ${dollars:.2f} in all' if dollars else ''}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", nargs="?", default="", help="provider:model, if not your main one")
    parser.add_argument("--set", type=Path, default=Path(__file__).with_suffix(".toml"))
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="those with a word in their name")
    parser.add_argument("-v", "--verbose", action="store_true", help="show each call and answer")
    try:
        asyncio.run(main(parser.parse_args()))
    except (FamulusError, OSError, tomllib.TOMLDecodeError) as error:
        sys.exit(str(error))
