import pytest

import bdtool
from bdtool.ir.edits import Edits
from bdtool.ir.parser import parse
from bdtool.ir.source import Source
from bdtool.ir.types import parse_type


def outline(text):
    def describe(op):
        regions = ("{" + " ^ ".join(" ".join(map(describe, b.ops)) for b in r.blocks) + "}" for r in op.regions)
        return op.name + "".join(regions)

    return " | ".join(" ".join(map(describe, unit.ops)) for unit in parse(Source(text)).units)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("%a = x.one %b,\n  %c : i32 %d:2, %e = x.two x.three %a", "x.one x.two x.three"),
        ("x.loop %i = %lb to %ub { x.yield } {tt.flatten} return", "x.loop{x.yield} return"),
        ("affine.for %i = max #map(%a) to min affine_map<(d0) -> (d0)>(%b) {\n}", "affine.for{}"),
        ('x.call @"odd name"(%a) {note = "} x.fake {"} // x.gone {\nx.next', "x.call x.next"),
        ('"x.g"(%a) <{list = [{}, {a = {}}]}> ({\n}, {\n^bb0(%b: i32):\n x.in }) {} : (i32) -> ()', "x.g{}{x.in}"),
        ("x.f { cf.br ^b(%a : i32)\n^b(%c: i32 loc(callsite(#l at #m))): // pred\n return }", "x.f{cf.br ^ return}"),
        ("#set = affine_set<(d0) : (d0 >= 0, d0 <= 9)>\n!t = tensor<4xf32>\nx.a : !t", "x.a"),
        ("x.a\n// -----\nx.b\n// -----// IR Dump After Pass //----- //\nx.c", "x.a | x.b | x.c"),
        ('x.a\n{-#\n  dialect_resources: { builtin: { blob: "0x00" } }\n#-}\n', "x.a"),
        ("x.if %c {} else { x.b %c }", "x.if{}{x.b}"),
        ("x.func @f(%a: i32 {}, %b: i32 {}) attributes {} { return }", "x.func{return}"),
    ],
)
def test_finds_ops_regions_and_blocks(text, expected):
    assert outline(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x.f {\n  x.g (%a,\n", "<string>:2:7: error: `(` is never closed"),
        ("x.f {\n  x.g [%a }", "<string>:2:7: error: `[` is never closed"),
        ('x.f "open\n', "<string>:1:5: error: this string is never closed"),
        ("x.f }", "<string>:1:5: error: expected an op, found `}`"),
        ("x.f {" * 201 + "x.g %a" + "}" * 201, "nested more than 200 deep"),
    ],
)
def test_syntax_errors_name_the_place(text, message):
    with pytest.raises(bdtool.InputError) as error:
        parse(Source(text))
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("text", "kind", "block", "pointee"),
    [
        ("!tt.ptr<tensor<64x32xf16>, 1>", "pointer", (64, 32), "f16"),
        ("tensor<8x!tt.ptr<f8E4M3FN>, #ttg.slice<{dim = 0, parent = #b}>>", "tensor", (8,), "f8E4M3FN"),
        ("!tt.tensordesc<tensor<4x8xi32, #shared>>", "descriptor", (4, 8), "i32"),
        ("!tt.tensordesc<4x8xi32, #shared>", "descriptor", (4, 8), "i32"),
        ("memref<?x4xindex, strided<[?, 1], offset: ?>>", "memref", (-1, 4), "index"),
    ],
)
def test_types(text, kind, block, pointee):
    type_ = parse_type(text)
    assert (type_.kind, type_.block_shape, type_.pointee.text) == (kind, block, pointee)


def test_edits_leave_the_rest_alone():
    source = Source("x.f {\r\n\tx.a  // é\r\n\tx.b\r\n}")
    first, second = parse(source).units[0].ops[0].regions[0].entry.ops
    edits = Edits(source)
    edits.replace(first.start, first.end, "x.c")
    edits.insert_above(second.start, ["x.d"])
    assert edits.apply() == "x.f {\r\n\tx.c  // é\r\n\tx.d\r\n\tx.b\r\n}"
