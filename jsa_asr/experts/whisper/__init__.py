"""Whisper's own decoder as an expert."""
