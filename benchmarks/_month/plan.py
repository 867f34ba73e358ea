"""What happens in the month. A seed decides it, the same for every agent. Times are seconds from its start."""

import itertools
import math
import random
from dataclasses import dataclass

MINUTE, HOUR, DAY = 60, 3600, 86400
START = 2_083_276_800  # Monday 2036-01-07, in UTC
MESSAGES_A_DAY = 30
_COMMON = "the of and to a in is it that for on with as at by this from or be was are an so but if then"
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_RARE = ["".join(random.Random(number).choices(_SYLLABLES, k=2 + number % 3)) for number in range(5000)]
_ZIPF = list(itertools.accumulate(1 / (rank + 10) for rank in range(len(_RARE))))


@dataclass(frozen=True)
class Exchange:
    """The model runs one command after another, each of which prints one of the `results`, and then replies."""

    at: float
    request: str
    results: tuple[str, ...]
    reply: str


@dataclass(frozen=True)
class Job:
    name: str
    cron: str
    prompt: str
    result_sizes: tuple[int, ...]
    reply_size: int


@dataclass(frozen=True)
class Watcher:
    """It looks hourly at a page of 6 KB, of which one line changes."""

    name: str
    prompt: str
    hours_between_changes: float


JOBS = (
    Job("briefing", "0 7 * * *", "Write my morning briefing from today's calendar and the news.", (1500, 5000), 1200),
    Job("report", "0 18 * * 0", "Write my weekly report from the week's notes and figures.", (4000,) * 4, 3000),
)
WATCHERS = (
    Watcher("flats", "Tell me if a new flat is listed.", 24),
    Watcher("kettle", "Tell me if the kettle's price has moved.", 84),
)


def prose(chance, size, topic=()):
    """Made-up words with the frequencies of real ones, so that recall and search have something to find."""
    lines = []
    while sum(map(len, lines)) < size:
        words = chance.choices(_COMMON.split(), k=7) + chance.choices(_RARE, cum_weights=_ZIPF, k=6)
        words += chance.sample(topic, 1) if topic else []
        chance.shuffle(words)
        lines.append(" ".join(words).capitalize() + ".\n")
    return "".join(lines)[:size].strip()


def _around(chance, median, spread, least, most):
    return int(min(max(chance.lognormvariate(math.log(median), spread), least), most))


def messages(days, seed):
    """They come in sittings, about eight a day between 07:30 and 22:30, with about 75 seconds between two messages."""
    chance, at = random.Random(seed), 0
    for day in range(days):
        sittings = [1]
        for _ in range(MESSAGES_A_DAY - 1):
            if chance.random() < 0.25:
                sittings.append(0)
            sittings[-1] += 1
        starts = sorted(day * DAY + chance.uniform(7.5, 22.5) * HOUR for _ in sittings)
        for start, count in zip(starts, sittings, strict=True):
            at, topic = max(at, start), chance.sample(_RARE[500:1000], 4)
            for _ in range(count):
                commands = chance.choices((0, 1, 2), weights=(60, 25, 15))[0]
                results = tuple(prose(chance, _around(chance, 2500, 1, 50, 40_000), topic) for _ in range(commands))
                request = prose(chance, _around(chance, 90, 0.8, 20, 2000), topic)
                yield Exchange(at, request, results, prose(chance, _around(chance, 500, 0.7, 40, 3500), topic))
                at += _around(chance, 75, 0.9, 20, 30 * MINUTE)


def changes(days, seed):
    """When each watched page changes, with its new text. The first is there at the start."""
    for watcher in WATCHERS:
        chance, at = random.Random(f"{seed} {watcher.name}"), 0
        lines = prose(chance, 6000).splitlines()
        while at < days * DAY:
            lines[chance.randrange(len(lines))] = prose(chance, 60)
            yield at, watcher, "\n".join(lines) + "\n"
            at += chance.expovariate(1 / (watcher.hours_between_changes * HOUR))
