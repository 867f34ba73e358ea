"""Reasoning that a server passes on in the model's own markup."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from famulus.core.model import Retrying, TextDelta
from famulus.journal.ledger import Scope
from famulus.models.wire.markup import Splitter
from tests.fakes.chat import Call, Reply, chunk
from tests.fakes.protocols import FAKES, FakeMessages
from tests.fuzz import fuzzed
from tests.models.helpers import answer, deltas

FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"
OPENED = [
    "\n<think>Hm, a < b</think>\n\nAt six.",
    "<THINKING>Hm</THINKING> At six.",
    "<thinking>Hm<reflection>Hm</reflection></thinking>\n<output>\nAt six.</output>",
    "<reasoning>Hm</reasoning>At six.",
    "<thought>Hm</thought><think>Hm</think>At six.",
    "<think>Hm</thinking>At six.",
    "<think>Hm, `</think>` is a tag</think>At six.",
    "<think>Hm ```</think>At six.",
    "<think>Hm</think>\n<answer>At six.</answer>",
    "At six.<think>Hm</think>",
    "[THINK]Hm[/THINK]At six.",
    "<seed:think>Hm</seed:think>At six.",
    "◁think▷Hm◁/think▷At six.",
    f"<|channel|>analysis<|message|>Hm{FINAL}At six.<|return|>",
    "<|start|>assistant<|channel|>analysis<|message|>Hm<|channel|>final<|message|>At six.",
    "<|channel>thought\nHm<channel|>At six.",
    "<|START_THINKING|>Hm<|END_THINKING|><|START_RESPONSE|>At six.<|END_RESPONSE|>",
    "<|begin_of_thought|>Hm<|end_of_thought|><|begin_of_solution|>At six.<|end_of_solution|>",
]
UNOPENED = [
    "Hm, they want the time.</think>At six.",
    "Hm, the time </think> At six.",
    "Hm\n```\ndate\n```\n</think>\n\nAt six.",
    "<think>Hm</think>Hm again.</think>At six.",
    "Hm[/THINK]At six.",
    "Hm<channel|>At six.",
    f"Hm{FINAL}At six.",
    "analysisHm.assistantfinalAt six.",
    "Here is my thought process:\nHm\nHere is my response:\nAt six.",
    "Hm\n[BEGIN FINAL RESPONSE]\nAt six.[END FINAL RESPONSE]",
]
INSIDE = [
    "<think>At six.",
    "<think>\nAt six.\n</think>\n",
    "At six.</think>",
    "<think>Hm</think>At six.</think>",
    "<think>Hm <answer>At six.</answer></think>",
    "<|channel|>analysis<|message|>At six.<|end|>",
    "<|channel|>final<|message|>At six.",
]
JUST_TEXT = [
    "Write <think> and </think>.",
    "It ends with </think>, as a rule.",
    'Split at "</think>" first.',
    "`<think>` opens it and `</think>` ends it.",
    "Try `text.split(x)[1]</think>` or ``a`</think>``.",
    "```xml\n<think>Hm</think>\n</reasoning>\n```\nLike so.",
    "````\n```\n</think>\n```\n````",
    "~~~\n[THINK]Hm[/THINK]\n~~~",
    "Like so:\n\n    <think>Hm</think>\n    </thinking>",
    'I will.\n<invoke name="write_file">\n<think>Hm</think>\n</invoke>',
    '{"text": "a.</think>"}',
    "<thinking> is a tag.",
    "<answer>42</answer>",
    "Here is my response: no.",
    "<|channel|>commentary to=functions.read <|constrain|>json<|message|>{}",
    "<thin",
    "    indented",
]


def shown(pieces):
    """What a front end is left with."""
    text = ""
    for piece in pieces:
        text = "" if isinstance(piece, Retrying) else text + piece.text if isinstance(piece, TextDelta) else text
    return text


@pytest.fixture(params=[list, lambda text: [text]], ids=["by letter", "whole"])
def read(request, chat, connect):
    async def read(written, finish="stop"):
        chat.script(Reply(events=[*(chunk({"content": each}) for each in request.param(written)), chunk({}, finish)]))
        *pieces, completed = await deltas(connect(chat).get())
        assert shown(pieces) == completed.message.text
        return pieces, completed.message

    return read


@pytest.mark.parametrize("written", OPENED)
async def test_a_block_is_never_shown_as_the_answer(read, written):
    pieces, message = await read(written)
    assert (message.text, message.reasoning.strip()[:2]) == ("At six.", "Hm")
    assert not any(isinstance(piece, Retrying) for piece in pieces)


@pytest.mark.parametrize("written", UNOPENED)
async def test_reasoning_without_an_opener_is_taken_back_and_next_time_not_shown(read, written):
    for retractions in (1, int(written.startswith("<think>"))):
        pieces, message = await read(written)
        assert (message.text, "Hm" in message.reasoning) == ("At six.", True)
        assert sum(isinstance(piece, Retrying) for piece in pieces) == retractions


async def test_a_model_that_stops_reasoning_streams_its_answers_again(read):
    await read(UNOPENED[0])
    assert (await read("Hm, they wa", "length"))[1].text == ""
    assert (await read("At six."))[1].text == "At six."
    assert all(isinstance(piece, TextDelta) for piece in (await read("At six."))[0])


@pytest.mark.parametrize("written", INSIDE)
async def test_an_answer_inside_the_reasoning_is_not_lost(read, written):
    assert (await read(written))[1].text == "At six."


@pytest.mark.parametrize("written", JUST_TEXT)
async def test_a_tag_in_code_or_in_a_sentence_stays(read, written):
    _, message = await read(written)
    assert (message.text, message.reasoning) == (written, "")


@pytest.mark.parametrize("reasoning", ["At six.", "Hm.</think>At six."])
async def test_an_answer_in_the_servers_field_for_reasoning_is_not_lost(chat, connect, reasoning):
    chat.script(Reply(reasoning=reasoning))
    assert (await answer(connect(chat).get())).text == "At six."


async def test_reasoning_is_no_answer_if_it_is_cut_or_signed_or_leads_to_a_call(chat, serve, connect):
    chat.script(Reply("<think>Hm", length=True), Reply("<think>Hm", [Call("read")]))
    assert [(await answer(connect(chat).get())).text for _ in range(2)] == ["", ""]
    claude = serve(FakeMessages(Reply(reasoning="Hm."), "At six."))
    assert (await answer(connect(claude).get())).text == "At six."


@pytest.mark.parametrize("kind", FAKES.values())
async def test_on_every_protocol(serve, connect, kind):
    fake = serve(kind(UNOPENED[0]))
    assert (await answer(connect(fake).get())).text == "At six."


async def test_a_retraction_is_billed_once(session, model):
    model.script(Reply(UNOPENED[0], usage=(100, 10, 0)))
    assert (await session.run("When?")).text == "At six."
    assert (await session.engine.journal.ledger.total(Scope())).usage.input == 100


def test_the_command_prints_only_the_answer(famulus, model):
    model.script(UNOPENED[0])
    assert famulus("-z", "When?").stdout == "At six.\n"


@fuzzed
@given(st.lists(st.sampled_from([*OPENED, *UNOPENED, *INSIDE, *JUST_TEXT, "\n"]), max_size=4), st.integers(1, 40))
def test_how_the_text_is_split_does_not_matter(parts, size):
    text, results = "".join(parts), set()
    for step in (size, len(text) + 1):
        splitter = Splitter()
        pieces = [piece for at in range(0, len(text), step) for piece in splitter.feed(text[at : at + step])]
        pieces += splitter.finish(cut=False, needs_answer=True, signed=False)
        results |= {splitter.text, shown(pieces)}
    assert len(results) == 1
