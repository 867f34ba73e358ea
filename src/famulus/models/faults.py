"""Providers' errors, classed and put in plain words with the fix."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any

from famulus.core.errors import ModelError, ModelFault
from famulus.models.provider import Endpoint
from famulus.support.text import one_line

_OVERFLOW = (
    r"context_(length|window)_exceeded|exceed_context_size|(maximum|max) (context|prompt|input) (length|size|limit)"
    r"|(prompt|input) (is )?too long|than the model's context length|input tokens exceed|current length is \d+"
    r"|exceed(s|ed)? (the )?(model's )?(available |maximum )?(context|model token limit)"
    r"|(input|prompt) token count.*exceeds|`inputs` tokens \+"
    r"|context (length|window|size) (exceeded|of only|has been exceeded)|maximum model length|too many input tokens"
    r"|reduce the length of the messages|range of input length|context window exceeds|greater than the context length"
)
_WINDOW = (
    r'n_ctx"?: ?(\d+)|(?:context|prompt|model) (?:length|size|window) (?:is|of) (?:only )?(\d+)|> (\d+) maximum'
    r"|tokens allowed \((\d+)\)|context (?:size|length) \((\d+)|(\d+) maximum context|token limit: (\d+)"
    r"|(?:while limit is|exceeds? the (?:configured )?limit of|`max_new_tokens` must be <=) (\d+)"
)
_QUOTA = (
    r"insufficient[_ ](quota|credits?|balance|funds)|credit balance|out of credits|billing_|payment required"
    r"|(spend(ing)?|usage|monthly|key) limits?\b|exceeded_current_quota|account.{0,30}suspended"
)
_BAD_KEY = r"api[_ ]key[_ ](not valid|invalid|expired)|(invalid|incorrect)[_ ](x-)?api[_ -]key|authentication_error"
_GARBLED = r"tool_use_failed|output_parse_failed"
_PER_PERIOD = r"tokens per (min|hour|day)|rate_limit_exceeded|tokens_limit_reached"
_ALLOWANCE = r"(?:limit|max size):? (\d+)(?:, requested ~?(\d+))?"
# Fields that repeat what the user or the model wrote, in which any words may stand.
_ECHOES = ("failed_generation", "input", "flagged_input")
_STATUS_OF = {"rate_limit": 429, "throttl": 429, "invalid_request": 400, "validation": 400, "invalid_prompt": 400}


class Rejection(ModelError):
    """An error that the provider sent, with its own words in `detail`."""

    detail = ""


class OverAllowance(Rejection):
    """One request is larger than all that the account's plan allows at a time, so waiting does not help."""

    allowed = 0
    requested = 0
    """Both are in tokens, and 0 if they were not named."""


def classify(endpoint: Endpoint, status: int | None, body: Any, headers: Mapping[str, str] = {}) -> Rejection:
    """`status` is None for an error inside a stream."""
    whole = (body if isinstance(body, str) else json.dumps(_without_echoes(body)))[:20_000].lower()
    whole = re.split(r"""failed_generation\\*["']:""", whole)[0]  # as a proxy quotes it
    said = _message(body)
    said = one_line(said.replace(endpoint.key, "…") if len(endpoint.key) >= 8 else said, 400)
    status = status or _implied_status(whole)
    quoted = f"({status}{': ' if said else ''}{said.rstrip('.')})"
    if re.search(_GARBLED, whole):  # no `detail`: it is about the reply, and teaches nothing about requests
        problem = f"{endpoint.route.id} garbled its reply {quoted}."
        return Rejection("outage", f"{problem} Try again, or another model.").lasting()
    if re.search(_PER_PERIOD, whole) and (status == 413 or "request too large" in whole):
        fix = "Raise the plan's limit, use /new, or add a fallback with `famulus fallback add`."
        excess = OverAllowance(
            "rate", f"The request is larger than your plan allows for {endpoint.route.id} {quoted}. {fix}"
        )
        if named := re.search(_ALLOWANCE, whole):
            excess.allowed, excess.requested = int(named[1]), int(named[2] or 0)
        return excess.lasting()
    fault = _fault(status, whole)
    window = re.search(_WINDOW, whole) if fault == "overflow" else None
    problem, fix = _explain(endpoint, fault, status, whole)
    rejection = Rejection(
        fault,
        f"{problem} {quoted}. {fix}",
        retry_after=_retry_after(headers, whole),
        window=int(window[window.lastindex or 0]) if window else None,
    )
    rejection.detail = whole
    return rejection


