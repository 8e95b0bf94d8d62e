"""Imports run one way, as docs/architecture.md lays out."""

import ast

import pytest

from tests.support import ROOT

CORE = {"ir", "symbolic", "dialects", "descriptor"}
MAY_IMPORT = {
    "ir": set(),
    "symbolic": set(),
    "dialects": {"ir"},
    "descriptor": {"symbolic", "ir"},
    "analysis": CORE,
    "targets": {"descriptor", "symbolic", "ir"},
    "rewrites": CORE | {"analysis", "targets"},
    "reports": CORE | {"analysis", "targets"},
    "interpreter": {"ir", "dialects", "descriptor.launch"},
    "capture": {"ir", "dialects", "descriptor.launch"},
}


def imports(package):
    for path in sorted((ROOT / "bdtool" / package).glob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((path, f"{node.module}.{alias.name}") for alias in node.names)


def test_every_package_has_a_rule():
    packages = {path.parent.name for path in (ROOT / "bdtool").glob("*/__init__.py")}
    assert packages == {*MAY_IMPORT, "api", "cli"}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_one_way(package):
    allowed = tuple(f"bdtool.{name}." for name in (package, *MAY_IMPORT[package]))
    assert [
        (p.name, m) for p, m in imports(package) if m.startswith("bdtool.") and not f"{m}.".startswith(allowed)
    ] == []


@pytest.mark.parametrize("package", [name for name in (*MAY_IMPORT, "api", "cli") if name != "capture"])
def test_only_capture_imports_triton(package):
    assert [(path.name, name) for path, name in imports(package) if name.split(".")[0] in ("triton", "torch")] == []
