"""Decoding, scoring and the report."""
