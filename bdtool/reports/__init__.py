"""Results as annotated IR, tables, JSON and HTML."""
