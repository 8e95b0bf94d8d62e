"""Whatever the simplifier builds has the value of the tree that it was built from."""

import operator
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bdtool import symbolic as s
from bdtool.symbolic.series import partial_sums
from bdtool.symbolic.tables import lookup
from tests.analysis.expansion import Scope, tdiv

N = s.symbol("n", lo=0, hi=40)
X = s.symbol("x", lo=-20, hi=20)
POSITIVE = s.symbol("w", lo=1, hi=9)
LANE = s.symbol("i", "lane", 0, 0, 7)
COUNTER = s.symbol("j", "loop", 0, 0, limit=N // 3 + 1)

BINARY = {
    "+": (operator.add, operator.add),
    "-": (operator.sub, operator.sub),
    "*": (operator.mul, operator.mul),
    "tdiv": (s.trunc_div, tdiv),
    "trem": (s.trunc_rem, lambda a, b: a - b * tdiv(a, b)),
    "min": (s.minimum, min),
    "max": (s.maximum, max),
    "&": (s.bit_and, operator.and_),
    "|": (s.bit_or, operator.or_),
    "^": (s.bit_xor, operator.xor),
    "<": (s.less, operator.lt),
    "==": (s.equal, operator.eq),
    "and": (lambda a, b: s.all_of((a, b)), lambda a, b: bool(a and b)),
    "or": (lambda a, b: s.any_of((a, b)), lambda a, b: bool(a or b)),
}
OPERATIONS = BINARY | {
    "//": (s.floor_div, operator.floordiv),
    "%": (s.modulo, operator.mod),
    "cdiv": (s.ceil_div, lambda a, b: -(-a // b)),
    "<<": (s.shift_left, operator.lshift),
    ">>": (s.shift_right, operator.rshift),
    "where": (s.where, lambda c, a, b: a if c else b),
    "not": (s.negate, operator.not_),
    "abs": (s.absolute, abs),
}


def random_tree(chance, depth):
    if depth == 0:
        return chance.choice([N, X, POSITIVE, LANE, COUNTER, chance.randint(-9, 17), chance.choice([2, 4, 8, 16])])

    def child():
        return random_tree(chance, chance.randrange(depth))

    name = chance.choice([*OPERATIONS, *["+", "+", "+", "*", "//", "%"] * 3])
    if name in ("//", "%", "cdiv"):
        return name, child(), chance.choice([2, 3, 4, 6, 8, 16, -4, POSITIVE, ("*", POSITIVE, 4), ("+", N, 1)])
    if name in ("<<", ">>"):
        return name, child(), chance.choice([0, 1, 3, LANE])
    return name, *(child() for _ in range(2 if name in BINARY else 3 if name == "where" else 1))


def build(tree):
    if isinstance(tree, tuple):
        return OPERATIONS[tree[0]][0](*map(build, tree[1:]))
    return s.constant(tree) if isinstance(tree, int) else tree


def value(tree, point):
    if isinstance(tree, tuple):
        return int(OPERATIONS[tree[0]][1](*(value(child, point) for child in tree[1:])))
    return tree if isinstance(tree, int) else point[tree]


def points_of(chance, *trees):
    """Points with each tree's value there, leaving out those that divide by zero."""
    for _ in range(12):
        point = {symbol: chance.randint(symbol.lo, symbol.hi) for symbol in (N, X, POSITIVE, LANE)}
        point[COUNTER] = chance.randint(0, point[N] // 3)
        try:
            yield point, *(value(tree, point) for tree in trees)
        except ZeroDivisionError:
            continue


def check_value(seed):
    chance = random.Random(seed)
    tree = random_tree(chance, 5)
    expr = build(tree)
    for point, expected in points_of(chance, tree):
        assert s.evaluate(expr, point) == expected, (tree, point)
        assert expr.lo <= expected <= expr.hi, (tree, point)
        assert expected >= 0 or not s.is_non_negative(expr), (tree, point)
        assert s.substitute(expr, {k: s.constant(v) for k, v in point.items()}).value == expected, (tree, point)
        scope = Scope({symbol.name: number for symbol, number in point.items()}, {})
        assert scope(s.format_expr(expr)) == expected, (tree, point)


def check_assuming(seed):
    """Returns how many points met the conditions."""
    chance = random.Random(seed)
    tree = random_tree(chance, 4)
    part = chance.choice(tree[1:])
    condition = (chance.choice(["<", "<", "==", "and"]), *chance.sample([part, random_tree(chance, 1)], 2))
    expr, met = s.assuming(build(tree), [build(condition)]), 0
    for point, expected, holds in points_of(chance, tree, condition):
        met += holds
        assert not holds or s.evaluate(expr, point) == expected, (tree, condition, point)
    return met


def test_value_interval_and_text_are_kept():
    for seed in range(1500):
        check_value(seed)


def test_assuming_keeps_the_value_where_the_condition_holds():
    assert sum(map(check_assuming, range(1000))) > 1000


@pytest.mark.parametrize(
    ("expr", "text"),
    [
        ((8 * N + LANE) // 8, "n"),
        ((8 * N + LANE) % 32, "8*(n % 4) + i"),
        (s.assuming(3 * (X // 3) + X % 3), "x"),
        (X // 2 // 3, "x // 6"),
        (s.trunc_div(N + POSITIVE - 1, POSITIVE), "cdiv(n, w)"),
        (s.trunc_rem(X, s.constant(4)), "trem(x, 4)"),
        (s.where(s.less(X, N), X, N), "min(n, x)"),
        (s.bit_and(X, s.constant(12)), "4*((x // 4) % 4)"),
        (s.less(3 * COUNTER, N + 1), "1"),
        (8 * LANE * N + 8 * COUNTER * N, "8*(j + i)*n"),
    ],
)
def test_reads_as_a_person_would_write_it(expr, text):
    assert s.format_expr(expr) == text


@pytest.mark.parametrize(
    "term",
    [
        X,
        COUNTER * COUNTER * X + COUNTER,
        s.where(s.equal(COUNTER % 3, 1), X, N),
        COUNTER // 2,
        s.where(s.less(2 * COUNTER, X), X, N),
        s.where(s.equal(COUNTER, LANE), X, N),
        s.maximum(X, COUNTER + 1) - s.maximum(X, COUNTER),
    ],
    ids=str,
)
def test_partial_sums(term):
    series = partial_sums(term, COUNTER)
    for (point,) in points_of(random.Random(0)):
        expected = sum(s.evaluate(term, point | {COUNTER: trip}) for trip in range(point[COUNTER]))
        assert s.evaluate(series(COUNTER), point) == expected


@settings(max_examples=150)
@given(st.lists(st.integers(-3, 3), min_size=7, max_size=7), st.integers(-9, 9))
def test_lookup_gives_the_table(steps, first):
    table = [first + sum(steps[:count]) for count in range(8)]
    assert [s.evaluate(lookup(table, LANE), {LANE: index}) for index in range(8)] == table
