"""Vendors' API specifications, where $FAMULUS_EVAL_DATA has them."""

import gzip
import json
import os
import warnings
from functools import cache
from pathlib import Path

import pytest

NAMES = ("telegram-bot-api", "discord-openapi", "slack-events-asyncapi", "slack-web-openapi-v2")


@cache
def specification(name):
    """None without the data. A fake then goes by its own rules, and the run's summary says so."""
    path = Path(os.environ.get("FAMULUS_EVAL_DATA", "absent"), "specs", f"{name}.json.gz")
    if path.exists():
        return json.loads(gzip.decompress(path.read_bytes()))
    warnings.warn(f"Skipped the checks against {name}: it is not in $FAMULUS_EVAL_DATA/specs.", stacklevel=1)
    return None


def required(name):
    return specification(name) or pytest.skip(f"needs {name} in $FAMULUS_EVAL_DATA/specs")


def departures(value, schema, document):
    """How a value differs from a JSON Schema whose references lead into the document's components."""
    from jsonschema import Draft202012Validator

    validator = Draft202012Validator({**schema, "components": document.get("components", {})})
    return [f"{error.json_path}: {error.message[:200]}" for error in validator.iter_errors(value)]
