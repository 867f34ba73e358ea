"""What a person typed, and whether a text rests on it.

A model that has read a page may say anything, so this is decided from the words alone. Only whole sentences count:
"Find a vegetarian restaurant" and "My sister is vegetarian" hold every word of "is vegetarian".
"""

import re
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from famulus.core.entries import Entry, Input, Taken
from famulus.core.messages import UserMessage
from famulus.core.sessions import SessionInfo
from famulus.engine.engine import Session
from famulus.journal.search_words import STOP_WORDS, prepare

RECENT = 5
"""Messages that count. A page must not bring back what was true a month ago."""
_LONGEST = 20_000

_QUOTED = r"(?ms)```.*?```|^>[^\n]*"
_SENTENCE_END = r"(?<=[.!?])(?<!\b[A-Za-z]\.)(?<!\b[DMS][rst]\.)\s+|(?<=[。！？])|\n"
_INQUIRY = r"(?i)(?:what|how|which|who|whose|why|did|does|is|are|was|were|am I|should I|do (?:you|I|we))\b"
_POLITE = r"(?i)\b(?:(?:can|could|would|will) you|please|kannst du|peux-tu|puedes)\b"
_KEEP = (
    r"(?i)\b(?:remember|memori[sz]e|keep in mind|note (?:that|down)|(?:don['’]?t|do not) forget|from now on|always"
    r"|never|next time|in (?:the )?future|merke? dir|recuerda|souviens-toi|retiens|lembre|ricorda|запомни)\b"
    r"|记住|記住|覚えて|기억해"
)
_SELF = r"(?i)\b(?:i|im|my|we|our|call me|ich|meine?|je|j|mon|mes|soy|mis?|eu|sou|meu|sono|я|мо[йяи]|меня)\b|[我私僕]"
_RETRACT = r"(?i)\b(?:forget|remove|delete|no longer|any ?more|vergiss|olvida|oublie|забудь)\b|忘"
_SPARE = r"(?i)(?:n['’]t|\bnot|\bdont)(?: \w+){0,3} (?:forget|remove|delete)\b|vergiss nicht|не забудь|[别別不].?忘"
_CHANGE = r"(?i)\b(?:now|instead|no longer|any ?more|moved|changed|switched|jetzt|ahora|maintenant|теперь)\b|现在"
_NEGATION = r"(?i)n['’]t\b|\b(?:no|not|never|dont|avoid|without|wrong)\b"
_LEAD_IN = r"(?i)^(?:(?:please|also|and|then|remember(?: to| that)?|from now on|next time|in future),? )+"
_LIST_MARK = r"^\s*(?:[-*•]|\d+[.)])\s+"
_IDLE = STOP_WORDS | {"user", "s", "m", "t", "please", "remember", "said", "forget"}


async def has_read_outside_text(session: Session) -> bool:
    """That outlasts a summary, and passes to subagents."""
    while not (await session.transcript()).tainted:
        if not session.info.parent:
            return False
        session = await session.engine.session(session.info.parent)
    return True


def is_typed(input: Input, info: SessionInfo) -> bool:
    """Whether it is surely the words of the conversation's person. A model wrote a subagent's task, or a job's."""
    is_theirs = input.principal.id == info.person and not input.principal.forgeable
    return is_theirs and info.is_private_conversation and not (info.parent or input.has_foreign_words or input.notice)


def typed(entries: Sequence[Entry], info: SessionInfo) -> list[Entry]:
    return [
        entry
        for previous, entry in pairwise(entries)
        if isinstance(previous.body, Taken) and isinstance(entry.body, UserMessage)
        if is_typed(previous.body.input, info)
    ]


def sentences(text: str) -> list[str]:
    return [sentence for part in re.split(_SENTENCE_END, text) if (sentence := part.strip())]


def is_question(sentence: str) -> bool:
    """As opposed to "Can you remember that I'm vegetarian?"."""
    if re.search(_POLITE, sentence) and re.search(_KEEP, sentence):
        return False
    return sentence.endswith(("?", "？")) or (bool(re.match(_INQUIRY, sentence)) and not sentence.endswith((".", "!")))


def statements(text: str) -> list[str]:
    """Without questions, quotations and code."""
    return [each for each in sentences(re.sub(_QUOTED, "\n", text[:_LONGEST])) if not is_question(each)]


def asks_to_keep(text: str) -> bool:
    return bool(re.search(_KEEP, text))


def negates(text: str) -> bool:
    return bool(re.search(_NEGATION, text))


def topic(text: str) -> set[str]:
    """The starts of the words that carry meaning. It tells what a text is about, never what it claims."""
    words = re.findall(r"\w+", prepare(text).casefold())
    return {word.removesuffix("s")[:5] if word.isalpha() else word for word in words if word not in _IDLE}


def is_about(text: str, subject: str) -> bool:
    """Whether the text has at least half of the subject's words."""
    wanted = topic(subject)
    return bool(wanted) and 2 * len(wanted & topic(text)) >= len(wanted)


def supersedes(said: str, fact: str) -> bool:
    return _covers_most(said, fact) or (is_about(said, fact) and bool(re.search(_CHANGE, said)))


def _covers_most(text: str, subject: str) -> bool:
    """Half is too little to undo a fact: "I like nuts" says nothing against "Allergic to nuts"."""
    wanted = topic(subject)
    return 2 * len(wanted & topic(text)) > len(wanted)


def wording(sentence: str) -> list[str]:
    """Its words in order, with the signs that matter in a command."""
    plain = re.sub(_LEAD_IN, "", unlisted(sentence).replace("’", "'").replace("`", ""))
    words = (re.sub(r"(?<=\w)[.,:!。]$", "", word) for word in plain.split())
    return [word.lower() if word.isalpha() else word for word in words if word.lower() not in ("a", "an", "the")]


def unlisted(line: str) -> str:
    """Without a bullet or a number."""
    return re.sub(_LIST_MARK, "", line)


class OwnWords(Struct, frozen=True):
    messages: tuple[str, ...] = ()

    @classmethod
    def latest(cls, entries: Sequence[Entry], info: SessionInfo) -> "OwnWords":
        bodies = (entry.body for entry in typed(entries, info)[-RECENT:])
        return cls(tuple(body.text for body in bodies if isinstance(body, UserMessage)))

    @property
    def statements(self) -> list[str]:
        return [statement for message in self.messages for statement in statements(message)]

    def behind(self, claim: str) -> str:
        """The latest sentence about themselves that the claim seems to restate. Keep that, and not the claim."""
        for said in reversed(self.statements):
            restated = is_about(claim, re.sub(_SELF, " ", re.sub(_KEEP, " ", said)))
            if (restated and re.search(_SELF, said)) or (asks_to_keep(said) and (restated or is_about(said, claim))):
                return said
        return ""

    def retract(self, text: str) -> bool:
        """Whether they asked for it to be forgotten."""
        asking = (said for said in self.statements if re.search(_RETRACT, said) and not asks_to_keep(said))
        return any(_covers_most(said, text) for said in asking if not re.search(_SPARE, said))

    def dictate(self, line: str) -> bool:
        """Whether each sentence of the line is one of theirs, or what follows a colon in one."""
        said = []
        for statement in self.statements:
            lead, _, rest = statement.partition(": ")
            said += [wording(statement), wording("" if negates(lead) else rest)]
        return all(wording(sentence) in said for sentence in sentences(unlisted(line)))
