"""Changes to a request that a provider's own error asks for."""

import re

from msgspec import Struct
from msgspec.structs import replace

from famulus.core.messages import AssistantMessage
from famulus.core.model import EFFORTS, Request
from famulus.models.faults import OverAllowance, Rejection
from famulus.models.history import fingerprint
from famulus.models.provider import Quirk

_QUIRK_SIGNS: dict[Quirk, str] = {
    # First, since such an error names a tool's arguments, which may be called anything.
    "plain_schemas": r"json.?schema|(invalid|unrecognized|unsupported) (\w+ )?schema|schema validation|input_?schema"
    r"|function.parameters|function_?declarations|pars(e|ing) grammar|invalid arguments passed to the model",
    "max_completion_tokens": r"use .{0,2}max_completion_tokens.{0,2} instead",
    "no_stream_options": r"stream_options",
    "reasoning_content": r"reasoning_content.{0,80}(missing|must be passed|required)|missing.{0,20}reasoning_content",
    "thinking_between_tools": r"between_tools",
    "thinking_budget": r"adaptive|output_config|thinking.?level|effort parameter",
    "no_reasoning_summary": r"reasoning.summary|reasoning summaries",
    "no_encrypted_reasoning": r"encrypted content is not supported",
    "no_forced_tools": r"tool_?choice",
    "no_images": r"(not support|unsupported|not allowed|unknown variant).{0,40}(image|vision|multimodal)"
    r"|(image|vision|multimodal).{0,60}(not supported|only supported|unsupported)|not a multimodal|support image input",
    "short_cache": r"\bttl\b",
    "no_cache_markers": r"cache_control|cachepoint|prompt caching",
    "strict_turns": r"roles must alternate|unexpected role|expected last role",
    "short_call_ids": r"tool call id.{0,80}length (of )?9",
}
_BAD_EFFORT = (
    r"reasoning.?effort|reasoning.{0,40}(not supported|unsupported|mandatory)|effort (level|parameter)|output_config"
    r"|(support|enable).{0,20}(thinking|reasoning)|thinking.?(budget|level|config|type)|budget \d+ is invalid"
    rf"|'({'|'.join(EFFORTS)})' is not supported"
)
# Models that take an effort differ at the two ends of the scale.
_NEAREST_EFFORT = {"none": "low", "minimal": "low", "xhigh": "high", "max": "xhigh"}
_BAD_OPAQUE = r"signature|encrypted.content|thinking.{0,60}cannot be modified|reasoning_details|item .{0,80}reasoning"
_BAD_IMAGE = (
    r"(could not|unable to|failed to) (process|load|decode).{0,20}image|invalid.image|image.{0,40}(exceed|not valid)"
    r"|unsupported.image(?!.(input|url|content))|image_(parse_error|too_|file_too_)|empty_image|a valid image"
    r"|(unsupported|not support).{0,30}(image/|(mime|media).?type)"
    r"|image(/\w+|.(format|type|mode)).{0,40}(not supported|unsupported)"
)
_OUTPUT_LIMIT = r"max_?(completion_|output_?|new_)?tokens|in the completion|maximum tokens you requested"
_SMALLEST_OUTPUT = 256


class Lessons(Struct, frozen=True, omit_defaults=True):
    quirks: frozenset[Quirk] = frozenset()
    max_output: int | None = None
    spoilt: frozenset[str] = frozenset()
    """The fingerprints of opaque blocks that the provider no longer accepts."""
    refused_efforts: frozenset[str] = frozenset()
    refused_images: frozenset[str] = frozenset()
    """The paths of images among which is one that the provider cannot read."""
    passing: bool = False
    """They hold for this request only, and are not remembered."""

    def effort(self, request: Request) -> str:
        """The nearest that the model takes, or else "", which leaves it to the model."""
        effort = request.reasoning_effort
        while effort in self.refused_efforts:
            effort = _NEAREST_EFFORT.get(effort, "")
        return effort


