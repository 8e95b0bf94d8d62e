"""`bdtool tile`"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, get_args

from bdtool.api import raising
from bdtool.api.inputs import GridLike, IRLike, LaunchLike, Selection, bind, load
from bdtool.api.rewriting import conclude
from bdtool.descriptor.launch import Number
from bdtool.dialects.spelling import parse_release
from bdtool.ir.diagnostics import InputError
from bdtool.rewrites.deadcode import DeadCode
from bdtool.rewrites.editor import Editor, require_triton_ir
from bdtool.rewrites.result import Rewrite
from bdtool.rewrites.tile import FunctionTiler

Form = Literal["block-ptr", "descriptor", "pointers"]
FORMS: tuple[Form, ...] = get_args(Form)


def tile(
    ir: IRLike,
    *,
    to: Form = "block-ptr",
    triton: str | None = None,
    assume: Sequence[str] = (),
    args: Mapping[str, Number] | Mapping[int, Number] | None = None,
    grid: GridLike | None = None,
    launch: LaunchLike | None = None,
    function: str | None = None,
    implicit_args: int | None = None,
    verify: bool = False,
) -> Rewrite:
    """Turns each flat index that div and mod split into an N-D tile, and raises the accesses of the kernels it changes.

    `triton` and `assume` are as for `raise_`. `rewritten` and `kept` count flat indices. With `verify`, the result is
    run beside the input on the launch.
    """
    if to not in FORMS:
        raise InputError(None, f"--to takes {', '.join(FORMS[:-1])} or {FORMS[-1]}, not `{to}`")
    release = None if triton is None else parse_release(triton)
    file, selection = load(ir), Selection(args, grid, launch, function, implicit_args)
    require_triton_ir(file, "tile")
    bound = bind(file, selection)
    editor = Editor(file, [each.function for each in bound], release)
    tilers = [FunctionTiler(editor, *each) for each in bound]
    for tiler in tilers:
        tiler.run(for_blocks=to != "pointers")
    remarks = [each for tiler in tilers for each in tiler.remarks()]
    tiled, kept = [each for tiler in tilers for each in tiler.tiled], sum(len(tiler.refusals) for tiler in tilers)
    total = len(tiled) + kept
    summary = f"tiled {len(tiled)} of {total} flat {'index' if total == 1 else 'indices'}"
    summary += f" ({', '.join(map(str, tiled))})" * bool(tiled)
    if tiled and to != "pointers":
        raisers = [raising.FunctionRaiser(editor, s, to, {}) for s in raising._subjects(editor, bound, assume)]
        remarks += [each for raiser in raisers for each in raiser.remarks()]
        dead = DeadCode(editor)
        for raiser in raisers:
            raiser.write()
        dead.remove()
        summary += f"; raised {sum(len(r.plans) for r in raisers)} kept {sum(len(r.refusals) for r in raisers)}"
    return conclude(
        editor,
        remarks,
        rewritten=len(tiled),
        kept=kept,
        summary=summary if total else "no index is split by div and mod, so there is nothing to tile",
        verify=selection if verify else None,
    )
