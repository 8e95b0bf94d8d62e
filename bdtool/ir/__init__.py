"""MLIR text as data: source, nodes, parser, types, edits and diagnostics. Nothing here knows a dialect."""
