"""`bdtool verify`: do two kernels do the same, or does one do what its descriptors say?"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from bdtool.api.inputs import GridLike, IRLike, LaunchLike, Selection, load
from bdtool.api.trace import assertion_warning, launched_function
from bdtool.api.verify_differences import describe
from bdtool.descriptor.launch import Grid, Number, is_buffer
from bdtool.dialects.func import kernels as entry_points
from bdtool.dialects.reader import op_error
from bdtool.interpreter.comparison import Comparison, Difference
from bdtool.interpreter.control import Waiting
from bdtool.interpreter.launching import Launched
from bdtool.interpreter.seeding import NEGATIVE, POSITIVE, SIGNED, FloatRange, Seeds
from bdtool.ir.diagnostics import Diagnostic, InputError
from bdtool.ir.nodes import File
from bdtool.ir.types import Type

# With these a padding lane or a wrong identity may show only when all the data lies on one side of zero.
_SIGN_SENSITIVE = frozenset(
    ("arith.cmpf", "arith.maxnumf", "arith.minnumf", "arith.maximumf", "arith.minimumf", "tt.extern_elementwise")
)
_STEPS_FOR_FULL_RERUN = 100_000


class Verification(NamedTuple):
    """`difference` is the first one found, and `warnings` say what the run could not show.

    `programs` of the grid's `grid_programs` were run. Against a kernel, `compared` counts the elements written, of which
    `rounded` differ by the order of a sum. Against descriptors, it counts the addresses of `accesses` accesses.
    """

    against: Literal["kernel", "descriptors"]
    function: str
    difference: Diagnostic | None
    programs: int
    grid_programs: int
    compared: int
    rounded: int = 0
    accesses: int = 0
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def equal(self) -> bool:
        return self.difference is None


def verify(
    ir: IRLike,
    other: IRLike | None = None,
    *,
    args: Mapping[str, Number] | Mapping[int, Number] | None = None,
    grid: GridLike | None = None,
    launch: LaunchLike | None = None,
    function: str | None = None,
    implicit_args: int | None = None,
    all_programs: bool = False,
    seed: int = 0,
) -> Verification:
    """Runs `ir` and `other` on the same data, and compares the addresses that they touch and the memory left.

    Without `other`, compares the addresses of `ir` with its descriptors. Runs the first, a middle and the last program
    unless `all_programs` is set. What cannot be run raises `InputError`.
    """
    selection = Selection(args, grid, launch, function, implicit_args)
    file = load(ir)
    if other is None:
        from bdtool.api.verify_descriptors import verify_descriptors

        return verify_descriptors(launched_function(file, selection), all_programs, seed)
    kernels = _launch_both(file, load(other), selection)
    try:
        return _compare(kernels, all_programs, seed)
    except Waiting:
        if all_programs:
            raise
        return _compare(kernels, True, seed)


def _launch_both(a: File, b: File, selection: Selection) -> list[Launched]:
    """The launch is read once, beside whichever has a file. Names given with `--arg` are the first kernel's."""
    beside = b if selection.launch == "auto" and a.source.name.startswith("<") else a
    selection = selection._replace(launch=selection.launch_for(beside.source))
    first = launched_function(a, selection)
    own = [parameter for parameter in first.parameters if not parameter.implicit]
    functions = entry_points(b, selection.function)
    named = [function for function in functions if function.name == first.function.name]
    if len(named or functions) != 1:
        raise InputError(b.source.name, f"there is not just one function to compare with `{first.function.name}`")
    (second,) = named or functions
    implicit = len(second.entry.arguments) - len(own)
    parameters = second.parameters(implicit if implicit in second.implicit_counts() else None)
    kinds = [[_argument_kind(p.value.type) for p in each if not p.implicit] for each in (own, parameters)]
    if kinds[0] != kinds[1]:
        hint = f"({', '.join(kinds[1])}) here, ({', '.join(kinds[0])}) in {a.source.name}"
        raise op_error(second.op, "the two functions take different arguments, so no launch fits both", hint)
    return [Launched(*first), Launched(second, parameters, first.bindings)]


def _argument_kind(type_: Type) -> str:
    return "buffer" if is_buffer(type_) else type_.text


class _Round(NamedTuple):
    """One data set's run."""

    comparison: Comparison
    difference: Difference | None
    programs: int
    steps: int
    sign_sensitive: bool
    warnings: list[Diagnostic]


def _run_round(kernels: Sequence[Launched], pids: Iterable[Grid], seeds: Seeds, whole_grid: bool) -> _Round:
    comparison, difference = Comparison(kernels, seeds), None
    programs = steps = 0
    sign_sensitive, failed = False, {}
    for pid in pids:
        difference = comparison.run(pid)
        programs += 1
        steps += comparison.latest[0].steps
        for program in comparison.latest:
            sign_sensitive = sign_sensitive or any(op.kind in _SIGN_SENSITIVE for op in program.executed)
            failed = dict.fromkeys(program.failed_assertions, pid) | failed
        if difference:
            break
        if whole_grid:
            kernels[0].check_cost(steps // programs)
    warnings = [assertion_warning(op, pid) for op, pid in failed.items()]
    return _Round(comparison, difference, programs, steps, sign_sensitive, warnings)


def _compare(kernels: Sequence[Launched], whole_grid: bool, seed: int) -> Verification:
    kernel = kernels[0]

    def run(floats: FloatRange, sample: slice) -> _Round:
        pids = kernel.all_programs() if whole_grid else kernel.sampled_programs()[sample]
        return _run_round(kernels, pids, Seeds(seed, floats), whole_grid)

    rounds = [main := run(SIGNED, slice(None))]
    if main.sign_sensitive or main.comparison.not_finite:
        # The last program is the ragged one, where padding shows.
        sample = slice(None) if main.steps < _STEPS_FOR_FULL_RERUN else slice(-1, None)
        for floats in (POSITIVE, NEGATIVE):
            if not rounds[-1].difference:
                rounds.append(run(floats, sample))
    difference = rounds[-1].difference
    return Verification(
        "kernel",
        kernel.function.name,
        describe(difference, kernels, rounds[-1].comparison.floats) if difference else None,
        main.programs,
        math.prod(kernel.grid),
        main.comparison.written,
        main.comparison.rounded,
        warnings=(*main.warnings, *(() if difference else _blind_spots(kernel, rounds))),
    )


def _blind_spots(kernel: Launched, rounds: Sequence[_Round]) -> list[Diagnostic]:
    where, best = (
        kernel.function.op.span,
        min((r.comparison for r in rounds), key=lambda c: c.not_finite / (c.written or 1)),
    )
    if not any(each.comparison.written for each in rounds):
        hint = "try --all, or give `values` to the buffers that steer it"
        return [Diagnostic("warning", where, "these programs write nothing, so no values were compared", hint)]
    if 2 * best.not_finite > best.written:
        message = f"{best.not_finite:,} of the {best.written:,} values written are NaN or infinite, which can hide a difference"
        return [Diagnostic("warning", where, message, "give the inputs `values` in the launch")]
    return []
