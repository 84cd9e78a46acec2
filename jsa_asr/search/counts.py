"""Counting the n-grams of a text, one order at a time, by a radix sort of its positions."""

from typing import NamedTuple

import numpy as np

from jsa_asr.constants import BOUNDARY
from jsa_asr.search.compiled import compiled


class Level(NamedTuple):
    """The n-grams of one order, sorted. `context` and `suffix` index the order below."""

    context: np.ndarray  # without its last token
    suffix: np.ndarray  # without its first token
    token: np.ndarray  # the last one
    occurrences: np.ndarray


def count_ngrams(tokens: np.ndarray, vocab_size: int, order: int, min_context_count: float) -> list[Level]:
    """Every token, seen or not, then the longer n-grams that lie within a sentence and whose context is frequent."""
    text = np.concatenate([[BOUNDARY], tokens], dtype=np.int32, casting="unsafe")
    starts = np.argsort(text[:-1].astype(np.min_scalar_type(vocab_size)), kind="stable").astype(np.int32)
    nothing = np.zeros(vocab_size, np.int32)
    occurrences = np.bincount(tokens, minlength=vocab_size).astype(np.int32)
    levels = [Level(nothing, nothing, np.arange(vocab_size, dtype=np.int32), occurrences)]
    for length in range(1, order):
        below = levels[-1]
        grows = below.occurrences >= min_context_count
        if length > 1:
            # Once a context is unique in the text, a longer one has nothing to add.
            grows &= (below.token != BOUNDARY) & (levels[-2].occurrences[below.suffix] > 1)
        starts = starts[grows.repeat(below.occurrences)]
        if not len(starts):
            break
        context, token, occurrences = _split(starts, text[length:][starts], below.occurrences * grows, vocab_size)
        keys = below.context.astype(np.int64) * vocab_size + below.token
        suffix = keys.searchsorted(below.suffix[context].astype(np.int64) * vocab_size + token).astype(np.int32)
        levels.append(Level(context, suffix, token, occurrences))
    return levels


@compiled
def _split(
    starts: np.ndarray, following: np.ndarray, sizes: np.ndarray, vocab_size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sort each context's run of `starts`, in place, by the token that follows, and describe the new runs."""
    context, token = np.empty(len(starts), np.int32), np.empty(len(starts), np.int32)
    occurrences, ordered = np.empty(len(starts), np.int32), np.empty(len(starts), np.int32)
    tally = np.zeros(vocab_size, np.int32)
    begin = found = 0
    for run in range(len(sizes)):
        end, first = begin + sizes[run], found
        for i in range(begin, end):
            if tally[following[i]] == 0:
                place = found
                while place > first and token[place - 1] > following[i]:
                    token[place] = token[place - 1]
                    place -= 1
                token[place] = following[i]
                found += 1
            tally[following[i]] += 1
        offset = begin
        for new in range(first, found):
            context[new], occurrences[new] = run, tally[token[new]]
            tally[token[new]] = offset
            offset += occurrences[new]
        for i in range(begin, end):
            ordered[tally[following[i]]] = starts[i]
            tally[following[i]] += 1
        for new in range(first, found):
            tally[token[new]] = 0
        begin = end
    for i in range(len(starts)):
        starts[i] = ordered[i]
    return context[:found].copy(), token[:found].copy(), occurrences[:found].copy()
