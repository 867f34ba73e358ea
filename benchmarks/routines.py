"""Does the tenth run cost a tenth? Runs five jobs ten times on changing data, whose format changes at the sixth.

Each chore gets a new home and folder. The benchmark plays an owner who switches on the routine that is offered, and
keeps no change that waits. Every message that is delivered is held against the result that the data was made from.
It uses your own model, or one at `--url`. `--record` keeps the model's replies, and `--replay` gives them again.
"""

import argparse
import asyncio
import json
import sys
import tempfile
from contextlib import ExitStack, aclosing
from pathlib import Path
from random import Random

from benchmarks._chores import CHORES
from famulus.app.compose import build_registry
from famulus.config import load_config
from famulus.core.model import Completed
from famulus.core.people import Address
from famulus.engine.engine import Engine
from famulus.engine.loop import TurnRunner
from famulus.engine.operation import Caller
from famulus.features.jobs.jobs import Jobs
from famulus.features.jobs.scheduler import Scheduler
from famulus.features.routines import operations
from famulus.features.skills.review.queue import Reviews
from famulus.journal import Journal
from famulus.journal.ledger import Scope
from famulus.models.catalog import Catalog
from famulus.models.provider import Provider

RUNS, CHANGE_AT = 10, 6
SETTINGS = {
    "agent": {"max_turns": 20, "disabled_toolsets": ["web", "browser"]},
    "spend_limit": {"job": 0.5},
    "cron": {"wrap_response": False},
    "platforms": {"telegram": {"base_url": "http://127.0.0.1:9"}},
}
CHAT = Address("telegram", "1")  # only the outbox is read: no gateway runs, so nothing is sent
ENV = "TELEGRAM_BOT_TOKEN=123456:not-a-real-token\nTELEGRAM_ALLOWED_USERS=1\n"
ROOT = "@ROOT@"
"""In a recording, the chore's temporary folder."""


async def repeat(name, root, url, options):
    """The chore's figures, and the model's replies."""
    home, work = root / "home", root / "work"
    for folder in (home, work):
        folder.mkdir()
    endpoint = {"model": {"provider": "custom", "default": options.model or "fake-model", "base_url": url}}
    (home / "config.yaml").write_text(json.dumps(SETTINGS | (endpoint if url else {})))
    (home / ".env").write_text(ENV)
    config = load_config(home)
    own = config if url else load_config()
    models = Catalog(own, build_registry(own).all(Provider))
    journal, registry = await Journal.open(config), build_registry(config)
    async with aclosing(
        Engine(config, journal, registry, lambda _: models, lambda _: str(work), runner=TurnRunner())
    ) as engine:
        jobs, replies, runs = Jobs(engine, chat=CHAT), overhear(engine, root), []
        prompt, model = " ".join(CHORES[name].__doc__.split()), "" if url else options.model
        job = await jobs.create("every 1d", name=name, prompt=prompt, workdir=str(work), model=model)
        for day in range(1, RUNS + 1):
            judge = CHORES[name](work, Random(f"{name} {day}"), day, day >= CHANGE_AT)
            runs.append(await run_once(engine, jobs, job, judge))
            print(f"{name} {day}: {runs[-1]}", file=sys.stderr)
        routines = await operations.rows(engine)
        return {"runs": runs, "tokens saved": sum(routine.tokens_saved for routine in routines)}, replies


async def run_once(engine, jobs, job, judge):
    before = await tokens(engine)
    run = await engine.shared(Scheduler).see_through((await jobs.run_now(job.id)).id)
    await engine.settle()
    after = await tokens(engine)
    delivered = [d.message.text for d in await engine.journal.outbox.undelivered(0) if d.message.session == run.id]
    await engine.shared(Reviews).run()
    for routine in await operations.rows(engine):
        if routine.state == "offered":
            await operations.on(Caller(engine), routine.id)
    verdict = "missing" if not delivered else "right" if len(delivered) == 1 and judge(delivered[0]) else "wrong"
    return {"tokens": after - before, "review": await tokens(engine) - after, "delivery": verdict}


async def tokens(engine):
    usage = (await engine.journal.ledger.total(Scope())).usage
    return usage.input + usage.output


def overhear(engine, root):
    """A list that gains each of the model's replies."""
    replies, stream = [], engine.meter.stream

    async def recording(*arguments, task="", **more):
        async with aclosing(stream(*arguments, task=task, **more)) as deltas:
            async for delta in deltas:
                if isinstance(delta, Completed):
                    calls = [{"name": c.name, "arguments": c.arguments} for c in delta.message.calls]
                    reply = json.dumps({"task": task, "text": delta.message.text, "calls": calls})
                    replies.append(json.loads(reply.replace(str(root), ROOT)))
                yield delta

    engine.meter.stream = recording
    return replies


def replaying(replies, root):
    """It answers in order, whatever the prompts say, and fails if it is asked more or less often."""
    from tests.fakes.chat import Call, FakeModel, Reply

    replies = json.loads(json.dumps(replies).replace(ROOT, str(root)))
    return FakeModel(*(Reply(reply["text"], [Call(**call) for call in reply["calls"]]) for reply in replies))


async def measure(name, url, options):
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        if options.replay:
            url = stack.enter_context(replaying(json.loads((options.replay / f"{name}.json").read_text()), root)).url
        figures, replies = await repeat(name, root, url, options)
    if options.record:
        options.record.mkdir(parents=True, exist_ok=True)
        (options.record / f"{name}.json").write_text(json.dumps(replies, indent=1, ensure_ascii=False) + "\n")
    return figures


async def main(options):
    """Whether every chore met the mark."""
    names, urls = options.only or list(CHORES), options.url or [""]
    if len(urls) == len(names):
        results = await asyncio.gather(*(measure(*pair, options) for pair in zip(names, urls, strict=True)))
    else:
        results = [await measure(name, urls[0], options) for name in names]
    print("Tokens of each run and of the reviews, the tokens that the routine reports as saved, and right deliveries:")
    print(f"{'chore':9}{''.join(f'{day:7}' for day in range(1, RUNS + 1))} reviews   saved  right")
    met = True
    for name, figures in zip(names, results, strict=True):
        runs = figures["runs"]
        right, reviews = sum(run["delivery"] == "right" for run in runs), sum(run["review"] for run in runs)
        each = "".join(f"{run['tokens']:7,}" for run in runs)
        print(f"{name:9}{each}{reviews:8,}{figures['tokens saved']:8,}{right:4}/{RUNS}")
        met &= right == RUNS and runs[-1]["tokens"] * 10 <= runs[0]["tokens"]
    return met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CHORES, help="these chores")
    parser.add_argument("--model", default="", help="MODEL or PROVIDER:MODEL")
    parser.add_argument("--url", nargs="+", help="an OpenAI-compatible endpoint, or one for each chore to run at once")
    parser.add_argument("--record", type=Path, metavar="FOLDER")
    parser.add_argument("--replay", type=Path, metavar="FOLDER")
    sys.exit(0 if asyncio.run(main(parser.parse_args())) else 1)
