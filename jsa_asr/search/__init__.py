"""Beam search and the n-gram that guides it."""
