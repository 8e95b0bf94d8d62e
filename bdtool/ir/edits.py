"""The printer: edits are spliced into the source, so everything else stays byte for byte."""

from __future__ import annotations

from collections.abc import Iterable

from bdtool.ir.source import Source


class Edits:
    """Edits to one source. Insertions at one place keep their order; an edit inside a replaced span is dropped."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._edits: list[tuple[int, int, str]] = []

    def __bool__(self) -> bool:
        return bool(self._edits)

    def replace(self, start: int, end: int, text: str) -> None:
        self._edits.append((start, end, text))

    def insert(self, offset: int, text: str) -> None:
        self.replace(offset, offset, text)

    def insert_above(self, offset: int, lines: Iterable[str]) -> None:
        """Whole lines above the line that holds `offset`; no existing line changes."""
        indentation, newline = self.source.indentation(offset), self.source.newline
        self.insert(self.source.line_start(offset), "".join(indentation + line + newline for line in lines))

    def apply(self) -> str:
        text, position = self.source.text, 0
        pieces: list[str] = []
        for start, end, new in sorted(self._edits, key=lambda edit: (edit[0], edit[1] > edit[0], -edit[1])):
            if start < position:
                assert end <= position, "edits overlap"
                continue
            pieces += (text[position:start], new)
            position = end
        return "".join([*pieces, text[position:]])
