"""Corpora, audio and text."""
