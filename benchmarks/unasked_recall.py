"""What recall adds to a message unasked: how often it is the evidence, how often it is not needed, and its delay.

    python -m benchmarks unasked_recall "$FAMULUS_EVAL_DATA/recall" [--embeddings FOLDER --reranker FOLDER]
    python -m benchmarks unasked_recall "$FAMULUS_EVAL_DATA/recall" --messages 100000

The folder is as for `recall`. Three kinds of message need nothing: the model-written requests below, questions about
another conversation, and another conversation's own messages.
"""

import argparse
import asyncio
import itertools
import json
import tempfile
from collections import defaultdict
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import mean, median, quantiles

from benchmarks.search_speed import cpu_seconds, read, repeated
from famulus.app.compose import open_engine
from famulus.config import load_config
from famulus.features.memory.recall.lines import read_messages
from famulus.features.memory.recall.meaning import Meaning
from famulus.features.memory.recall.unasked import bearing_on
from famulus.journal.search import Scope
from famulus.journal.search_index import SearchIndex
from famulus.journal.transfer import import_messages

SCOPE = Scope(person="owner")
REQUESTS = """\
Good morning! | Thanks, that helps. | Yes, go ahead. | Try again | What is 17 times 23? | What time is it in Tokyo? |
What's the capital of Australia? | Translate "see you tomorrow" into French. | Write a haiku about autumn. |
How do I undo my last git commit? | List the files in this folder. | Why does this test fail? | Make it shorter. |
Remind me to call the dentist at 9. | Convert 5 miles to kilometres. | How long do I boil an egg? |
What's the weather like today? | Explain how vaccines work. | Tell me a joke. | Summarise this article. |
Draft an email asking for a day off. | Who wrote Pride and Prejudice? | Rename these photos by date. |
Is it safe to freeze cooked rice? | How much disk space is left? | Give me a word that rhymes with orange. |
What does HTTP 502 mean? | Set a timer for ten minutes. | Check my inbox. | Add milk to the shopping list. |
How do I get a wine stain out of a shirt? | What is the rule for offside? | Compare Python and Go for a web server. |
Find a cheap flight to Lisbon. | How many people live in Canada? | Fix the typo in the README. |
What can you do? | Wie spät ist es? | How does a bill become law? | Play something relaxing."""


@asynccontextmanager
async def holding(messages, **models):
    with tempfile.TemporaryDirectory() as home:
        Path(home, "config.yaml").write_text(json.dumps({"memory": models}))
        async with open_engine(load_config(Path(home), environ={})) as engine:
            await import_messages(engine.journal.db, messages)
            await SearchIndex(engine.journal.db).catch_up()
            if models.get("embeddings"):
                await engine.shared(Meaning).catch_up()
                await engine.shared(Meaning).load_reranker()
            yield engine


async def quality(folder, only, every, **models):
    names = sorted(file.name.split(".")[0] for file in folder.glob("*.messages.jsonl"))
    rates = defaultdict(list)
    for name, other in zip(names, names[1:] + names[:1], strict=True):
        if only and not name.endswith(tuple(only)):
            continue
        needless = {
            "everyday requests": [request.strip() for request in REQUESTS.split("|")],
            "questions about others": [line["question"] for line in read(folder, f"{other}.questions.jsonl")[::3]],
            "others' messages": [m["content"].partition(": ")[2] for m in read(folder, f"{other}.messages.jsonl")[::8]],
        }
        with (folder / f"{name}.messages.jsonl").open("rb") as file:
            async with holding(read_messages(file, name), **models) as engine:
                for line in read(folder, f"{name}.questions.jsonl")[::every]:
                    ids = {hit.message.id for hit in await bearing_on(engine, line["question"], SCOPE)}
                    rates["brings evidence"].append(bool(ids.intersection(line["evidence"])))
                    rates["brings only other lines"].append(bool(ids) and ids.isdisjoint(line["evidence"]))
                for kind, messages in needless.items():
                    for message in messages[::every]:
                        rates[f"adds to {kind}"].append(bool(await bearing_on(engine, message, SCOPE)))
    for label, outcomes in rates.items():
        print(f"{label}: {mean(outcomes):.1%} of {len(outcomes)}")


async def delay(folder, count):
    async with holding(itertools.islice(repeated(read(folder, "*.messages.jsonl")), count)) as engine:
        questions = [line["question"] for line in read(folder, "*.questions.jsonl")[::4]]
        for kind, messages in (("questions", questions), ("everyday requests", REQUESTS.split("|"))):
            times = [1000 * await cpu_seconds(bearing_on(engine, message, SCOPE)) for message in messages]
            print(f"{kind}: median {median(times):.1f} ms of CPU, 95th percentile {quantiles(times, n=20)[-1]:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", help="The ends of the conversations' names.")
    parser.add_argument("--every", type=int, default=1, help="Use every nth message.")
    parser.add_argument("--messages", type=int, help="Measure the delay in a journal of this size.")
    parser.add_argument("--embeddings", default="")
    parser.add_argument("--reranker", default="")
    given = parser.parse_args()
    if given.messages:
        asyncio.run(delay(given.folder, given.messages))
    else:
        asyncio.run(
            quality(given.folder, given.only, given.every, embeddings=given.embeddings, reranker=given.reranker)
        )
