"""Choosing a transcript: candidates, their ranking, and the weights fitted on dev."""
