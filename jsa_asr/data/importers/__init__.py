"""Every supported corpus layout, behind `read_corpus`."""

from jsa_asr.data.importers.detect import read_corpus

__all__ = ["read_corpus"]
