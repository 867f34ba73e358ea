"""Rules for the Markdown parser that tell markup from the same signs in sums, paths and patterns.

CommonMark reads `2*3*4` as italics, drops a backslash from `C:\\Users\\ida\\.ssh`, and sees no bold in
`**天气：**明天`. Where a sign could be either, it is kept, because a stray asterisk misleads less than a lost one.
"""

import re
import unicodedata
from collections.abc import Callable

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline

_Rule = Callable[[StateInline, bool], bool]

_NEARBY = 260  # as long as a Windows path
_ESCAPED = re.compile(r"\\[*_`~\[\]<>|#!&$+-]|(?<=\d)\\[.)](?!\S)")
# What stands before a backslash that belongs to a path or a pattern: a drive, or another backslash in the same word.
_IN_PATH = re.compile(r"(?<![A-Za-z])[A-Za-z]:(\\.*\S)?\Z|\\[^\W_]\S*\Z|(?<![\w.])(\.\.?|~|%\w+%)(\\\S*)?\Z")
_INDEXED_CALL = re.compile(r"(?<=[A-Za-z0-9_\]])\[[^\[\]]{1,40}\]\((?!https?:|mailto:)")
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")  # Thai, Lao, Burmese and Khmer


def plugin(parser: MarkdownIt) -> None:
    parser.inline.ruler.at("escape", _backslash)
    parser.inline.ruler.at("link", _link)
    parser.inline.ruler.at("emphasis", _judged(rules_inline.emphasis.tokenize))
    parser.inline.ruler.at("strikethrough", _judged(rules_inline.strikethrough.tokenize))


def _backslash(state: StateInline, silent: bool) -> bool:
    if not _ESCAPED.match(state.src, state.pos):
        return False
    in_path = _IN_PATH.search(state.src, max(0, state.pos - _NEARBY), state.pos)
    return not in_path and rules_inline.escape(state, silent)


def _link(state: StateInline, silent: bool) -> bool:
    """`handlers[0](event)` is no link."""
    return not _INDEXED_CALL.match(state.src, state.pos) and rules_inline.link(state, silent)


def _judged(tokenize: _Rule) -> _Rule:
    def rule(state: StateInline, silent: bool) -> bool:
        start, known = state.pos, len(state.delimiters)
        if not tokenize(state, silent):
            return False
        signs = state.src[start : state.pos]
        before, after = state.src[start - 1 : start] or " ", state.src[state.pos : state.pos + 1] or " "
        for delimiter in state.delimiters[known:]:
            delimiter.open = _opens(before, signs, after)
            delimiter.close = _closes(before, signs, after)
        return True

    return rule


def _opens(before: str, signs: str, after: str) -> bool:
    if after.isspace() or before in "/\\" or unicodedata.category(after) in ("Pe", "Pf"):
        return False
    if len(signs) == 1:  # also a product, a wildcard or part of a name, so it has to start a word
        starts_word = before.isspace() or before in "*_~\"'" or unicodedata.category(before) in ("Ps", "Pi", "Pd")
        return (starts_word or (_is_unspaced(before) and not before.isalnum())) and after not in f".,/{before}"
    follows_operand = before.isalnum() or before in ")]"  # as in a power
    return not follows_operand or (signs[0] != "_" and (_is_unspaced(before) or _is_unspaced(after)))


def _closes(before: str, signs: str, after: str) -> bool:
    if before.isspace() or unicodedata.category(before) in ("Ps", "Pi"):
        return False
    if len(signs) > 1:
        return not (before.isdecimal() and after.isdecimal())
    ends_word = not (after.isalnum() or after == "(") or _is_unspaced(after)
    return ends_word and before not in "/\\"


def _is_unspaced(character: str) -> bool:
    """Whether its script puts no space between a word and what follows it."""
    return unicodedata.east_asian_width(character) in "WF" or bool(_UNSPACED.match(character))
