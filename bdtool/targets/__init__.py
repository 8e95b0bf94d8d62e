"""Descriptors in, verdicts and transfers out."""
