"""95% intervals by resampling utterances. Every system meets the same resamples, so comparisons are paired."""

from dataclasses import dataclass

import numpy as np

RESAMPLES = 2000
_DRAWS_AT_ONCE = 1 << 20  # bounds memory, whatever the size of the set

Interval = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    """A figure on the whole set, and on each resample of it."""

    value: float
    resampled: np.ndarray  # [resamples]; NaN where the figure is undefined

    def __sub__(self, other: Estimate) -> Estimate:
        return Estimate(self.value - other.value, self.resampled - other.resampled)

    def interval(self) -> Interval | None:
        """None when the figure is undefined in more resamples than one tail holds."""
        if np.isnan(self.resampled).mean() > 0.025:
            return None
        low, high = np.nanpercentile(self.resampled, [2.5, 97.5])
        return float(low), float(high)


def error_rates(errors: np.ndarray, lengths: np.ndarray, seed: int = 0) -> list[Estimate]:
    """The pooled rate in percent of each system. Both arrays are [systems, utterances]."""
    systems, size = errors.shape
    counts = np.concatenate([errors, lengths]).astype(np.float64)
    random = np.random.default_rng(seed)
    totals = [counts.sum(axis=1, keepdims=True)]
    step = max(1, _DRAWS_AT_ONCE // size)
    for done in range(0, RESAMPLES, step):
        rows = min(step, RESAMPLES - done)
        drawn = random.integers(size, size=(rows, size)) + size * np.arange(rows)[:, None]
        times_drawn = np.bincount(drawn.ravel(), minlength=rows * size).reshape(rows, size)
        totals.append(counts @ times_drawn.T.astype(np.float64))
    total = np.concatenate(totals, axis=1)  # [2 systems, 1 + resamples]
    rates = 100 * total[:systems] / np.maximum(total[systems:], 1)
    return [Estimate(float(rate[0]), rate[1:]) for rate in rates]


def recovered(system: Estimate, baseline: Estimate, oracle: Estimate) -> Estimate | None:
    """WRR = 100 (baseline − system) / (baseline − oracle). None unless the oracle beats the baseline."""
    gain, gap = baseline - system, baseline - oracle
    if gap.value <= 0:
        return None
    positive_gap = np.where(gap.resampled > 0, gap.resampled, np.nan)
    return Estimate(100 * gain.value / gap.value, 100 * gain.resampled / positive_gap)
