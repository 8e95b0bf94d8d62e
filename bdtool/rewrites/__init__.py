"""Rewrites, and the toolkit that they share.

A rewrite analyses first, since editing changes the nodes in place. It then opens an `Editor` on the file, adds ops with
a `Builder`, lets `DeadCode` remove what has died, and returns a `Rewrite` that holds `print_file(editor)`.
"""
