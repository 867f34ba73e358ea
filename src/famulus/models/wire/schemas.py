"""The JSON Schema of a tool's parameters, in the forms that providers take."""

import json
from functools import lru_cache
from typing import Any

import msgspec

Schema = dict[str, Any]

_SCALARS = ("string", "integer", "number", "boolean")
_HARMLESS_KEYS = {"type", "description", "default", "enum"}
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
_RULES = ("enum", "pattern", "format", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")
_MOST_REFERENCES = 200
_DEEPEST = 12


def object_schema(schema: Schema) -> Schema:
    """A tool's parameters in the form that all providers take: an object, with no alternatives at the top.

    Every request asks again for each of its tools, so the result is shared and must not be changed.
    """
    return _object_schema(json.dumps(schema, default=msgspec.to_builtins))  # which takes half a surrogate pair too


@lru_cache(maxsize=256)
def _object_schema(written: str) -> Schema:
    schema = json.loads(written)
    top = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf", "allOf", "not", "enum")}
    branches = [branch for key in ("anyOf", "oneOf", "allOf") for branch in _listed(schema.get(key))]
    properties: Schema = {}
    for branch in (*branches, schema):
        if isinstance(branch, dict) and isinstance(branch.get("properties"), dict):
            properties |= branch["properties"]
    normal: Schema = _normal({**top, "type": "object", "properties": properties})
    return normal


def _normal(schema: Any) -> Any:
    if not isinstance(schema, dict) or (schema.get("type") in _SCALARS and schema.keys() <= _HARMLESS_KEYS):
        return schema
    result = {key: value for key, value in schema.items() if key != "$schema"}
    kinds = _listed(result.get("type")) or [result.get("type")]
    if "object" in kinds and not isinstance(result.get("properties"), dict):
        result["properties"] = {}
        result.setdefault("additionalProperties", True)  # else a server that builds a grammar allows only {}
    if "array" in kinds and not isinstance(result.get("items"), dict):
        result["items"] = {}
    if not isinstance(result.get("required", []), list):
        del result["required"]
    for key, value in result.items():
        if key in ("properties", "$defs", "definitions") and isinstance(value, dict):
            result[key] = {name: _normal(member) for name, member in value.items()}
        elif key in ("anyOf", "oneOf", "allOf"):
            result[key] = [_normal(branch) for branch in _listed(value)]
        elif key in ("items", "additionalProperties"):
            result[key] = _normal(value)
    return result


def plain_schema(schema: Schema) -> Schema:
    """All has one type or is a choice of such, nothing is referred to, and finer rules move into the description."""
    return _Simplifier(schema).plain(object_schema(schema), 0)


class _Simplifier:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._references = 0

    def plain(self, written: Any, depth: int) -> Schema:
        schema = self._whole(written)
        about = {key: schema[key] for key in ("description",) if isinstance(schema.get(key), str)}
        if choices := _choices(schema) if depth < _DEEPEST else []:
            plain = [self.plain(choice, depth + 1) for choice in choices]
            return (plain[0] if len(plain) == 1 else {"anyOf": plain}) | about
        rules = {key: schema[key] for key in _RULES if key in schema}
        values = [schema["const"]] if "const" in schema else _listed(schema.get("enum"))
        values = [value for value in values if value is not None]
        result: Schema = {"type": _type_of(schema, values), **about}
        if values and all(isinstance(value, str) and value and "/" not in value for value in values):
            result["enum"] = values
            rules.pop("enum", None)
        elif values:
            rules["enum"] = values
        if rules:
            result["description"] = f"{about.get('description', '')} {json.dumps(rules, ensure_ascii=False)}".strip()
        if result["type"] == "array":
            result["items"] = self.plain(schema.get("items") if depth < _DEEPEST else {}, depth + 1)
        elif result["type"] == "object":
            members = _mapping(schema.get("properties")) if depth < _DEEPEST else {}
            result["properties"] = {name: self.plain(member, depth + 1) for name, member in members.items()}
            result["required"] = [name for name in members if name in _listed(schema.get("required"))]
            if depth and (not members or schema.get("additionalProperties")):
                result["additionalProperties"] = True
        return result

    def _whole(self, written: Any) -> Schema:
        """With what it refers to, and the parts of `allOf`, merged in."""
        schema = dict(_mapping(written))
        parts = _listed(schema.pop("allOf", None))
        if isinstance(reference := schema.pop("$ref", None), str):
            parts = [self._target(reference), *parts]
        for part in map(self._whole, parts):
            both = {"required": [*_listed(part.get("required")), *_listed(schema.get("required"))]}
            members = _mapping(part.get("properties")) | _mapping(schema.get("properties"))
            schema = part | schema | both | ({"properties": members} if members else {})
        return schema

    def _target(self, reference: str) -> Any:
        self._references += 1
        target: Any = self._root
        for name in reference.split("/")[1:]:
            target = _mapping(target).get(name.replace("~1", "/").replace("~0", "~"))
        return target if self._references <= _MOST_REFERENCES else {"type": _type_of(_mapping(target), [])}


def _choices(schema: Schema) -> list[Schema]:
    """Null is no choice: an argument can be left out instead."""
    branches = _listed(schema.get("anyOf") or schema.get("oneOf"))
    branches = branches or [{"type": kind} for kind in _listed(schema.get("type"))]
    shared = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf", "description")}
    return [shared | branch for branch in map(_mapping, branches) if branch.get("type") != "null"]


def _type_of(schema: Schema, values: list[Any]) -> str:
    if schema.get("type") in _TYPES.values():
        return str(schema["type"])
    if values:
        return _TYPES[type(values[0])]
    return "object" if "properties" in schema else "array" if "items" in schema else "string"


def _mapping(value: Any) -> Schema:
    return value if isinstance(value, dict) else {}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
