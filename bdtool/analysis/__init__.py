"""Follows every integer, pointer and mask as a function of lanes, loop counters, program ids and arguments."""

from bdtool.analysis.function import Analysis, analyze_function

__all__ = ["Analysis", "analyze_function"]
