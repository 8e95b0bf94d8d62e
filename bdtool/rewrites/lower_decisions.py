"""What `lower` asks the analysis: which bounds checks cannot fail, and which accesses fit a target."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bdtool.analysis import analyze_function
from bdtool.analysis.branches import MAX_CALL_DEPTH
from bdtool.analysis.facts import Site
from bdtool.descriptor.launch import Bindings
from bdtool.descriptor.model import Kernel
from bdtool.dialects.func import Function, Parameter
from bdtool.ir.nodes import Op
from bdtool.rewrites.editor import Editor, with_callees
from bdtool.rewrites.lower_accesses import Check
from bdtool.symbolic import TRUE, Expr, TooLarge, assuming, at_least, less
from bdtool.targets.verdict import Verdict

Launched = tuple[Function, Sequence[Parameter], Bindings]


def needless_checks(editor: Editor, kernels: Iterable[Launched]) -> dict[Op, set[Check]]:
    """The checks that hold at every visit of their op, whatever the arguments that are not bound."""
    unseen = {op for function in _called_unseen(editor) for op in function.op.walk()}
    needless: dict[Op, set[Check]] = {}
    for kernel in kernels:
        for site in analyze_function(*kernel, assume=False).sites:
            proved = set() if site.op in unseen else _proved_checks(site)
            needless[site.op] = needless.get(site.op, proved) & proved
    return needless


def _called_unseen(editor: Editor) -> list[Function]:
    """The functions that may be called with arguments that the analysis does not get to see."""
    if len(editor.functions) > MAX_CALL_DEPTH:
        return [function for function in editor.functions if function.is_called]

    def is_recursive(function: Function) -> bool:
        callees = (function.callee(op) for op in function.op.walk() if op.kind == "func.call")
        return function in with_callees(dict.fromkeys(filter(None, callees)))

    return with_callees(f for f in editor.functions if f.name in editor.shared_callees or is_recursive(f))


def _proved_checks(site: Site) -> set[Check]:
    window, proved = site.window, set()
    if window is None:
        return set()
    for axis in window.checked:
        by_rows = axis == 0 and site.op.kind in ("tt.descriptor_gather", "tt.descriptor_scatter")
        first, last = window.offsets[axis], 0 if by_rows else site.axes[axis].size - 1
        try:
            if _holds(at_least(first, 0), site):
                proved.add(Check(axis, "lower"))
            if _holds(less(first + last, window.shape[axis]), site):
                proved.add(Check(axis, "upper"))
        except TooLarge:
            continue
    return proved


def _holds(condition: Expr, site: Site) -> bool:
    inside_loops = (less(0, frame.trips) for frame in site.frames)
    return assuming(condition, [site.path, *inside_loops]) is TRUE


class Judged(NamedTuple):
    verdict: Verdict
    kernel: Kernel


def verdicts(kernels: Iterable[Launched], target: str, assume: Sequence[str]) -> dict[int, Judged]:
    """For the op at each offset of the text, its worst verdict over the calls and buffers that reach it."""
    from bdtool.targets.assumptions import parse_assumption
    from bdtool.targets.catalog import judge

    found = defaultdict(list)
    for launched in kernels:
        kernel = analyze_function(*launched).kernel
        assumptions = [parse_assumption(text, kernel) for text in assume]
        for access in kernel.accesses:
            if access.window or not access.descriptor:
                found[access.place.span.start].append(Judged(judge(access, kernel, target, assumptions), kernel))
    return {start: min(judged, key=lambda each: each.verdict.fits) for start, judged in found.items()}
