"""Seeded damage to IR text, of the kinds that editing and truncation cause."""

import random
import re

import bdtool

TOKEN = re.compile(r"[%#!@^]?[\w$.-]+|\S")
KINDS = [
    r"%[\w.#]+",
    r"\b\d+\b",
    r"\b[a-z]+\.[a-z_]+",
    r"tensor<[^<>]*(?:<[^<>]*>)?>",
    r"memref<[^<>]*>",
    r"\b[if]\d+\b",
]
STRAYS = [
    *'(){}[]<>",:=%^#!@',
    "->",
    "-1",
    "0",
    "99999999999999999999",
    "?",
    "i1",
    "index",
    "\0",
    "\n",
    "dense<>",
    "[]",
]


def mutated(text, seed):
    chance = random.Random(seed)
    for _ in range(chance.choice([1, 1, 2, 4])):
        lines, kind = text.split("\n"), chance.randrange(10)
        found = list(re.finditer(chance.choice(KINDS), text)) if kind < 5 else list(TOKEN.finditer(text))
        if not found:
            continue
        start, end = chance.choice(found).span()
        if kind < 5:  # one of a kind in place of another keeps the syntax, and so reaches the analysis
            text = text[:start] + chance.choice(found)[0] + text[end:]
        elif kind < 8:
            text = text[:start] + chance.choice(["", "", *chance.sample(STRAYS, 3)]) + text[end:]
        elif kind == 8:
            line = lines.pop(chance.randrange(len(lines)))
            lines.insert(chance.randrange(len(lines) + 1), line * chance.randrange(3))
            text = "\n".join(lines)
        elif chance.random() < 0.3:
            text = text[:start]
    return text


COMMANDS = {
    "analyze": lambda text: (result := bdtool.analyze(text)).to_ir() and result.to_dict(),
    "check": lambda text: bdtool.check(text, grid=3).to_dict(),
    "specialize": lambda text: bdtool.specialize(text, grid=3),
    "lower": lambda text: bdtool.lower(text),
    "raise": lambda text: bdtool.raise_(text, to="block-ptr"),
    "tile": lambda text: bdtool.tile(text),
}
