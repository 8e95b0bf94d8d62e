"""What a `loc(...)` says: the Python line, and the name that the value had there."""

from __future__ import annotations

import re

from bdtool.ir.nodes import Op, Unit
from bdtool.ir.tokens import STRING, unquote

_PART = re.compile(rf"({STRING})(?::(\d+)(?::(\d+))?)?|#[\w$-]+")
_MAX_ALIASES = 200  # aliases may refer to each other in a cycle


def _first(loc: str, unit: Unit, *, position: bool) -> re.Match[str] | None:
    """The first position or name, following aliases. In a call site the callee comes first."""
    pending = [_PART.finditer(loc)]
    for _ in range(_MAX_ALIASES):
        if not pending:
            break
        match = next(pending[-1], None)
        if match is None:
            pending.pop()
        elif not match[1]:
            pending.append(_PART.finditer(unit.aliases.get(match[0], "")))
        elif match[2]:
            return match if position else None
        elif not position:
            return match
    return None


def origin(op: Op) -> str | None:
    """`file.py:line:column` of the source that the op was compiled from."""
    match = _first(op.loc, op.unit, position=True)
    return ":".join(filter(None, (unquote(match[1]), match[2], match[3]))) if match else None


def source_name(loc: str, unit: Unit) -> str | None:
    match = _first(loc, unit, position=False)
    return unquote(match[1]) if match else None
