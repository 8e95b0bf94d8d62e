"""Errors and remarks as data, and the one place that renders them."""

from __future__ import annotations

from typing import Literal, NamedTuple

from bdtool.ir.source import Span, printable

Severity = Literal["error", "warning", "remark", "note"]

_EXCERPT_WIDTH = 160


class Diagnostic(NamedTuple):
    """`where` is a place in a file, a file's name, or None for the command line. `origin` is the Python line."""

    severity: Severity
    where: Span | str | None
    message: str
    hint: str | None = None
    origin: str | None = None
    notes: tuple[Diagnostic, ...] = ()

    def render(self, *, excerpt: bool = True) -> str:
        where = self.where
        place = f"{where.source.name}:{where.line}:{where.column}" if isinstance(where, Span) else where or "bdtool"
        origin = f" (from {self.origin})" if self.origin else ""
        lines = [f"{place}: {self.severity}: {self.message}{origin}"]
        if excerpt and isinstance(where, Span):
            lines += _excerpt(where)
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return "\n".join([*map(printable, lines), *(note.render(excerpt=excerpt) for note in self.notes)])


def _excerpt(span: Span) -> list[str]:
    line, column = span.source.line_text(span.start).replace("\t", " "), span.column - 1
    first = max(0, column - _EXCERPT_WIDTH // 2)
    shown = line[first : first + _EXCERPT_WIDTH]
    if not shown.strip():
        return []
    return [f"  {shown}", "  " + " " * len(printable(line[first:column])) + "^"]


class InputError(Exception):
    """Bad input or usage: the command line prints it and exits with 2."""

    def __init__(
        self, where: Span | str | None, message: str, hint: str | None = None, origin: str | None = None
    ) -> None:
        super().__init__(where, message, hint, origin)
        self.diagnostic = Diagnostic("error", where, message, hint, origin)

    def __str__(self) -> str:
        return self.diagnostic.render()
