"""The `--size` option of `check` and `plot`."""

from __future__ import annotations

import click

from bdtool.descriptor.launch import parse_assignment

size_option = click.option(
    "--size",
    "sizes",
    multiple=True,
    metavar="NAME=ELEMENTS",
    callback=lambda _context, _option, given: dict(parse_assignment(text, "--size") for text in given),
    help="A buffer's size; it wins over the launch's.",
)
