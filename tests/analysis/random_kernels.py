"""Random small Triton kernels: shape ops, div and mod, masks, gathers, branches and loops."""

import math
import random
from typing import NamedTuple

SHAPES = [(), (4,), (8,), (2, 4), (4, 2), (4, 4), (2, 2, 2), (1, 4)]
CENTRE = 1 << 14  # added to every address, so that negative offsets stay inside the buffer


class Value(NamedTuple):
    name: str
    shape: tuple
    element: str = "i32"

    @property
    def type(self):
        return type_of(self.shape, self.element)


def type_of(shape, element):
    return f"tensor<{''.join(f'{n}x' for n in shape)}{element}>" if shape else element


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.values = [Value("%n", ()), Value("%m", ())]
        self.count = 0

    def fresh(self, shape, element="i32"):
        self.count += 1
        return Value(f"%{self.random.choice(['', 'v', 'x_'])}{self.count}", shape, element)

    def emit(self, text, shape, element="i32"):
        value = self.fresh(shape, element)
        self.lines.append(f"{value.name} = {text.replace('$', value.type)}")
        return value

    def constant(self, number, shape=()):
        return self.emit(f"arith.constant {f'dense<{number}>' if shape else number} : $", shape)

    def binary(self, op, a, b):
        return self.emit(f"arith.{op} {a.name}, {b.name} : $", a.shape, a.element)

    def convert(self, op, a, shape, attributes=""):
        return self.emit(f"{op} {a.name} {attributes} : {a.type} -> $", shape, a.element)

    def spread(self, scalar, shape):
        return self.convert("tt.splat", scalar, shape) if shape else scalar

    def leaf(self, shape):
        known = [value for value in self.values if value.shape == shape and value.element == "i32"]
        if known and self.random.random() < 0.5:
            return self.random.choice(known)
        if not shape:
            return self.random.choice(
                [lambda: self.constant(self.random.randint(-3, 9)), lambda: self.emit("tt.get_program_id x : $", ())]
            )()
        if self.random.random() < 0.25:
            return self.spread(self.leaf(()), shape)
        if len(shape) == 1:
            start = self.random.choice([0, 0, 0, 3])
            return self.emit(f"tt.make_range {{end = {start + shape[0]} : i32, start = {start} : i32}} : $", shape)
        return self.moved(shape, 0)

    def moved(self, shape, depth):
        choice = self.random.random()
        if choice < 0.25 or len(shape) == 1:
            others = [s for s in [*SHAPES, (16,)] if s and s != shape and math.prod(s) == math.prod(shape)]
            if others:
                return self.convert("tt.reshape", self.integer(self.random.choice(others), depth), shape)
        if len(shape) == 1:
            return self.leaf(shape)
        if choice < 0.4:
            order = self.random.sample(range(len(shape)), len(shape))
            source = self.integer(tuple(shape[order.index(axis)] for axis in range(len(shape))), depth)
            return self.convert("tt.trans", source, shape, f"{{order = array<i32: {str(order)[1:-1]}>}}")
        axis = self.random.randrange(len(shape))
        source = self.integer(shape[:axis] + shape[axis + 1 :], depth)
        thin = self.convert(
            "tt.expand_dims", source, (*shape[:axis], 1, *shape[axis + 1 :]), f"{{axis = {axis} : i32}}"
        )
        return self.convert("tt.broadcast", thin, shape)

    def divisor(self, shape):
        if self.random.random() < 0.25:
            return self.spread(Value("%m", ()), shape)
        return self.constant(self.random.choice([2, 2, 3, 4, 4, 5, 6, 8, 12, -3]), shape)

    def integer(self, shape, depth):
        if depth <= 0:
            return self.leaf(shape)
        kind = self.random.choice("+++++**//%%%-sSm&<gdd")
        if kind == "S" and shape:
            return self.moved(shape, depth - 1)
        a = self.integer(shape, depth - 1)
        if kind in "/%":
            value = self.binary("divsi" if kind == "/" else "remsi", a, self.divisor(shape))
        elif kind == "d":  # a flat index cut into rows
            width = self.divisor(shape)
            row = self.binary("muli", self.binary("divsi", a, width), self.constant(self.random.randint(1, 9), shape))
            value = self.binary("addi", self.binary("remsi", a, width), row)
        elif kind == "*":
            value = self.binary("muli", a, self.spread(self.leaf(()), shape))
        elif kind == "s":
            test, b = self.mask(shape, depth - 1), self.integer(shape, depth - 1)
            value = self.emit(f"arith.select {test.name}, {a.name}, {b.name} : {test.type}, $", shape)
        elif kind == "<":
            value = self.binary(
                self.random.choice(["shli", "shrsi"]), a, self.constant(self.random.randint(0, 2), shape)
            )
        elif kind == "g":
            value = self.load("%index", "i32", self.binary("andi", a, self.constant(15, shape)), depth - 1)
        else:
            ops = {"-": ["subi"], "m": ["minsi", "maxsi"], "&": ["andi", "ori", "xori"]}.get(kind, ["addi"])
            value = self.binary(self.random.choice(ops), a, self.integer(shape, self.random.randrange(depth)))
        self.values.append(value)
        return value

    def mask(self, shape, depth):
        if depth > 0 and self.random.random() < 0.4:
            op = self.random.choice(["andi", "andi", "andi", "ori", "xori"])
            return self.binary(op, self.mask(shape, depth - 1), self.mask(shape, depth - 1))
        a, b = self.integer(shape, depth), self.integer(shape, self.random.randint(0, 1))
        predicate = self.random.choice(["slt", "slt", "slt", "sle", "sgt", "sge", "eq", "ne", "ult"])
        return self.emit(f"arith.cmpi {predicate}, {a.name}, {b.name} : {a.type}", shape, "i1")

    def pointer(self, buffer, element, offset):
        base = self.spread(Value(buffer, (), f"!tt.ptr<{element}>"), offset.shape)
        return self.advance(base, offset)

    def advance(self, pointer, offset):
        return self.emit(f"tt.addptr {pointer.name}, {offset.name} : $, {offset.type}", pointer.shape, pointer.element)

    def load(self, buffer, element, offset, depth):
        pointer, operands = self.pointer(buffer, element, offset), ""
        if self.random.random() < 0.5:
            operands = f", {self.mask(offset.shape, depth).name}, {self.constant(1, offset.shape).name}"
        return self.emit(f"tt.load {pointer.name}{operands} : {pointer.type}", offset.shape, element)

    def data_pointer(self, shape):
        offset = self.binary("addi", self.integer(shape, self.random.randint(1, 3)), self.constant(CENTRE, shape))
        return self.pointer(self.random.choice(["%a", "%b"]), "f32", offset)

    def access(self):
        carried = [value for value in self.values if value.element.startswith("!")]
        pointer = self.random.choice(carried) if carried else self.data_pointer(self.random.choice(SHAPES))
        if self.random.random() < 0.15:
            other, test = self.data_pointer(pointer.shape), self.mask((), 1)
            pointer = self.emit(f"arith.select {test.name}, {pointer.name}, {other.name} : $", *pointer[1:])
        mask = f", {self.mask(pointer.shape, self.random.randint(0, 2)).name}" if self.random.random() < 0.7 else ""
        self.emit(f"tt.load {pointer.name}{mask} : {pointer.type}", pointer.shape, "f32")

    def update(self, value):
        step = self.integer(value.shape if self.random.random() < 0.3 else (), self.random.randint(0, 2))
        step = step if step.shape else self.spread(step, value.shape)
        if value.element != "i32":
            return self.advance(value, step)
        return self.random.choice(
            [
                lambda: self.binary("addi", value, step),
                lambda: self.binary("addi", value, step),
                lambda: step,
                lambda: self.binary("divsi", value, self.constant(2, value.shape)),
                lambda: self.binary("remsi", self.binary("addi", value, step), self.divisor(value.shape)),
            ]
        )()

    def body(self, arguments, depth, finish):
        outer, self.values = self.values, self.values + list(arguments)
        self.statements(depth - 1)
        results = finish()
        self.lines.append(f"scf.yield {', '.join(v.name for v in results)} : {', '.join(v.type for v in results)}")
        self.values = outer

    def carried(self):
        shape = self.random.choice(SHAPES)
        initial = [self.integer(self.random.choice([(), shape]), 1), self.data_pointer(shape)][
            : self.random.randint(1, 2)
        ]
        return initial, *([self.fresh(*value[1:]) for value in initial] for _ in range(2))

    def for_loop(self, depth):
        lower, step = self.leaf(()), self.constant(self.random.randint(1, 3))
        length = self.random.choice([self.constant(self.random.randint(0, 6)), Value("%n", ()), self.integer((), 1)])
        upper = self.binary("addi", lower, self.binary("minsi", length, self.constant(self.random.choice([5, 40]))))
        (initial, arguments, results), counter = self.carried(), self.fresh(())
        pairs = ", ".join(f"{a.name} = {b.name}" for a, b in zip(arguments, initial, strict=True))
        self.lines.append(
            f"{', '.join(v.name for v in results)} = scf.for {counter.name} = {lower.name} to {upper.name}"
            f" step {step.name} iter_args({pairs}) -> ({', '.join(v.type for v in results)}) : i32 {{"
        )
        self.body([counter, *arguments], depth, lambda: [self.update(value) for value in arguments])
        self.lines.append("}")
        self.values += results

    def while_loop(self, depth):
        start, limit = self.leaf(()), self.random.choice([Value("%n", ()), self.constant(5)])
        tested, current, result = (self.fresh(()) for _ in range(3))
        halving = self.random.random() < 0.3
        self.lines.append(f"{result.name} = scf.while ({tested.name} = {start.name}) : (i32) -> i32 {{")
        low, high = (self.constant(0), tested) if halving else (tested, limit)
        test = self.emit(f"arith.cmpi slt, {low.name}, {high.name} : i32", (), "i1")
        self.lines += [f"scf.condition({test.name}) {tested.name} : i32", "} do {", f"^bb0({current.name}: i32):"]
        self.body([current], depth, lambda: [self.binary("divsi" if halving else "addi", current, self.constant(2))])
        self.lines.append("}")
        self.values.append(result)

    def branch(self, depth):
        test, result = self.mask((), 1), self.fresh(self.random.choice(SHAPES))
        self.lines.append(f"{result.name} = scf.if {test.name} -> ({result.type}) {{")
        for closer in ("} else {", "}"):
            self.body([], depth, lambda: [self.integer(result.shape, 1)])
            self.lines.append(closer)
        self.values.append(result)

    def statements(self, depth):
        if depth > 0:
            self.random.choice([self.for_loop, self.for_loop, self.for_loop, self.branch, self.while_loop])(depth)
        self.access()


def random_kernel(seed):
    """The kernel's text and a launch for it."""
    generator = Generator(seed)
    choose = generator.random.randint
    generator.statements(generator.random.choice([0, 0, 1, 1, 2]))
    signature = "%a: !tt.ptr<f32>, %b: !tt.ptr<f32>, %index: !tt.ptr<i32>, %n: i32, %m: i32"
    text = "\n".join([f"tt.func @random({signature}) {{", *generator.lines, "tt.return", "}", ""])
    data = {"buffer": {"element": "f32", "bytes": 8 * CENTRE}}
    index = {"buffer": {"element": "i32", "bytes": 64, "values": [choose(-4, 12) for _ in range(16)]}}
    return text, {
        "grid": [choose(1, 4), 1, 1],
        "args": [data, data, index, {"scalar": choose(-1, 7)}, {"scalar": choose(1, 6)}],
    }
