"""The time of a search in a large journal, as a ratio to one plain BM25 query over the same words.

    python -m benchmarks search_speed "$FAMULUS_EVAL_DATA/recall" --messages 100000

The folder's conversations are repeated until there are enough messages, and its questions are asked as typed. That
is a hard case: no word is rare, and each speaker's name is in a tenth of all messages.
"""

import argparse
import asyncio
import itertools
import json
import resource
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

from famulus.app.compose import open_engine
from famulus.config import load_config
from famulus.core.messages import AssistantMessage, UserMessage
from famulus.core.sessions import SessionInfo
from famulus.features.memory.recall.questions import recall
from famulus.journal.search import Query, Scope
from famulus.journal.search_index import SearchIndex
from famulus.journal.search_words import terms_of
from famulus.journal.transfer import Imported, import_messages

PLAIN = "SELECT rowid FROM search_text WHERE search_text MATCH ? ORDER BY rank LIMIT 10"


def read(folder, pattern):
    return [json.loads(line) for file in sorted(folder.glob(pattern)) for line in file.read_text().splitlines()]


def repeated(lines):
    for copy in itertools.count():
        for n, line in enumerate(lines):
            body = (UserMessage if line["role"] == "user" else AssistantMessage)(line["content"])
            yield Imported(SessionInfo(f"{line['session']}-{copy}"), line["id"], 1.7e9 + copy * len(lines) + n, body)


async def cpu_seconds(work):
    start = time.process_time()
    await work
    return time.process_time() - start


async def main(folder, count, home):
    async with open_engine(load_config(home, environ={})) as engine:
        db = engine.journal.db
        messages = itertools.islice(repeated(read(folder, "*.messages.jsonl")), count)
        print(f"import: {await cpu_seconds(import_messages(db, messages)):.1f} s of CPU for {count:,} messages")
        print(f"index: {await cpu_seconds(SearchIndex(db).catch_up()):.1f} s of CPU")
        ours, plain = [], []
        for line in read(folder, "*.questions.jsonl")[::8]:
            words = " OR ".join(terms_of(line["question"]).phrases)
            ours.append(await cpu_seconds(recall(engine, Query(line["question"], Scope(person="owner")))))
            plain.append(await cpu_seconds(db.read(lambda tx, words=words: tx.rows(PLAIN, words))))
    print(f"search: median {median(ours) * 1000:.1f} ms of CPU, 95th percentile {quantiles(ours, n=20)[-1] * 1000:.1f}")
    print(f"plain BM25: median {median(plain) * 1000:.1f} ms; ratio {median(ours) / median(plain):.2f}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"journal: {(home / 'state.db').stat().st_size / 1e6:.0f} MB; peak memory on Linux: {peak:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--messages", type=int, default=100_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        asyncio.run(main(arguments.folder, arguments.messages, Path(home)))
