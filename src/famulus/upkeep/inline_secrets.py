"""Secrets that were typed into `config.yaml` itself."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from famulus.runtime.config.splicing import splice
from famulus.safety.secrets import is_secret_header, secrets_in
from famulus.safety.token_shapes import find_tokens
from famulus.support.text import Decoded, decode, read_text
from famulus.support.yaml import Node, parse_yaml


class Inline(NamedTuple):
    path: tuple[str, ...]
    value: str

    @property
    def variable(self) -> str:
        return re.sub(r"[^A-Z0-9]+", "_", "_".join(self.path).upper())


def inline_secrets(config: Path) -> list[Inline]:
    return list(_find(parse_yaml(read_text(config), config), (), ""))


def without_secrets(config: Path) -> bytes:
    """The file with a `${VARIABLE}` for each value that holds a secret, and with no key left in a comment."""
    found, text = inline_secrets(config), read_text(config)
    if not found and not list(find_tokens(text)):
        return config.read_bytes()
    for secret in found:
        text = splice(text, config, secret.path, f"${{{secret.variable}}}")
    for token in sorted({text[span.start : span.end] for span in find_tokens(text)}, key=len, reverse=True):
        text = text if "$" in token else text.replace(token, "hidden")
    return (decode(config.read_bytes()) or Decoded("")).encode(text)


def _find(node: Node, path: tuple[str, ...], name: str) -> Iterator[Inline]:
    data = node.value
    if isinstance(data, dict):
        for key, item in data.items():
            yield from _find(item, (*path, key), key)
    elif isinstance(data, list):
        for index, item in enumerate(data):
            flag = data[index - 1].text if index else ""  # as in args: [--api-key, VALUE]
            yield from _find(item, (*path, str(index)), flag if flag.startswith("--") else name)
    elif data not in (None, "") and "${" not in (text := node.text):
        is_header = (len(path) > 1 and is_secret_header(*path[-2:])) or (name == "headers" and ":" in text)
        if is_header or (isinstance(data, str) and (any(secrets_in(name, text)) or any(find_tokens(text)))):
            yield Inline(path, text)
