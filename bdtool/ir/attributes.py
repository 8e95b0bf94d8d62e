"""Attribute values as Python values. What has no Python counterpart stays text."""

from __future__ import annotations

import re
from typing import Any

from bdtool.ir.tokens import Malformed, items, split, tokenize, unquote

Attributes = dict[str, Any]

_INTEGER = re.compile(r"-?(?:0x[0-9a-fA-F]{1,64}|\d{1,80})")
_FLOAT = re.compile(r"-?\d+\.\d*(?:[eE][-+]?\d+)?")
_MAX_DEPTH = 32


def parse_attribute(tokens: list[str], depth: int = 0) -> Any:
    """A trailing `: type` is dropped, except that a function type stays whole."""
    if not tokens:
        raise Malformed("an attribute has no value")
    if depth > _MAX_DEPTH:
        raise Malformed(f"an attribute is nested more than {_MAX_DEPTH} deep")
    first = tokens[0]
    if _INTEGER.fullmatch(first):
        return int(first, 16 if "x" in first else 10)
    if _FLOAT.fullmatch(first):
        return float(first)
    if first in ("true", "false"):
        return first == "true"
    if first[0] == '"':
        return unquote(first)
    if first[0] == "[":
        return [parse_attribute(entry, depth + 1) for entry in items(first)]
    if first[0] == "{":
        return parse_dictionary(first, depth + 1)
    if first.startswith("array<"):
        return [parse_attribute(entry, depth + 1) for entry in split(tokenize(first[6:-1])[2:])]
    return " ".join(tokens[: tokens.index(":")] if ":" in tokens else tokens)


def parse_dictionary(bracket: str, depth: int = 0) -> Attributes:
    """`{a = 1, b}`, or the `<{...}>` of a generic op."""
    entries = items(bracket[1:-1].strip() if bracket[0] == "<" else bracket)
    return {name.strip('"'): parse_attribute(rest[1:], depth) if rest else True for name, *rest in entries}
