"""`emit`: the transfers that a DMA engine needs for each access."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bdtool.analysis import analyze_function
from bdtool.api.analyze import AnalysisResult
from bdtool.api.check import SizesLike, sizes_by_position
from bdtool.api.inputs import BoundFunction, GridLike, IRLike, LaunchLike, Selection, load
from bdtool.api.trace import launched_function
from bdtool.descriptor.launch import Grid, Number, parse_triple
from bdtool.descriptor.model import Access, Kernel
from bdtool.ir.diagnostics import Diagnostic, InputError
from bdtool.reports.iron import iron_module
from bdtool.reports.runtime_sequence import DEVICES, runtime_sequence
from bdtool.reports.transfers import transfers_json
from bdtool.targets.aie import Aie
from bdtool.targets.catalog import Target, target_named
from bdtool.targets.emission import Emitted, Emitter, needs
from bdtool.targets.programs import unbound
from bdtool.targets.verdict import MAX_TRANSFERS

_LOOPS = ("scf.for", "scf.while", "scf.parallel", "scf.forall", "affine.for")


class Emission(NamedTuple):
    """Without a `pid`, the accesses are functions of the program id, which only `to_iron` can write."""

    kernel: Kernel
    target: Target
    pid: Grid | None
    accesses: list[Emitted]
    sizes: Mapping[int, int]
    warnings: list[Diagnostic]

    @property
    def refusals(self) -> list[Diagnostic]:
        """One for each access that cannot be transferred."""
        return [
            _about(each.access, f"this {each.access.kind} cannot be transferred: {rule.text}", rule.advice)
            for each in self.accesses
            if (rule := each.refusal)
        ]

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        return transfers_json(self.kernel, self.target, self._program("JSON"), self.accesses)

    def to_mlir(self, device: str = "npu1") -> str:
        """An `aie.runtime_sequence` for `npu1` (AIE2) or `npu2` (AIE2P)."""
        if device not in DEVICES:
            raise InputError(None, f"there is no device `{device}`", f"the devices: {', '.join(DEVICES)}")
        return runtime_sequence(
            self.kernel, self._tile("mlir"), self._program("MLIR"), self.accesses, self.sizes, device
        )

    def to_iron(self) -> str:
        """Python source, with `TensorAccessPattern`s."""
        return iron_module(self.kernel, self._tile("iron"), self.pid, self.accesses)

    def _tile(self, format_: str) -> Aie:
        if not isinstance(self.target, Aie):
            raise InputError(
                None, f"--format {format_} is for the AIE targets", f"{self.target.name} has --format json"
            )
        return self.target

    def _program(self, format_: str) -> Grid:
        if self.pid is None:
            raise InputError(None, f"{format_} lists one program's transfers", "give a program id")
        return self.pid


def emit(
    ir: IRLike,
    *,
    target: str,
    pid: GridLike | None = 0,
    sizes: SizesLike | None = None,
    max_transfers: int = MAX_TRANSFERS,
    args: Mapping[str, Number] | Mapping[int, Number] | None = None,
    grid: GridLike | None = None,
    launch: LaunchLike | None = None,
    function: str | None = None,
    implicit_args: int | None = None,
) -> Emission:
    """The transfers of the program `pid`. With `pid=None`, an AIE target's are functions of the program id.

    An access that needs more than `max_transfers` is refused. `sizes` gives buffers' elements, by name or position.
    """
    engine, selection, file = target_named(target), Selection(args, grid, launch, function, implicit_args), load(ir)
    if max_transfers < 1:
        raise InputError(None, f"the limit on transfers must be at least 1, not {max_transfers}")
    bound = launched_function(file, selection)
    kernel = analyze_function(*bound).kernel
    _require_values(kernel, engine)
    program = None if pid is None and isinstance(engine, Aie) else _program(pid or 0, kernel)
    (given,) = sizes_by_position(file.source, [bound], sizes or {})
    watched = analyze_function(*bound, watch_overflow=True).kernel
    emitter = Emitter(kernel, watched, engine, program, given, max_transfers)
    accesses = list(map(emitter.emit, kernel.accesses, _phases(bound, kernel.accesses)))
    warnings = AnalysisResult(file.source, [kernel], selection).warnings
    if isinstance(engine, Aie):
        warnings += [_about(each.access, note) for each in accesses for note in each.notes]
    return Emission(kernel, engine, program, accesses, given, warnings)


def _about(access: Access, message: str, hint: str | None = None) -> Diagnostic:
    return Diagnostic("warning", access.place.span, message, hint, access.place.origin)


def _require_values(kernel: Kernel, target: Target) -> None:
    missing = unbound(expr for access in kernel.accesses for expr in needs(access, target))
    options = ["--grid X,Y,Z" if symbol.role == "grid" else f"--arg {symbol.name}=VALUE" for symbol in missing]
    if missing:
        message = f"the transfers of `{kernel.name}` depend on {', '.join(symbol.name for symbol in missing)}"
        raise InputError(kernel.span.source.name, message, f"give --launch FILE, or {' '.join(dict.fromkeys(options))}")


def _program(pid: GridLike, kernel: Kernel) -> Grid:
    program, grid = parse_triple(pid, "the program id", 0), kernel.bindings.grid
    if grid and any(at >= size for at, size in zip(program, grid, strict=True)):
        raise InputError(None, f"there is no program {program} in a grid of {grid}")
    return program


def _phases(bound: BoundFunction, accesses: Sequence[Access]) -> list[int]:
    """For each access, where the outermost loop around it starts in the text; outside loops, where it does itself."""
    loops = [op for op in bound.function.op.walk() if op.name in _LOOPS]
    starts = (access.place.span.start for access in accesses)
    return [next((loop.start for loop in loops if loop.start <= start < loop.end), start) for start in starts]
