"""Interpolated modified Kneser-Ney (Chen and Goodman, 1998)."""

import numpy as np

from jsa_asr.search.config import NgramConfig
from jsa_asr.search.counts import count_ngrams
from jsa_asr.search.ngram import BOUNDARY, Ngram


def estimate(tokens: np.ndarray, vocab_size: int, config: NgramConfig, separator: int | None = None) -> Ngram:
    """From sentences joined in one array, each ended by the boundary token."""
    levels = count_ngrams(tokens, vocab_size, config.order, config.min_context_count)
    lower, below, total = np.full(1, 1 / vocab_size), np.zeros(1, np.int64), 1
    rows, backoffs, weights = [], [np.zeros(1, np.int64)], []
    for level, above in zip(levels, [*levels[1:], None], strict=True):
        counts = level.occurrences.astype(float)
        is_state = np.zeros(len(counts), bool)
        if above is not None:
            counts -= np.bincount(above.suffix, above.occurrences - 1, len(counts))
            is_state[above.context] = True
        discount = np.array([0, 0.7, 1.2, 1.6])[np.minimum(counts, 3).astype(int)]
        totals = np.bincount(level.context, counts) + 1e-3
        left = (np.bincount(level.context, discount) + 1e-3) / totals
        lower = (counts - discount) / totals[level.context] + left[level.context] * lower[level.suffix]
        target = np.where(is_state, total + is_state.cumsum() - 1, below[level.suffix])
        rows.append((below[level.context], level.token, target, np.log(lower)))
        weights.append(np.log(left[np.unique(level.context)]))
        backoffs.append(below[level.suffix[is_state]])
        below, total = target, total + is_state.sum()
    source, token, target, log_prob = map(np.concatenate, zip(*rows, strict=True))
    return Ngram.assemble(
        source=source,
        token=token,
        target=target,
        log_prob=log_prob,
        backoff=np.concatenate(backoffs),
        backoff_weight=np.concatenate(weights),
        start=target[BOUNDARY],
    )