def _without_echoes(body: Any) -> Any:
    if isinstance(body, dict):
        return {key: _without_echoes(value) for key, value in body.items() if key not in _ECHOES}
    return [_without_echoes(value) for value in body] if isinstance(body, list) else body


def _fault(status: int, text: str) -> ModelFault:
    if status == 402 or (status < 500 and re.search(_QUOTA, text)):
        return "quota"
    if status == 429 or (status < 500 and re.search(_PER_PERIOD, text)):
        return "rate"
    if status == 413 or re.search(_OVERFLOW, text):
        return "overflow"
    if status == 401 or (status == 403 and "flagged" not in text) or re.search(_BAD_KEY, text):
        return "auth"
    return "outage" if status >= 500 or status in (408, 409, 424, 425) else "request"


def _explain(endpoint: Endpoint, fault: ModelFault, status: int, text: str) -> tuple[str, str]:
    route = endpoint.route
    name = route.base_url if route.provider_id == "custom" else route.provider.name
    match fault:
        case "auth" if route.provider.auth in ("google", "aws"):
            return f"{name} refused the credentials", f"Check them and their permissions. {route.provider.note}"
        case "auth":
            place = next(iter(route.provider.key_env), "api_key in config.yaml")
            problem = f"{name} refused the key" if endpoint.key else f"{name} wants a key"
            return problem, f"Set {place}, or run `famulus auth add {route.provider_id}`."
        case "quota":
            return f"The account at {name} is out of credit", "Top it up, or choose another model with `famulus model`."
        case "rate":
            return f"{name} is limiting requests", "Wait a little, or add a fallback with `famulus fallback add`."
        case "overflow":
            return f"The conversation is too long for {route.id}", "Use /compress or /new, or a larger context window."
        case "outage":
            return f"{name} is having trouble", "Try again later, or add a fallback with `famulus fallback add`."
        case _ if re.search(r"support (tools|tool use|tool calling)|enable-auto-tool-choice|--jinja", text):
            return f"{route.id} cannot call tools", "Choose a model that can with `famulus model`, or enable them."
        case _ if status == 404 or status < 400:
            return f"{name} did not find '{route.model}'", "Check the name (`famulus model list`) and base_url."
        case _:
            return f"{route.id} refused the request", "Check the model's settings, or try another with /model."


def _message(body: Any) -> str:
    if isinstance(body, list) and body:
        return _message(body[0])
    if isinstance(body, dict):
        inner = next((body[key] for key in ("error", "message", "detail", "msg") if body.get(key)), None)
        upstream = body["metadata"].get("raw") if isinstance(body.get("metadata"), dict) else None
        return json.dumps(body) if inner is None else f"{_message(inner)} {upstream or ''}"
    text = str(body)
    title = re.search(r"<title>([^<]*)", text, re.IGNORECASE)
    return title[1] if title else text


def _implied_status(text: str) -> int:
    if code := re.search(r'"(?:code|status)": "?([45]\d\d)\b', text):
        return int(code[1])
    if re.search(_QUOTA, text):
        return 402
    return next((status for word, status in _STATUS_OF.items() if word in text), 500)


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) * unit
    if written := headers.get("retry-after"):
        from email.utils import mktime_tz, parsedate_tz

        if date := parsedate_tz(written):
            return max(0, mktime_tz(date) - time.time())
    hint = re.search(r'(?:retrydelay": "|(?:try again|retry) in )(\d+(?:\.\d+)?)(m?s)\b', text)
    return float(hint[1]) * (0.001 if hint[2] == "ms" else 1) if hint else None
