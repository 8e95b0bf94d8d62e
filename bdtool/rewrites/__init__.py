"""Rewrites of IR text, printed from what the analysis found."""
