"""The golden files pin the wording; where a kernel has a launch, the interpreter shows that the answer is right."""

import json

import pytest

from tests.analysis.expansion import assert_exact
from tests.support import GOLDEN, bdtool

SOURCES = sorted(path for path in (GOLDEN / "analyze").iterdir() if path.suffix in (".ttir", ".ttgir", ".mlir"))


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_annotations(source, golden):
    annotated = bdtool("analyze", source).stdout
    lines = annotated.splitlines(keepends=True)
    assert "".join(line for line in lines if "// bd:" not in line) == source.read_text()
    assert bdtool("analyze", stdin=annotated).stdout == annotated
    excerpt = (line for above, line in zip(["", *lines], lines, strict=False) if "// bd:" in above + line)
    golden("".join(line[:200].strip() + "\n" for line in excerpt), source.with_suffix(".out"))


@pytest.mark.parametrize("bound", [False, True], ids=["symbolic", "bound"])
@pytest.mark.parametrize("source", [s for s in SOURCES if s.with_suffix(".json").exists()], ids=lambda path: path.name)
def test_descriptors_are_exact(source, bound):
    launch = json.loads(source.with_suffix(".json").read_text())
    pids = [(x, 0, 0) for x in range(launch["grid"][0])]
    assert all(access["form"] != "unresolved" for access in assert_exact(source, launch, bound=bound, pids=pids))
