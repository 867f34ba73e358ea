"""What the journal holds. A session is a chain of entries, each linked to the one before it."""

from typing import Literal

from msgspec import Struct

from famulus.core.messages import AssistantMessage, Attachment, ToolResult, UserMessage
from famulus.core.model import ToolSpec
from famulus.core.people import OWNER, Address, Principal
from famulus.core.risk import Risk


class Input(Struct, frozen=True, omit_defaults=True, tag="input"):
    """Something for a session to act on."""

    text: str
    attachments: tuple[Attachment, ...] = ()
    principal: Principal = OWNER
    attended: bool = False
    """Someone is there to answer questions. Otherwise what would be asked is denied."""
    reply_to: Address | None = None
    """The reply and any questions go to this chat, through the outbox."""
    message_id: str = ""
    """The chat message that the reply answers."""
    queued: bool = False
    """Wait for the running turn to end, rather than steer it."""
    notice: bool = False
    """Written by Famulus, not by a person."""
    untrusted: bool = False
    """It holds a stranger's text: a webhook's payload, a mail."""
    only_context_untrusted: bool = False
    """That text is all in `context`, as when a job's report came before the message."""
    context: str = ""
    """For the model only: who speaks, a quoted message, a skill's instructions."""
    spoken: bool = False
    """The person said it aloud, and `text` holds the transcript."""
    patient: bool = False
    """It is worked on out of sight, and no program is blocked on the reply: a job's run, or work on the side."""
    cause: str = ""
    """The person's message that led to this one, if it is not one itself. They share a spending limit."""

    @property
    def has_foreign_words(self) -> bool:
        """Whether `text` itself may be a stranger's, and not its sender's."""
        return self.untrusted and not self.only_context_untrusted

    @property
    def can_wait(self) -> bool:
        """Whether a late reply is better than an error."""
        return self.patient or self.attended or self.reply_to is not None


class Cancel(Struct, frozen=True, tag="cancel"):
    """Stop the running turn, whichever process runs it."""


class Taken(Struct, frozen=True, omit_defaults=True, tag="taken"):
    """An input has entered the turn. Its words follow as a `UserMessage`, so `input` is stored without them."""

    input_id: int
    input: Input


class Prompt(Struct, frozen=True, tag="prompt"):
    """The system prompt, by section, and the tool list. Fixed until the next compaction or model change."""

    sections: dict[str, str]
    tools: tuple[ToolSpec, ...]
    key: str
    """The options it was rendered for."""
    in_preface: tuple[str, ...] = ()
    """The sections that open the first message instead. Chat templates put the tools after the system text, so a
    local server would read them all again whenever one of these changed."""

    @property
    def system(self) -> str:
        return "\n\n".join(text for name, text in self.sections.items() if text and name not in self.in_preface)

    @property
    def preface(self) -> str:
        return "\n\n".join(text for name, text in self.sections.items() if text and name in self.in_preface)


class Briefed(Struct, frozen=True, tag="briefed"):
    """Sections that changed since the prompt was rendered, as the model has now been told of them."""

    sections: dict[str, str]


class Intent(Struct, frozen=True, omit_defaults=True, tag="intent"):
    """An effect is about to happen. With no result after it, its outcome is unknown."""

    call_id: str
    tool: str
    risk: Risk
    asked_by: str
    allowed_by: str
    """A person's id, or the rule that let it run."""


class Denied(Struct, frozen=True, omit_defaults=True, tag="denied"):
    call_id: str
    tool: str
    risk: Risk
    asked_by: str
    denied_by: str
    allow: str = ""
    """The arguments of `famulus allow` that would let it through, if there are any."""


class InnerResult(Struct, frozen=True, omit_defaults=True, tag="inner_result"):
    """How a call that another tool made turned out. The model never sees it."""

    call_id: str
    is_error: bool = False


class Question(Struct, frozen=True, omit_defaults=True, tag="question"):
    id: str
    kind: Literal["approval", "clarify", "budget"]
    text: str
    choices: tuple[str, ...]
    """Only a `clarify` question takes other answers too."""
    asked_of: str
    """The person who may answer, besides the owner."""
    expires_at: float
    risk: Risk | None = None


class Answer(Struct, frozen=True, omit_defaults=True, tag="answer"):
    question_id: str
    value: str | None
    """None when nobody answered in time."""
    by: str = ""


class Masked(Struct, frozen=True, tag="masked"):
    """Old tool results that requests now carry as a short note, by call id."""

    notes: dict[str, str]


class Summarised(Struct, frozen=True, tag="summarised"):
    """Requests now start with `summary`, followed by the messages from entry `keep_from` on."""

    summary: str
    keep_from: int
    turn_from: int
    """Where the latest turn began. Its requests stay verbatim even if they lie before `keep_from`."""
    tainted: bool = False
    """A stranger's text went into the summary."""


class Measured(Struct, frozen=True, tag="measured"):
    """The conversation's size up to here, as the provider counted it."""

    tokens: int


class Resumed(Struct, frozen=True, tag="resumed"):
    """The process that ran this turn died."""


class Waiting(Struct, frozen=True, omit_defaults=True, tag="waiting"):
    """The turn goes on by itself once an outage or a spending limit has passed."""

    reason: str
    until: float
    limit: str = ""
    """The key of the spending limit, if that is what it waits for."""
    extra: float = 0
    """The dollars beyond that limit with which it could go on at once."""


class Rewound(Struct, frozen=True, tag="rewound"):
    """The conversation goes on from this entry's parent. What was undone, up to `former_head`, is still stored."""

    former_head: int


class TurnEnd(Struct, frozen=True, omit_defaults=True, tag="turn_end"):
    status: Literal["done", "cancelled", "limit", "failed"]
    text: str
    """The answer, or why there is none."""
    fault: str = ""
    """For a turn that failed or hit a limit: a `ModelFault`, `steps`, `loop`, `budget`, `stalled`, `crash`
    or `error`."""
    passing: bool = False
    """The fault needs no person: the same request may well succeed later."""


Body = (
    UserMessage
    | AssistantMessage
    | ToolResult
    | Taken
    | Prompt
    | Briefed
    | Intent
    | Denied
    | InnerResult
    | Question
    | Answer
    | Masked
    | Summarised
    | Measured
    | Resumed
    | Waiting
    | Rewound
    | TurnEnd
)


class Entry(Struct, frozen=True, tag="entry"):
    seq: int
    """Grows with every commit, across all sessions."""
    session: str
    parent: int | None
    at: float
    body: Body


class Action(Struct, frozen=True):
    """A button on a message. It runs a slash command as whoever presses it, however much later that is, so the
    command names what it acts on."""

    label: str
    command: str


class Outgoing(Struct, frozen=True, omit_defaults=True):
    """A message in the outbox."""

    to: Address
    text: str
    """Markdown, unless it is `verbatim`."""
    attachments: tuple[Attachment, ...] = ()
    reply_to: str = ""
    question: Question | None = None
    session: str = ""
    """The session that wrote it."""
    joins_chat: bool = False
    """The chat's own conversation is told of it, with the next message there."""
    actions: tuple[Action, ...] = ()
    verbatim: bool = False
    """It is shown letter for letter, as a script's output, a webhook's fields and a person's own words must be."""
