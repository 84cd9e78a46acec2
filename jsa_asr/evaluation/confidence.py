"""A word's confidence is how far the other readings of its utterance agree with it.

They come from two places that every proposal has. The n-best posterior knows the language, but is sure of whatever
its short list does not vary. Draws from q vary wherever the sound is unclear, but know no language model.
"""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz.distance import Levenshtein
from torch import Tensor

from jsa_asr.data.text import split_words
from jsa_asr.evaluation.candidates import Candidates
from jsa_asr.models.bundle import Models

SAMPLES = 64  # of the n-best posterior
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


def readings(
    models: Models, candidates: Candidates, terms: Mapping[str, Tensor], weights: Mapping[str, float]
) -> list[Readings]:
    """The posterior is the softmax of the `terms` under these `weights`, or of the search's score if there are none."""
    proposal = models.proposal
    if set(weights) <= {"search"}:
        # Fitted weights are a likelihood's. The search's only rank, and are too sharp until the n-gram counts once.
        weights = {"search": 1 / max(1, candidates.weights.lm)}
    # Each utterance has the same random numbers, whatever else is in its batch.
    draws = proposal.draw(candidates.encoded, DRAWS, [random.Random(0) for _ in candidates.batch.ids])
    found = []
    for samples, drawn in zip(candidates.samples(terms, weights, SAMPLES), draws, strict=True):
        counts = Counter(samples)
        posterior = np.array([*counts.values()]) / SAMPLES
        found.append(Readings(list(map(proposal.text, counts)), posterior, list(map(proposal.text, drawn))))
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
