"""Interpolated Kneser-Ney with power-law discounts.

An n-gram of count c gives up d c^r of it to the order below, and adds sqrt(c) to the count of its suffix, where plain
Kneser-Ney gives up d and adds 1. Characters have large counts at every order, and fixed discounts trust them too much.
"""

from typing import NamedTuple

import numpy as np

from jsa_asr.constants import BOUNDARY
from jsa_asr.search.config import NgramConfig
from jsa_asr.search.counts import Level, count_ngrams
from jsa_asr.search.ngram import Ngram


class Discount(NamedTuple):
    scale: float  # d
    exponent: float  # r

    def of(self, counts: np.ndarray) -> np.ndarray:
        return self.scale * counts**self.exponent


# Spellings carry over to a new text far better than phrases do. Chosen on Czech and English dev text.
WITHIN_WORD = Discount(0.8, 0.45)
ACROSS_WORDS = Discount(0.975, 0.7)
WITHOUT_SEPARATOR = Discount(0.9, 0.5)


def estimate(tokens: np.ndarray, vocab_size: int, config: NgramConfig, separator: int | None = None) -> Ngram:
    """From sentences joined in one array, each ended by the boundary token."""
    if len(tokens) and not (tokens[-1] == BOUNDARY <= tokens.min() and tokens.max() < vocab_size):
        raise ValueError(f"the text must end with token {BOUNDARY} and hold tokens from 0 to {vocab_size - 1}")
    levels = count_ngrams(tokens, vocab_size, config.order, config.pruning * len(tokens) / 1e6)

    # About the order below, at first the empty n-gram. `state` is that of its longest suffix that is a context.
    prob, state, spans_words, has_separator = np.full(1, 1 / vocab_size), np.zeros(1, np.int32), *np.zeros((2, 1), bool)
    arcs, backoffs, weights, states = [], [state], [], 1
    for order, (level, counts) in enumerate(zip(levels, _adjusted_counts(levels), strict=True), 1):
        if separator is None:
            discount = WITHOUT_SEPARATOR.of(counts)
        else:
            discount = np.where(spans_words[level.context], ACROSS_WORDS.of(counts), WITHIN_WORD.of(counts))
        total = np.bincount(level.context, counts) + 1e-9  # so that no text at all gives the uniform distribution
        left = (np.bincount(level.context, discount) + 1e-9) / total
        prob = (counts - discount) / total[level.context] + left[level.context] * prob[level.suffix]
        weights.append(np.log(left[np.bincount(level.context) > 0]))

        contexts = np.flatnonzero(np.bincount(levels[order].context)) if order < len(levels) else np.zeros(0, int)
        source, state = state[level.context], state[level.suffix]
        backoffs.append(state[contexts])
        state[contexts] = states + np.arange(len(contexts))
        states += len(contexts)
        arcs.append((source, level.token, state, np.log(prob, dtype=np.float32)))

        # A separator in first place only says where the word begins.
        spans_words, has_separator = has_separator[level.suffix], has_separator[level.context]
        has_separator |= level.token == separator

    source, token, target, log_prob = map(np.concatenate, zip(*arcs, strict=True))
    return Ngram.assemble(
        source=source,
        token=token,
        target=target,
        log_prob=log_prob,
        backoff=np.concatenate(backoffs),
        backoff_weight=np.concatenate(weights),
        start=target[BOUNDARY],
    )


def _adjusted_counts(levels: list[Level]) -> list[np.ndarray]:
    """An occurrence counts 1, unless a longer n-gram covers it: those count the root of its count between them."""
    counts = [level.occurrences.astype(float) for level in levels]
    for i in range(len(levels) - 1, 0, -1):
        counts[i - 1] -= np.bincount(levels[i].suffix, levels[i].occurrences - np.sqrt(counts[i]), len(counts[i - 1]))
    return counts
