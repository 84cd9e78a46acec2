"""Transcribing with a trained system: text, word times and confidences."""
