"""Fitting the experts' weights on n-best lists whose references are known."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jsa_asr.decoding.rank import Scores, rank
from jsa_asr.evaluation.scoring import error_rate, utterance_errors
from jsa_asr.weights import Weights


@dataclass(frozen=True)
class Errors:
    references: Sequence[str]
    hypotheses: Sequence[str]

    @cached_property
    def costs(self) -> np.ndarray:
        """Word errors plus a third of character errors: steadier than WER on a small set, and right without spaces."""
        texts = self.references, self.hypotheses
        return utterance_errors(*texts, "word") + utterance_errors(*texts, "char") / 3

    @property
    def cost(self) -> float:
        return float(self.costs.sum())

    def rates(self) -> dict[str, float]:
        texts = self.references, self.hypotheses
        return {"dev_wer": error_rate(*texts, "word"), "dev_cer": error_rate(*texts, "char")}


@dataclass(frozen=True)
class ScoredList:
    """One utterance's n-best list."""

    reference: str
    texts: list[str]
    scores: Scores

    @cached_property
    def costs(self) -> np.ndarray:
        return Errors([self.reference] * len(self.texts), self.texts).costs


def best_of(lists: Sequence[ScoredList], weights: Weights) -> Errors:
    chosen = [next(iter(rank([own.texts], own.scores, weights)[0])) for own in lists]
    return Errors([own.reference for own in lists], chosen)


def _table(lists: Sequence[ScoredList], names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Scores [lists, candidates, names], and costs [lists, candidates] that are inf where there is no candidate."""
    costs = np.full((len(lists), max(len(own.texts) for own in lists)), np.inf)
    scores = np.zeros((*costs.shape, len(names)))
    for row, own in enumerate(lists):
        values = np.stack([own.scores[name] for name in names], 1, dtype=np.float64)
        possible = np.isfinite(values).all(1)
        if possible.any():
            costs[row, : possible.sum()] = own.costs[possible]
            scores[row, : possible.sum()] = values[possible] - values[possible].mean(0)
    kept = np.isfinite(costs[:, 0])
    return scores[kept], costs[kept]


def _softmax(totals: np.ndarray) -> np.ndarray:
    shares = np.exp(totals - totals.max(1, keepdims=True))
    return shares / shares.sum(1, keepdims=True)


def fit_weights(
    lists: Sequence[ScoredList],
    given: Mapping[str, float | None],
    expected: Mapping[str, tuple[float, float]],
    positive: Collection[str] = (),
) -> dict[str, float]:
    """Fill in each None of `given` so that the lowest-cost candidates are as likely as can be under softmax(total).

    `expected` is each weight's Gaussian prior, as a mean and a standard deviation. The problem is convex and small:
    Newton's method solves it. A weight in `positive` that would be negative is 0.
    """
    free = np.array([weight is None for weight in given.values()])
    scores, costs = _table(lists, list(given))
    means, spreads = np.array([expected[name] for name in given]).T
    weights = np.array([mean if weight is None else weight for mean, weight in zip(means, given.values(), strict=True)])
    wanted = _softmax(np.where(costs == costs.min(1, keepdims=True), 0, -np.inf))
    x = (scores * spreads)[..., free]  # in units of the prior, whose precision is then 1
    for _ in range(100):
        shares = _softmax(np.where(np.isfinite(costs), scores @ weights, -np.inf))
        gradient = np.einsum("lc,lcn->n", wanted - shares, x) - ((weights - means) / spreads)[free]
        centred = x - np.einsum("lc,lcn->ln", shares, x)[:, None]
        step = np.linalg.solve(np.einsum("lc,lcm,lcn->mn", shares, centred, centred) + np.eye(free.sum()), gradient)
        decrement = np.sqrt(max(step @ gradient, 0))
        weights[free] += spreads[free] * step / (1 + decrement)  # damped, so that it never overshoots
        if decrement < 1e-6:
            break
    fitted = dict(zip(given, weights.tolist(), strict=True))
    if negative := [name for name in positive if given[name] is None and fitted[name] < 0]:
        return fit_weights(lists, {**given, negative[0]: 0.0}, expected, positive)
    return fitted
