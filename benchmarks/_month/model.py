"""The model's side of the month: it follows the plan, and gives each side request the cheapest answer that fits."""

import itertools
import random
import re

from benchmarks._month import plan
from tests.fakes.billing import blocks
from tests.fakes.chat import Reply

USUAL_SUMMARY_TOKENS, LONGEST_SUMMARY_TOKENS = 600, 2000
SUMMARY = "summaries"


def text_of(content):
    return "\n".join(block["text"] for block in blocks(content) if block["type"] == "text")


class Model:
    def __init__(self, seed):
        self.agent = None
        self.request, self.steps = None, []
        """The message that is being answered, and the replies that it has yet to get."""
        self.unreported = set()
        """The watchers whose pages have changed."""
        self.faults, self.runs = [], []
        self._chance, self._numbers = random.Random(seed), itertools.count()

    def expect(self, request, calls, reply):
        self.request, self.steps = request, [*(Reply(calls=[call]) for call in calls), Reply(reply)]

    def printing(self, text):
        file = self.agent.workspace / f"page-{next(self._numbers)}.txt"
        file.write_text(text)
        return self.agent.shell(f"cat {file}")

    def answer(self, body):
        """The heading under which the request is billed, and the reply."""
        messages = body["messages"]
        last = max(i for i, each in enumerate(messages) if each["role"] == "user" and text_of(each["content"]))
        asked, step = text_of(messages[last]["content"]), (len(messages) - last) // 2
        self._check(messages[-1])
        for pattern, heading, reply in self.agent.SIDE_REQUESTS:
            if re.search(pattern, text_of(body.get("system"))[:300] + asked):
                return heading, reply or Reply(self._summary(text_of(body.get("system")) + asked, messages))
        if self.steps and self.request in asked:
            return "chat", self.steps.pop(0)
        if job := next((job for job in plan.JOBS if job.prompt in asked), None):
            return "jobs", self._work(job, step)
        if watchers := [watcher for watcher in plan.WATCHERS if watcher.prompt in asked]:
            return "watchers", self._watch(watchers, step)
        self.faults.append(f"A request was not recognised: {text_of(body.get('system'))[:200]} … {asked[:300]}")
        return "other", Reply("Nothing to add.")

    def _check(self, message):
        for block in blocks(message["content"]):
            if block.get("is_error"):
                self.faults.append(f"A call failed: {text_of(block['content'])[:300]}")

    def _summary(self, instructions, messages):
        """As long as the agent allows, within what a model really writes."""
        if self.agent.LOOK and str({"command": self.agent.LOOK}) in str(messages):
            return "(nothing)"  # of a look at the watched pages
        tokens = USUAL_SUMMARY_TOKENS
        if asked := re.search(r"at most (\d+) words|Target ~(\d+) tokens", instructions):
            tokens = int(asked[1]) * 4 // 3 if asked[1] else int(asked[2])
        return plan.prose(self._chance, 4 * min(tokens, LONGEST_SUMMARY_TOKENS))

    def _work(self, job, step):
        if step < len(job.result_sizes):
            return Reply(calls=[self.printing(plan.prose(self._chance, job.result_sizes[step]))])
        self.runs.append(job.name)
        return Reply(plan.prose(self._chance, job.reply_size))

    def _watch(self, watchers, step):
        if step == 0 and self.agent.LOOK:
            return Reply(calls=[self.agent.shell(self.agent.LOOK)])
        changed = self.unreported & set(watchers)
        self.unreported -= changed
        self.runs += [watcher.name for watcher in changed]
        return Reply(plan.prose(self._chance, 200) if changed else "All clear.")
