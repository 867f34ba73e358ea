"""Tells reasoning from the answer where a server passes on the model's own markup, however the text is split."""

import re
from collections.abc import Iterator

from famulus.core.model import RETRACTION, ReasoningDelta, Retrying, TextDelta
from famulus.support.text import well_formed

Piece = TextDelta | ReasoningDelta | Retrying

_NAMES = ("think", "thinking", "thought", "thoughts", "reasoning", "reflection", "scratchpad", "inner_monologue")
_VENDORS_NAMES = ("seed:think", "mm:think", "longcat_think", "reasoning_scratchpad")
_FINAL = "<|channel|>final<|message|>"
# Markers are in lower case, and match in any.
_BLOCKS = {
    **{f"<{name}>": f"</{name}>" for name in (*_NAMES, *_VENDORS_NAMES)},
    "[think]": "[/think]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|channel|>analysis<|message|>": "<|end|>",  # gpt-oss
    "<|think|>": "<|end|>",  # Solar
    "<|channel>thought": "<channel|>",  # Gemma
    "<unused94>thought": "<unused95>",  # MedGemma
    "<|start_thinking|>": "<|end_thinking|>",  # Cohere
    "<|inner_prefix|>": "<|inner_suffix|>",  # Apertus
    "<|begin_of_thought|>": "<|end_of_thought|>",  # OpenThinker
}
# These end reasoning that has no opener, because the chat template put that in the prompt.
_CLOSERS = {*_BLOCKS.values(), _FINAL, "[begin final response]"} - {"<|end|>"}
# Granite, and gpt-oss without its special tokens. Being plain words, they only count as a pair.
_PHRASES = {"Here is my thought process:": "here is my response:", "analysis": "assistantfinal"}
_FRAMING = {
    *("<|start|>assistant", "<|channel|>commentary<|message|>", "<|end|>", "<|return|>", "[end final response]"),
    *("<|begin|>assistant", "<|content|>", "<|begin_of_solution|>", "<|end_of_solution|>"),
    *("<|start_response|>", "<|end_response|>", "<|start_text|>", "<|end_text|>"),
}
# Framing too, but only around all that follows the reasoning.
_WRAPPERS = {f"<{name}>": f"</{name}>" for name in ("answer", "response", "output", "final")}

_FENCE = re.compile(r"[\s>]*(?:(?:[-*+]|\d+\.) +)?(`{3,}(?=[^`]*$)|~{3,})")
_CODE_SPAN = re.compile(r"(?<!`)(`++).+?(?<!`)\1(?!`)")
_INDENTED = re.compile(r"(?: {4}|\t)(?!\s*(?:[-*+]|\d+\.) )")
_XML = re.compile(r"\s*<\w")
_BETWEEN_SENTENCES = re.compile(r"(?:^|[.!?…。])\s*$")
_WITHIN_SENTENCE = re.compile(r"""(?:[\w,:;|-] +|(?:^|[\s(=\[])["'(“«*_]+)$""")
_LONGEST_LINE = 4000

_TAGS = sorted({*_BLOCKS, *_CLOSERS, *_FRAMING, *_WRAPPERS, *_WRAPPERS.values()})
_MARKER = re.compile("|".join(map(re.escape, [*_TAGS, *_PHRASES.values()])), re.IGNORECASE | re.ASCII)
_TAG_STARTS = {tag[:size] for tag in _TAGS for size in range(1, len(tag))}
_LONGEST_MARKER = max(map(len, _TAGS))


