"""`kill -9` of the real gateway at random moments, while it answers messages that each run a command with an effect."""

import argparse
import asyncio
import random
import re
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from benchmarks._gateway import make_home
from tests.fakes.chat import Call, FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.gateway.fork_server import open_nursery
from tests.helpers import eventually, said

PEOPLE = (1, 2, 3)
SET_ASIDE = "set this request aside"


def respond(body):
    number = re.findall(r"Errand (\d+)", said(body))[-1:]
    if not number or not body.get("tools"):
        return "Nothing of note."
    if body["messages"][-1]["role"] != "tool":
        return Call("terminal", {"command": f"echo {number[0]} >> effects"})
    is_unsure = "outcome is unknown" in body["messages"][-1]["content"]
    return f"Errand {number[0]} is {'unsure' if is_unsure else 'done'}."


class Errands:
    """Each person has one open at a time."""

    def __init__(self, telegram):
        self.outcomes, self.count, self.repeats = {}, 0, 0
        self._telegram, self._open, self._read = telegram, {}, 0

    def all_ended(self):
        for shown in self._telegram.shown[self._read :]:
            self._read += 1
            if "possible repeat" in shown.text:
                self.repeats += 1
            found = re.search(r"Errand (\d+)(?: is (\w+))?", shown.text)
            if found and (found[2] or SET_ASIDE in shown.text) and self._open.get(shown.chat) == int(found[1]):
                self.outcomes[self._open.pop(shown.chat)] = "set aside" if SET_ASIDE in shown.text else found[2]
        return not self._open

    def unanswered(self):
        """With the last thing that each one's chat was told."""
        return {number: self._telegram.texts(person)[-1:] for person, number in self._open.items()}

    def hand_out(self):
        self.all_ended()
        for person in PEOPLE:
            if person not in self._open:
                self.count += 1
                self._open[person] = self.count
                self._telegram.say(f"Errand {self.count}", user=person)


async def main(folder, kills, seed):
    chance = random.Random(seed)
    with FakeModel() as model, FakeTelegram() as telegram, open_nursery() as nursery:
        model.respond, errands = respond, Errands(telegram)
        home = make_home(folder, model, telegram)
        home.configure(
            agent={"disabled_toolsets": ["web", "browser"]},
            platforms={"telegram": {"base_url": telegram.origin, "streaming": False}},
        )
        for _ in range(kills):
            async with nursery.gateway(home):
                errands.hand_out()
                await asyncio.sleep(chance.uniform(0, 0.5))
        async with nursery.gateway(home):
            with suppress(TimeoutError):
                await eventually(errands.all_ended)
    effects = Counter(int(line) for file in folder.rglob("effects") for line in file.read_text().split())
    repeated = sum(times > 1 for times in effects.values())
    missing = sum(outcome == "done" and number not in effects for number, outcome in errands.outcomes.items())
    print(f"{kills:,} kills, {errands.count:,} messages: {dict(Counter(errands.outcomes.values()))}")
    print(f"{len(effects):,} effects, {repeated} repeated, {missing} reported as done but missing")
    print(f"{errands.repeats} replies were marked as a possible repeat")
    print(f"Unanswered: {errands.unanswered() or 'none'}")
    return bool(repeated or missing or errands.unanswered())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(asyncio.run(main(Path(folder), options.kills, options.seed)))
