"""Results go to standard output or a file; everything else goes to standard error."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from collections.abc import Iterable

import click

from bdtool.ir.diagnostics import Diagnostic, InputError
from bdtool.ir.source import encode


def write_result(text: str, output: str = "-") -> None:
    try:
        if output == "-":
            _write_stdout(encode(text))
        else:
            _replace_file(output, encode(text))
    except OSError as error:
        raise InputError("<stdout>" if output == "-" else output, f"cannot write: {error.strerror}") from None


def _write_stdout(data: bytes) -> None:
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except OSError as error:
        # Without this, Python tries the flush again at exit and complains.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise


def _replace_file(path: str, data: bytes) -> None:
    """Through a temporary file, so that a failure leaves the old content, even when it is the input."""
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe cannot be renamed over
        with open(path, "wb") as file:
            file.write(data)
        return
    path = os.path.realpath(path)
    temporary = f"{path}.{os.getpid()}.tmp"
    try:
        with open(temporary, "xb") as file:
            file.write(data)
        if os.path.exists(path):
            os.chmod(temporary, stat.S_IMODE(os.stat(path).st_mode))
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(temporary)


def report(diagnostics: Iterable[Diagnostic]) -> None:
    """Errors come with the line and a caret; remarks take one line each."""
    for diagnostic in diagnostics:
        click.echo(diagnostic.render(excerpt=diagnostic.severity == "error"), err=True)


def terminal_width(output: str = "-") -> int | None:
    """The terminal's width if the result goes to one. Otherwise None: no colour, and the same bytes everywhere."""
    if output != "-" or not sys.stdout.isatty():
        return None
    return os.get_terminal_size(sys.stdout.fileno()).columns or 100
