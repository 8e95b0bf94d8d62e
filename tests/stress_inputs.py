"""Inputs built to be too long, too deep or too large. Each must end in a result or a clear refusal."""

HEAD = "tt.func @stress(%p: !tt.ptr<f32>, %q: !tt.ptr<i32>, %v0: i32, %c: i1) {"


def kernel(lines, offset):
    load = [f"%at = tt.addptr %p, {offset} : !tt.ptr<f32>, i32", "%x = tt.load %at : !tt.ptr<f32>"]
    return "\n".join([HEAD, "%first = tt.load %p : !tt.ptr<f32>", *lines, *load, "tt.return", "}", ""])


def chain(count=20_000):
    return kernel([f"%v{k + 1} = arith.addi %v{k}, %v0 : i32" for k in range(count)], f"%v{count}")


def squarings(count=200):
    return kernel([f"%v{k + 1} = arith.muli %v{k}, %v{k} : i32" for k in range(count)], f"%v{count}")


def diamonds(count=300):
    lines = ["%three = arith.constant 3 : i32", "%seven = arith.constant 7 : i32"]
    for k in range(count):
        lines += [
            f"%d{k} = arith.divsi %v{k}, %three : i32",
            f"%m{k} = arith.remsi %v{k}, %seven : i32",
            f"%v{k + 1} = arith.addi %d{k}, %m{k} : i32",
        ]
    return kernel(lines, f"%v{count}")


def loads(count=2000):
    lines = []
    for k in range(count):
        lines += [f"%a{k} = tt.addptr %q, %v{k} : !tt.ptr<i32>, i32", f"%v{k + 1} = tt.load %a{k} : !tt.ptr<i32>"]
    return kernel(lines, f"%v{count}")


def nested_ifs(count=5000):
    lines = [
        f"%k{k} = arith.constant {k} : i32\n%t{k} = arith.cmpi ne, %v0, %k{k} : i32\nscf.if %t{k} {{"
        for k in range(count)
    ]
    return kernel([*lines, "%y = tt.load %p : !tt.ptr<f32>", *["}"] * count], "%v0")


def nested_loops(count=40):
    lines = ["%one = arith.constant 1 : i32"]
    for k in range(count):
        lines.append(f"%r{k} = scf.for %i{k} = %one to %v0 step %one iter_args(%v{k + 1} = %v{k}) -> (i32) : i32 {{")
    lines += [f"%r{count} = arith.addi %v{count}, %one : i32", "%y = tt.load %p : !tt.ptr<f32>"]
    return kernel([*lines, *(f"scf.yield %r{k + 1} : i32\n}}" for k in reversed(range(count)))], "%r0")


def nested_whiles(count=25):
    lines = ["%one = arith.constant 1 : i32"]
    for k in range(count):
        lines += [
            f"%r{k} = scf.while (%w{k} = %one) : (i32) -> i32 {{",
            f"%t{k} = arith.cmpi slt, %w{k}, %v0 : i32\nscf.condition(%t{k}) %w{k} : i32\n}} do {{\n^bb0(%u{k}: i32):",
        ]
    ends = (f"%n{k} = arith.addi %u{k}, %one : i32\nscf.yield %n{k} : i32\n}}" for k in reversed(range(count)))
    return kernel([*lines, "%y = tt.load %p : !tt.ptr<f32>", *ends], "%r0")


def early_returns(count=1000):
    lines = []
    for k in range(count):
        lines += [f"%k{k} = arith.constant {k} : i32\n%t{k} = arith.cmpi eq, %v0, %k{k} : i32"]
        lines += [f"cf.cond_br %t{k}, ^out{k}, ^on{k}\n^out{k}:\ntt.return\n^on{k}:"]
    return kernel(lines, "%v0")


def recursive_call():
    return kernel(["tt.call @stress(%p, %q, %v0, %c) : (!tt.ptr<f32>, !tt.ptr<i32>, i32, i1) -> ()"], "%v0")


def doubling_calls(count=40):
    call = "tt.call @f{}(%p) : (!tt.ptr<f32>) -> ()\n".format
    bodies = [call(k + 1) * 2 for k in range(count)] + ["%x = tt.load %p : !tt.ptr<f32>\n"]
    return "".join(f"tt.func @f{k}(%p: !tt.ptr<f32>) {{\n{body}tt.return\n}}\n" for k, body in enumerate(bodies))


def open_brackets(count=1_000_000):
    return "tt.func @stress" + "(" * count


def open_braces(count=1_000_000):
    return "module " + "{" * count


def open_angles(count=1_000_000):
    return kernel(["%v1 = arith.constant 0 : " + "tensor<" * count], "%v0")


def empty():
    return ""


INPUTS = [
    chain, squarings, diamonds, loads, nested_ifs, nested_loops, nested_whiles, early_returns, recursive_call,
    doubling_calls, open_brackets, open_braces, open_angles, empty,
]  # fmt: skip
