"""Splits one op's text into top-level tokens, each bracket with all that it holds."""

from __future__ import annotations

import re

STRING = r'"(?:[^"\\\n]|\\.)*"'
REGION = "\0"  # stands for a region in an op's own text

_TOKEN = re.compile(rf"@?{STRING}|->|[%#!@^]?-?[\w$.](?:[\w$.#]|-(?!>)|(?<=\de)\+|(?<=\dE)\+)*|\S")
_BRACKET = re.compile(rf"{STRING}|->|<=|[(){{}}\[\]<>]")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


class Malformed(Exception):
    """Text that does not have the expected form. The caller knows its place and reports it."""


def tokenize(text: str) -> list[str]:
    """A name and the `<...>` that touches it make one token, so a type is always one."""
    tokens, position = [], 0
    while match := _TOKEN.search(text, position):
        position = match.end()
        if match[0] in _CLOSERS:
            position = bracket_end(text, match.start())
        elif text.startswith("<", position) and text[position - 1].isidentifier() | text[position - 1].isdigit():
            position = bracket_end(text, position)
        tokens.append(text[match.start() : position])
    return tokens


def bracket_end(text: str, opener: int) -> int:
    """The offset just past the bracket that closes the one at `opener`."""
    expected: list[str] = []
    for match in _BRACKET.finditer(text, opener):
        token = match[0]
        if token in _CLOSERS:
            expected.append(_CLOSERS[token])
        elif not expected:
            break
        elif token == expected[-1]:  # any other `>` is a comparison, as in (d0 >= 0)
            expected.pop()
            if not expected:
                return match.end()
    raise Malformed(f"`{text[opener]}` is never closed")


def split(tokens: list[str], separator: str = ",") -> list[list[str]]:
    parts: list[list[str]] = [[]] if tokens else []
    for token in tokens:
        if token == separator:
            parts.append([])
        else:
            parts[-1].append(token)
    if not all(parts):
        raise Malformed(f"nothing stands beside a `{separator}`")
    return parts


def items(bracket: str) -> list[list[str]]:
    """The comma-separated entries inside a bracket token."""
    return split(tokenize(bracket[1:-1]))


def unquote(token: str) -> str:
    """The text of a string literal. MLIR escapes bytes as a backslash and two hex digits."""
    if "\\" not in token:
        return token[1:-1]
    named = {b"n": b"\n", b"t": b"\t"}
    data = re.sub(
        rb"\\([0-9A-Fa-f]{2}|.)",
        lambda m: bytes.fromhex(m[1].decode()) if len(m[1]) == 2 else named.get(m[1], m[1]),
        token[1:-1].encode("utf-8", "surrogateescape"),
    )
    return data.decode("utf-8", "replace")
