from __future__ import annotations

import click

from bdtool.api.targets import list_targets
from bdtool.cli.options import format_option, output_option
from bdtool.cli.output import terminal_width, write_result
from bdtool.reports.descriptors import to_json


@click.command("targets")
@click.argument("names", nargs=-1, metavar="[TARGET]...")
@format_option("table", "json")
@output_option
def command(names: tuple[str, ...], format_: str, output: str) -> None:
    """List the DMA engines, with their limits."""
    result = list_targets(*names)
    text = to_json(result.to_dict()) + "\n" if format_ == "json" else result.to_table(terminal_width(output))
    write_result(text, output)
