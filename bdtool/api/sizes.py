"""`--size NAME=ELEMENTS`: buffer sizes that win over the launch's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from bdtool.api.inputs import BoundFunction, find_parameter, unknown_argument
from bdtool.descriptor.launch import Number, is_buffer
from bdtool.ir.diagnostics import InputError
from bdtool.ir.source import Source

Sizes = Mapping[str, Number] | Mapping[int, Number]


def buffer_sizes(source: Source, functions: Sequence[BoundFunction], sizes: Sizes | None) -> list[dict[int, int]]:
    """For each function, elements by argument position. Each name must be a buffer of at least one function."""
    by_function: list[dict[int, int]] = [{} for _ in functions]
    for name, elements in (sizes or {}).items():
        named = [find_parameter(function.parameters, str(name)) for function in functions]
        if not any(named):
            raise unknown_argument(source, str(name), [p for function in functions for p in function.parameters])
        if not any(parameter and is_buffer(parameter.value.type) for parameter in named):
            raise InputError(source.name, f"`{name}` is not a buffer, so it has no size", "bind a number with --arg")
        if elements < 0 or elements % 1:
            raise InputError(None, f"the size of `{name}` must be a whole number of elements, not {elements}")
        for own, parameter in zip(by_function, named, strict=True):
            if parameter and is_buffer(parameter.value.type):
                own[parameter.value.index] = int(elements)
    return by_function
