"""What cannot be run is refused, at its line."""

import pytest

import bdtool
from bdtool.interpreter import limits
from tests.interpreter.kernels import kernel, launch_of, mapping

CONSTANTS = """%zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %true = arith.constant true
  %many = arith.constant 2000000000 : i32
"""


def refusal(body, rest=""):
    with pytest.raises(bdtool.InputError) as caught:
        bdtool.trace(kernel("%x: !tt.ptr<i32>", CONSTANTS + body) + rest, grid=1)
    return caught.value.diagnostic


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%t = tt.splat %one : i32 -> tensor<65536x65536xi32>", "4,294,967,296 lanes is past the limit"),
        ("scf.for %i = %zero to %many step %one : i32 {\n}", "more than 1,000,000 steps"),
        ("scf.for %i = %zero to %one step %zero : i32 {\n}", "its step is 0"),
        ("scf.while : () -> () {\nscf.condition(%true)\n} do {\nscf.yield\n}", "never ends"),
        ("%t = tt.make_range {end = 9 : i32, start = 0 : i32} : tensor<8xi32>", "does not fill"),
        ("%t = tt.reshape %one : tensor<1xi32> -> tensor<8xi32>", "do not fit together"),
        ("%t = arith.extsi %one : i32 to i128", "no values of type i128"),
        ("my.prefetch %x : !tt.ptr<i32>", "cannot run this `my.prefetch`"),
        ("tt.call @elsewhere(%x) : (!tt.ptr<i32>) -> ()", "no body for `@elsewhere`"),
    ],
)
def test_refusals(body, message):
    found = refusal(body)
    assert message in found.message
    assert found.where.line == 6


def test_call_depth():
    callee = "tt.func private @again() {\ntt.call @again() : () -> ()\ntt.return\n}"
    assert "nested more than 64 deep" in refusal("tt.call @again() : () -> ()", callee).message


def test_a_cycle_of_branches_runs_out_of_steps(monkeypatch):
    monkeypatch.setattr(limits, "MAX_STEPS", 1000)
    assert "more than 1,000 steps" in refusal("cf.br ^loop\n^loop:\ncf.br ^loop\n^never:").message


def test_tensors_held_at_once():
    tiles = "\n".join(f"%t{n} = tt.splat %one : i32 -> tensor<4194304xi32>" for n in range(40))
    assert "more than 512 MiB" in refusal(tiles).message


def test_tensors_held_by_a_recursion():
    body = "%t = arith.constant dense<1> : tensor<4194304xi32>\ntt.call @again() : () -> ()"
    assert "more than 512 MiB" in refusal(body, f"tt.func private @again() {{\n{body}\ntt.return\n}}").message


def test_lanes_accessed(monkeypatch):
    monkeypatch.setattr(limits, "MAX_ACCESSED_LANES", 1000)
    body = "%t = tt.splat %x : !tt.ptr<i32> -> tensor<1024x!tt.ptr<i32>>\n%v = tt.load %t : tensor<1024x!tt.ptr<i32>>"
    assert "more than 1,000 lanes" in refusal(body).message


def test_a_whole_grid_that_is_too_large():
    ir = kernel("", "")
    with pytest.raises(bdtool.InputError, match=r"1,000,000,000 programs .* past the limit"):
        bdtool.verify(ir, ir, grid=10**9, all_programs=True)


MYSTERY = "%m = my.mystery %a : tensor<4xi32> -> tensor<4xi32>\n"


def test_an_unknown_op_stops_verify_but_not_a_trace_that_does_not_need_it():
    ir = mapping(MYSTERY + "%r = arith.addi %m, %a : tensor<4xi32>", "i32", 4, a="i32")
    assert [access.offsets.tolist() for access in bdtool.trace(ir, grid=1).accesses] == [[0, 4, 8, 12]] * 2
    with pytest.raises(bdtool.InputError, match=r"cannot run this `my\.mystery`"):
        bdtool.verify(ir, ir, grid=1)


@pytest.mark.parametrize(
    "use",
    [
        "%p = tt.addptr %as_at, %m : P, T\n%r = tt.load %p : P",
        "%c = arith.cmpi eq, %m, %a : T\n%r = tt.load %as_at, %c : P",
        "tt.store %as_at, %m : P\n%n = tt.load %as_at : P\n%p = tt.addptr %as_at, %n : P, T\n%r = tt.load %p : P",
        "%c = my.test %m : T -> i1\nscf.if %c {\n}\n%r = tt.load %as_at : P",
    ],
)
def test_an_unknown_value_never_steers_an_access(use):
    body = MYSTERY + use.translate(str.maketrans({"P": "tensor<4x!tt.ptr<i32>>", "T": "tensor<4xi32>"}))
    with pytest.raises(bdtool.InputError, match=r"cannot run this `my\."):
        bdtool.trace(mapping(body, "i32", 4, a="i32"), launch=launch_of(None, None))
