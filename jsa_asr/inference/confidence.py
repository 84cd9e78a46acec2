"""A word's confidence is how far the other readings of its utterance agree with it.

They come from two places. The n-best posterior knows the language, but is sure of whatever
its short list does not vary. Draws from q vary wherever the sound is unclear, but know no language model.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import Levenshtein

from jsa_asr.data.text import split_words
from jsa_asr.decoding.panel import Panel

DRAWS = 8  # from q


@dataclass(frozen=True)
class Readings:
    """Of one utterance."""

    nbest: list[str]
    posterior: np.ndarray  # [nbest]
    draws: list[str]

    def confidences(self, text: str) -> tuple[np.ndarray, float]:
        """Of each of `split_words(text)`, and of the whole: their mean."""
        if not (words := split_words(text)):
            empty = self.posterior @ [not other for other in self.nbest] * self.draws.count("") / len(self.draws)
            return np.zeros(0), float(empty)
        listed = self.posterior @ [matched(words, split_words(other)) for other in self.nbest]
        drawn = np.mean([_letters_matched(words, other) for other in self.draws], 0)
        each = (listed * drawn).clip(0, 1)
        return each, float(each.mean())


def readings(panel: Panel, nbest: Sequence[Mapping[str, float]]) -> list[Readings]:
    """The posterior is the softmax of each list's totals."""
    proposer = panel.proposer(panel.system.leader)
    # Each utterance has the same random numbers, whatever else is in its batch.
    draws = proposer.draw(DRAWS, [random.Random(0) for _ in nbest])
    found = []
    for totals, drawn in zip(nbest, draws, strict=True):
        scores = np.nan_to_num([*totals.values()], neginf=-1e30)
        shares = np.exp(scores - scores.max())
        found.append(Readings([*totals], shares / shares.sum(), list(map(proposer.text, drawn))))
    return found


def matched(items: Sequence[str], others: Sequence[str]) -> np.ndarray:
    """1 for each item that the cheapest alignment with `others` leaves as it is."""
    matched = np.zeros(len(items))
    for start, _, size in Levenshtein.editops(items, others).as_matching_blocks():
        matched[start : start + size] = 1
    return matched


def _letters_matched(words: Sequence[str], other: str) -> np.ndarray:
    """The share of each word's letters that `other` has. Whole words would seldom survive a draw."""
    sizes = np.array(list(map(len, words)))
    return np.add.reduceat(matched("".join(words), other.replace(" ", "")), sizes.cumsum() - sizes) / sizes
