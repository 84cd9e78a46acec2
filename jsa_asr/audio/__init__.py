"""Decoding recordings, and cutting them at pauses."""
