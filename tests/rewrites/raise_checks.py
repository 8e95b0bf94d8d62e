"""What must hold of raised IR, for the tests and the benchmark."""

import json

import numpy as np

import bdtool
from tests.rewrites.support import triton_module


def same_addresses(before, after, launch, pids):
    """Whether each execution of each access touches the same addresses. A broadcast load touches each only once."""
    for pid in pids:
        a, b = (bdtool.trace(ir, pid=pid, launch=launch).touches for ir in (before, after))
        if len(a) != len(b) or not all(
            x.kind == y.kind and np.array_equal(np.unique(x.active), np.unique(y.active))
            for x, y in zip(a, b, strict=True)
        ):
            return False
    return True


def tma_faults(text, launch, pids):
    """The descriptor accesses that break one of TMA's rules in a run, judged by their addresses alone."""
    for pid in pids:
        for touch in bdtool.trace(text, pid=pid, launch=launch).touches:
            if "descriptor_" not in touch.op.name:
                continue
            active = np.ones(touch.addresses.shape, bool) if touch.mask is None else touch.mask
            if (touch.addresses[..., 0] % 16).any():
                yield f"line {touch.op.line}: a row starts off a multiple of 16 bytes"
            if touch.kind == "write" and active.any() and not active.flat[0]:
                yield f"line {touch.op.line}: a store starts at a negative offset"
            if touch.kind == "write" and (active.sum(axis=-1) * touch.element.bytes % 16).any():
                yield f"line {touch.op.line}: a store ends inside a unit of 16 bytes"


def recorded_programs(launch):
    sites = json.loads(launch.read_text())["sites"]
    return sorted({tuple(program["pid"]) for site in sites for program in site.get("programs", ())}) or [(0, 0, 0)]


def faults(before, after, launch):
    """What is wrong with the raised text `after`, by Triton's verifier, the addresses and the memory left."""
    triton_module(after)
    if not same_addresses(before, after, launch, recorded_programs(launch)):
        yield "the addresses differ"
    if "descriptor_" not in before:
        yield from tma_faults(after, launch, recorded_programs(launch))
    if difference := bdtool.verify(before, after, launch=launch).difference:
        yield difference.render()