def learn(lessons: Lessons, error: Rejection, request: Request, sent_limit: int | None) -> Lessons | None:
    """The lessons with which another attempt is worth making, if there are any."""
    if error.fault not in ("request", "overflow", "outage"):
        room = _affordable(error, sent_limit)
        worthwhile = room >= _SMALLEST_OUTPUT and (not sent_limit or room < sent_limit)
        return replace(lessons, max_output=room, passing=True) if worthwhile else None
    text, effort = error.detail, lessons.effort(request)
    if re.search(_BAD_IMAGE, text):  # before the quirks: one bad file does not mean that the model cannot see
        return _with_fewer_images(lessons, request)
    for quirk, sign in _QUIRK_SIGNS.items():
        if quirk not in lessons.quirks and re.search(sign, text) and _applies(quirk, request, effort):
            return replace(lessons, quirks=lessons.quirks | {quirk})
    if effort and re.search(_BAD_EFFORT, text):
        return replace(lessons, refused_efforts=lessons.refused_efforts | {effort})
    if error.fault == "outage":
        return None
    if re.search(_BAD_OPAQUE, text):
        blocks = (message.opaque for message in request.messages if isinstance(message, AssistantMessage))
        spoilt = frozenset(fingerprint(block.data) for block in blocks if block) - lessons.spoilt
        return replace(lessons, spoilt=lessons.spoilt | spoilt) if spoilt else None
    if sent_limit and re.search(_OUTPUT_LIMIT, text):
        return _with_less_output(lessons, error, sent_limit)
    return None


def _applies(quirk: Quirk, request: Request, effort: str) -> bool:
    match quirk:
        case "plain_schemas":
            return bool(request.tools)
        case "short_cache":
            return request.cache_for_an_hour
        case "no_images":
            return bool(_images(request))
        case "no_forced_tools":
            return request.tool_choice == "required"
        case "thinking_between_tools":
            return effort == "none"
        case "thinking_budget":  # at the ends of the scale, the effort itself is the likelier fault
            return bool(effort) and effort not in _NEAREST_EFFORT
    return True


def _affordable(error: Rejection, sent: int | None) -> int:
    """Some providers count the whole output limit against the credit or the plan before they begin."""
    if isinstance(error, OverAllowance):
        return sent - (error.requested - error.allowed) if sent and error.requested else 0
    return min(map(int, re.findall(r"can only afford (\d+)", error.detail)), default=0)


def _images(request: Request) -> list[set[str]]:
    """The paths in each message that has some."""
    attached = (message.attachments for message in request.messages if not isinstance(message, AssistantMessage))
    paths = ({file.path for file in files if file.media_type.startswith("image/")} for files in attached)
    return [some for some in paths if some]


def _with_fewer_images(lessons: Lessons, request: Request) -> Lessons | None:
    """The error does not say which it is. The latest matter most, so they go last."""
    if not (shown := [left for paths in _images(request) if (left := paths - lessons.refused_images)]):
        return None
    suspects = set[str]().union(*shown) - shown[-1] or shown[-1]
    return replace(lessons, refused_images=lessons.refused_images | suspects, passing=True)


def _with_less_output(lessons: Lessons, error: Rejection, sent: int) -> Lessons | None:
    text = error.detail
    if shared := re.search(r"(\d+) \+ \d+ > (\d+)", text):
        room = int(shared[2]) - int(shared[1])
    elif error.window:
        prompt = re.search(r"(\d+) (?:input tokens|in the messages|of text input|in your prompt)", text)
        room = error.window - int(prompt[1]) if prompt else 0
    else:  # the model's own ceiling, which is the largest smaller number that the error names
        numbers = (int(number) for number in re.findall(r"(?<![\w.-])\d{4,7}\b", text))
        room = max((number for number in numbers if number < sent), default=sent // 2) - ("exclusive" in text)
        return replace(lessons, max_output=room) if room >= _SMALLEST_OUTPUT else None
    return replace(lessons, max_output=room, passing=True) if _SMALLEST_OUTPUT <= room < sent else None
