"""Fitting the weights of a log-linear score on n-best lists."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

_RIDGE = 1.0  # on weights of standardised terms: worth about one utterance, and keeps a separable fit finite


@dataclass(frozen=True)
class ScoredList:
    """One utterance's n-best list."""

    terms: Mapping[str, np.ndarray]  # each [candidates]
    costs: np.ndarray  # [candidates]: errors against the reference


def _table(lists: Sequence[ScoredList], names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Terms [lists, candidates, names], and costs [lists, candidates] that are inf where there is no candidate."""
    costs = np.full((len(lists), max(len(scored.costs) for scored in lists)), np.inf)
    terms = np.zeros((*costs.shape, len(names)))
    for row, scored in enumerate(lists):
        values = np.stack([scored.terms[name] for name in names], 1).astype(np.float64)
        possible = np.isfinite(values).all(1)
        if possible.any():
            costs[row, : possible.sum()] = scored.costs[possible]
            terms[row, : possible.sum()] = values[possible] - values[possible].mean(0)
    kept = np.isfinite(costs[:, 0])
    return terms[kept], costs[kept]


def _softmax(scores: np.ndarray) -> np.ndarray:
    weights = np.exp(scores - scores.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def fit_weights(
    lists: Sequence[ScoredList],
    given: Mapping[str, float | None],
    expected: Mapping[str, float],
    positive: Collection[str] = (),
) -> dict[str, float]:
    """Fill in each None of `given` so that the lowest-cost candidates are as likely as can be under softmax(score).

    Where the lists say little, a weight stays near its `expected` value, or 0 if it has none.
    The problem is convex and small: Newton's method solves it. A weight in `positive` that would be negative is 0.
    """
    free = np.array([weight is None for weight in given.values()])
    terms, costs = _table(lists, list(given))
    present = np.isfinite(costs)
    scales = np.sqrt((terms**2).sum((0, 1)) / max(present.sum(), 1))
    scales[scales < 1e-6] = 1
    terms /= scales
    centre = (
        np.array([expected.get(name, 0.0) if weight is None else weight for name, weight in given.items()]) * scales
    )
    weights = centre.copy()
    wanted = _softmax(np.where(costs == costs.min(1, keepdims=True), 0, -np.inf))
    x = terms[..., free]
    for _ in range(50):
        shares = _softmax(np.where(present, terms @ weights, -np.inf))
        gradient = np.einsum("lc,lcn->n", wanted - shares, x) - _RIDGE * (weights - centre)[free]
        centred = x - np.einsum("lc,lcn->ln", shares, x)[:, None]
        step = np.linalg.solve(
            np.einsum("lc,lcm,lcn->mn", shares, centred, centred) + _RIDGE * np.eye(free.sum()), gradient
        )
        weights[free] += step / max(1, np.linalg.norm(step))
        if np.linalg.norm(step) < 1e-6:
            break
    fitted = {
        name: float(w) if given[name] is None else given[name] or 0.0
        for name, w in zip(given, weights / scales, strict=True)
    }
    if negative := [name for name in positive if given.get(name, 0) is None and fitted[name] < 0]:
        return fit_weights(lists, {**given, negative[0]: 0.0}, expected, positive)
    return fitted
