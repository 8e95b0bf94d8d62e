"""`bdtool capture`"""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bdtool.api.inputs import IRLike, load
from bdtool.capture.overrides import by_place, install
from bdtool.capture.process import require_triton, run_script
from bdtool.capture.session import Event, Session
from bdtool.ir.diagnostics import Diagnostic, InputError
from bdtool.ir.source import Source
from bdtool.ir.wording import counted

DEFAULT_LIMIT = 100


class Capture(NamedTuple):
    """`files` are the saved IR files in launch order; each has its launch beside it, with the suffix `.json`.

    `script_status` is the script's exit status. A remark is an error if a launch could not be saved, or an override
    did not run.
    """

    files: tuple[Path, ...]
    script_status: int
    remarks: tuple[Diagnostic, ...]
    summary: str

    @property
    def status(self) -> int:
        """The command's exit status."""
        return self.script_status or int(any(remark.severity == "error" for remark in self.remarks))


def capture_script(
    script: str | os.PathLike[str],
    arguments: Sequence[str] = (),
    *,
    output: str | os.PathLike[str],
    module: bool = False,
    python: str | os.PathLike[str] | None = None,
    overrides: Sequence[IRLike] = (),
    limit: int = DEFAULT_LIMIT,
    tuning_runs: bool = False,
) -> Capture:
    """Runs `python script arguments`, and saves the IR and a launch file of each distinct Triton launch in `output`.

    With `module`, `script` is a module's name, as for `python -m`. `overrides` are rewrites of captured files, which
    run in place of their originals. `limit` is the most launches saved of one kernel; `tuning_runs` adds those that
    autotuners make.
    """
    script, python, folder = os.fspath(script), os.fspath(python or sys.executable), Path(output)
    if limit < 1:
        raise InputError(None, f"--limit must be at least 1, not {limit}")
    if not (module or os.path.exists(script)):
        raise InputError(script, "there is no such script")
    placed = by_place(map(load, overrides))
    _refuse_to_overwrite(placed, folder)
    require_triton(python, "" if module else os.path.dirname(os.path.realpath(script)))
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(str(folder), f"cannot make this folder: {error.strerror}") from None
    with tempfile.TemporaryDirectory(prefix="bdtool-", ignore_cleanup_errors=True) as scratch:
        session = Session(scratch, str(folder.resolve()), limit, tuning_runs)
        command = [python, "-m" if module else "--", script, *arguments]
        status = run_script(command, session, install(placed, Path(scratch)))
        events = session.events()
    files = tuple(folder / event.subject for event in events if event.kind == "saved")
    remarks = (*_losses(events, limit, script, status), *_leftovers(folder, files), *_override_remarks(placed, events))
    return Capture(files, status, remarks, f"saved {len(files)} launch{'es' * (len(files) != 1)} in {folder}")


def _refuse_to_overwrite(placed: Mapping[str, Source], folder: Path) -> None:
    for source in placed.values():
        path = Path(source.name)
        if path.is_file() and path.resolve().parent == folder.resolve():
            raise InputError(source.name, "this run could overwrite the override", "give -o another folder")


def _losses(events: Sequence[Event], limit: int, script: str, status: int) -> Iterator[Diagnostic]:
    for kind, kernel, cause in events:
        if kind == "failed":
            yield Diagnostic("error", None, f"a launch of `{kernel}` was not saved: {cause}")
        elif kind == "limited":
            message = f"`{kernel}` had more distinct launches than the {limit} saved"
            yield Diagnostic("warning", None, message, "--limit saves more")
    if status:
        yield Diagnostic("warning", script, f"the script ended with status {status}")
    elif not events:
        hint = "launches under TRITON_INTERPRET=1, and those from Inductor's C++ wrapper, are not seen"
        yield Diagnostic("warning", script, "the script launched no Triton kernel", hint)


def _leftovers(folder: Path, files: Sequence[Path]) -> Iterator[Diagnostic]:
    """A command that is given the whole folder would take these for part of the run."""
    if older := sorted({*folder.glob("*.ttir"), *folder.glob("*.ttgir")} - set(files)):
        message = f"this folder also holds {counted(len(older), 'IR file')} from before, such as {older[0].name}"
        yield Diagnostic("remark", str(folder), message)


def _override_remarks(placed: Mapping[str, Source], events: Sequence[Event]) -> Iterator[Diagnostic]:
    for place, source in placed.items():
        kernel = Path(place).stem
        if Event("overridden", place) in events:
            yield Diagnostic("remark", source.name, f"this file ran in place of `{kernel}`")
        elif Event("tuned", place) in events:
            message = f"an autotuner timed this file, but did not choose it for `{kernel}`"
            yield Diagnostic("error", source.name, message, "leave the kernel only the configuration that was captured")
        else:
            hint = "it fits only the captured kernel: the same source on the same line, constants, types and alignments"
            yield Diagnostic("error", source.name, f"this file never ran in place of `{kernel}`", hint)
    for kind, place, _ in events:
        if kind == "overridden" and place not in placed:
            yield Diagnostic("remark", None, f"{place} of Triton's override folder ran in place of its kernel")
