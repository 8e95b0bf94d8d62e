"""Tables for people. rich is imported only when one is drawn."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bdtool.ir.source import printable

PIPE_WIDTH = 120


class Table(NamedTuple):
    """Cells are plain text, never markup, and may have several lines. `notes` follow the table."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()


def render_tables(tables: Sequence[Table], width: int | None = None, styles: Mapping[str, str] | None = None) -> str:
    """With a terminal's `width`, a cell whose first line is a key of `styles` takes that style."""
    import rich.box
    import rich.console
    import rich.table
    import rich.text

    def plain(text: str, style: str = "") -> rich.text.Text:
        return rich.text.Text("\n".join(map(printable, text.split("\n"))), style)

    text = io.StringIO()
    coloured = width is not None and not os.environ.get("NO_COLOR")
    console = rich.console.Console(
        file=text, width=width or PIPE_WIDTH, height=25, color_system="standard" if coloured else None, _environ={}
    )
    for position, (title, headers, rows, notes) in enumerate(tables):
        console.print(plain("\n" * bool(position) + printable(title), "bold"))
        grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for header in headers:
            grid.add_column(header, overflow="fold")
        for row in rows:
            grid.add_row(*(plain(cell, (styles or {}).get(cell.partition("\n")[0], "")) for cell in row))
        if rows:
            console.print(grid)
        for note in notes:
            console.print(plain(note))
    return "".join(line.rstrip() + "\n" for line in text.getvalue().splitlines())
