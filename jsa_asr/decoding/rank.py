"""The one way in which scores become a choice."""

from collections.abc import Iterable, Mapping
from itertools import chain, islice

import numpy as np

from jsa_asr.weights import Weights

type Lists = list[list[str]]  # of normalised texts, one for each utterance or segment
type Scores = Mapping[str, np.ndarray]  # by expert, of the lists' candidates end to end


def total(scores: Scores, weights: Weights) -> np.ndarray:
    """Σ weight × score. A score of -inf rules its candidate out, whatever its weight."""
    values = np.stack([scores[name] for name in weights], 1, dtype=np.float64)
    possible = np.isfinite(values)
    return np.where(possible.all(1), (np.where(possible, values, 0) * [*weights.values()]).sum(1), -np.inf)


def rank(lists: Lists, scores: Scores, weights: Weights) -> list[dict[str, float]]:
    """Each list's candidates with their totals, best first. Ties, and lists with no weights, keep their order."""
    totals = iter(total(scores, weights).tolist() if weights else [0.0] * sum(map(len, lists)))
    return [dict(sorted(zip(own, islice(totals, len(own)), strict=True), key=lambda item: -item[1])) for own in lists]


def united(*sources: Iterable[Iterable[str]]) -> Lists:
    """For each utterance, every source's candidates, once each."""
    return [list(dict.fromkeys(chain(*own))) for own in zip(*sources, strict=True)]