class Splitter:
    """A marker in code, or one that a sentence talks about, is just text."""

    def __init__(self, *, presume_reasoning: bool = False) -> None:
        self.text = ""
        self.reasoning = ""
        self._presuming = presume_reasoning
        """`text` is shown as reasoning for now, since a closer is expected."""
        self._held = ""
        self._opener = ""
        """That of the block which is open, as it was written."""
        self._thought = ""
        """The latest block."""
        self._wrapper = ""
        self._mentioned: set[str] = set()
        """The closers whose openers were just text."""
        self._line = self._fence = ""
        self._has_xml = False
        """Later tags may then be content, as of a call that is written as text."""

    def think(self, text: str) -> Iterator[Piece]:
        """Reasoning that the server has told apart itself."""
        if text:
            self._presuming = self._presuming and bool(self.text)
            self.reasoning += text
            yield ReasoningDelta(well_formed(text))

    def feed(self, text: str, *, last: bool = False) -> Iterator[Piece]:
        text, at = self._held + text, 0
        for found in _MARKER.finditer(text):
            yield from self._write(text[at : found.start()])
            following = text[found.end() : found.end() + 2]
            if len(following) < 2 and not last:
                self._held = text[found.start() :]
                return
            yield from (self._in_block if self._opener else self._in_answer)(found[0], following)
            at = found.end()
        end = len(text) if last else at + self._safe_length(text[at:])
        self._held = text[end:]
        yield from self._write(text[at:end])

    def finish(self, *, cut: bool, needs_answer: bool, signed: bool) -> Iterator[Piece]:
        """A reply that `needs_answer` gets it from its reasoning, if that was left open or is all there is."""
        yield from self.feed("", last=True)
        if self._presuming and cut:
            self.reasoning, self.text = self.reasoning + self.text, ""
        elif self._presuming and self.text:
            yield TextDelta(well_formed(self.text))
        self._presuming = False
        opener, self._opener = self._opener, ""
        if not needs_answer:
            return
        if opener and re.match(r" [a-z]|[(,.:;]", self._thought):  # the subject of a sentence
            self.reasoning = self.reasoning.removesuffix(self._thought)
            yield from self._write(opener + self._thought)
        elif opener or not self.text.strip():
            yield from self._write(_answer_in(self._thought if opener or signed else self._thought or self.reasoning))

    def _safe_length(self, text: str) -> int:
        """How much of the text is surely not the start of a marker."""
        phrase = _closing_phrase(self.text[:40] + text[:40])
        for at in range(max(0, len(text) - _LONGEST_MARKER), len(text)):
            if (tail := text[at:].lower()) in _TAG_STARTS or phrase.startswith(tail):
                return at
        return len(text)

    def _in_block(self, marker: str, following: str) -> Iterator[Piece]:
        own = _BLOCKS[self._opener.lower()]
        # Models mix up the names of their tags, but may also nest one block in another.
        closes = marker.lower() in (own, _FINAL, "</think>", "<|start_response|>")
        closes |= marker.lower() == "</thinking>" and own == "</think>"
        if closes and not (self._thought.endswith("`") and following.startswith("`")):
            self._opener = ""
        else:
            yield from self._write(marker)

    def _in_answer(self, marker: str, following: str) -> Iterator[Piece]:
        tag, line = marker.lower(), self._line[-_LONGEST_LINE:]
        blank, before = not self.text.strip(), line[-20:]
        if not blank and self._in_code(line):
            yield from self._write(marker)
            return
        spoken_of = _WITHIN_SENTENCE.search(before) and not following.lstrip(" ")[:1].isupper()
        if tag in _BLOCKS and _BETWEEN_SENTENCES.search(before) and not (self._has_xml or _XML.match(line)):
            self._presuming = self._presuming and not blank
            self._opener, self._thought = marker, ""
        elif tag == _closing_phrase(self.text[:40]) or (
            tag in _CLOSERS and tag not in self._mentioned and not spoken_of
        ):
            yield from self._retract()
        elif tag in _WRAPPERS and blank and self._thought:
            self._wrapper = _WRAPPERS[tag]
        elif spoken_of or "to=" in line or (tag not in _FRAMING and tag != self._wrapper):
            self._mentioned.add(_BLOCKS.get(tag, ""))
            yield from self._write(marker)

    def _in_code(self, line: str) -> bool:
        is_json = self.text[:40].lstrip().startswith(('{"', "{\n", "[{"))
        return bool(is_json or self._fence or _INDENTED.match(line) or "`" in _CODE_SPAN.sub("", line))

    def _retract(self) -> Iterator[Piece]:
        written, shown = self.text, not self._presuming
        self.text = self._line = ""
        self._presuming = self._has_xml = False
        if written.strip():
            self.reasoning, self._thought = self.reasoning + written, written
        if written and shown:
            yield RETRACTION
            if self.reasoning:
                yield ReasoningDelta(well_formed(self.reasoning))

    def _write(self, text: str) -> Iterator[Piece]:
        if self._opener:
            self._thought += text
            yield from self.think(text)
            return
        if not self.text:
            text = text.lstrip() if self._thought else text.lstrip("\n")
        if not text:
            return
        self.text += text
        *lines, self._line = (self._line + text).split("\n")
        self._has_xml |= any(map(_XML.match, lines))
        for fence in (found[1] for line in lines if (found := _FENCE.match(line))):
            if not self._fence:
                self._fence = fence
            elif fence.startswith(self._fence):
                self._fence = ""
        yield (ReasoningDelta if self._presuming else TextDelta)(well_formed(text))


def _closing_phrase(start: str) -> str:
    return next((closer for opener, closer in _PHRASES.items() if start.lstrip().startswith(opener)), "")


def _answer_in(thought: str) -> str:
    """The part that is marked as the answer, or else all of it."""
    for opener, closer in _WRAPPERS.items():
        if opener in thought and thought.rstrip().endswith(closer):
            return thought.rpartition(opener)[2].rstrip().removesuffix(closer).strip()
    inner = Splitter()
    list(inner.feed(thought, last=True))
    return (inner.text or inner.reasoning).strip()
