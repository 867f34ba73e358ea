"""Reading a JSON object as models write it. One that was cut short is never completed."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

_FENCED = re.compile(r"\A\s*```\w*\s*(.*?)\s*```\s*\Z", re.DOTALL)
_STRING_OR_TRAILING_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+")|,(?=\s*[}\]])', re.DOTALL)


def parse_object(text: str) -> dict[str, Any] | None:
    text = _FENCED.sub(r"\1", text).strip() or "{}"
    for parse in (json.loads, _lenient_json, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = parse(text)
            if isinstance(value, str):  # encoded twice
                value = _lenient_json(value)
            if isinstance(value, dict):
                return dict(json.loads(json.dumps(value, allow_nan=False)))
    return None


def _lenient_json(text: str) -> Any:
    return json.loads(_STRING_OR_TRAILING_COMMA.sub(lambda match: match[1] or "", text), strict=False)
