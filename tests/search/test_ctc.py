import itertools
from collections import defaultdict

import numpy as np
import pytest

from jsa_asr.search.config import NgramConfig
from jsa_asr.search.kneser_ney import estimate
from jsa_asr.search.segments import search_by_segments

SPACE = 2
WEIGHTS = {"ngram": 0.8, "length": 1.5, "words": -0.4}


def ctc_search(frames, lengths, ngram, weights, beam, nbest=1, separator=None, threads=1):
    found = search_by_segments(frames, np.array(lengths), ngram, weights, beam, nbest, separator, 0, threads)
    return [whole.hypotheses for (whole,) in found]


def random_ngram(vocab_size):
    tokens = np.random.default_rng(0).choice([0, *range(2, vocab_size)], 600)
    return estimate(np.append(tokens, 0), vocab_size, NgramConfig(order=3), SPACE)


def random_frames(seed, *shape, sharpness=1.0):
    logits = sharpness * np.random.default_rng(seed).normal(size=shape)
    return (logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)).astype(np.float32)


def weighted(tokens, acoustic, lm, separator):
    return (
        acoustic + WEIGHTS["ngram"] * lm + WEIGHTS["length"] * len(tokens) + WEIGHTS["words"] * tokens.count(separator)
    )


def tidy(tokens, separator):
    words = [list(run) for is_space, run in itertools.groupby(tokens, lambda t: t == separator) if not is_space]
    return tuple(token for word in words for token in [separator, *word])[1:]


@pytest.mark.parametrize("separator", [SPACE, None])
def test_a_wide_beam_equals_the_sum_over_all_alignments(separator):
    ngram, frames = random_ngram(5), random_frames(1, 6, 5)
    exact = defaultdict(float)
    for path in itertools.product([0, 2, 3, 4], repeat=6):
        tokens = [token for token, _ in itertools.groupby(path) if token]
        exact[tidy(tokens, separator)] += np.exp(frames[range(6), path].sum())

    [found] = ctc_search(frames[None], [6], ngram, WEIGHTS, 2000, 2000, separator)

    assert sorted(h.tokens for h in found) == sorted(exact)
    expected = [weighted(h.tokens, np.log(exact[h.tokens]), ngram.log_probs([h.tokens])[0], separator) for h in found]
    assert [h.score for h in found] == pytest.approx(expected, abs=1e-4)
    assert (np.diff(expected) < 1e-4).all()


@pytest.mark.parametrize(("beam", "vocab_size"), [(1, 8), (5, 8), (4, 100)])
def test_a_narrow_beam_equals_the_textbook_search(beam, vocab_size):
    ngram, frames = random_ngram(vocab_size), random_frames(beam, 40, vocab_size, sharpness=3)
    kept = {(): (1.0, 0.0)}
    for frame in np.exp(frames.astype(float)):
        grown = defaultdict(lambda: np.zeros(2))
        for prefix, (blank, emitting) in kept.items():
            grown[prefix] += (blank + emitting) * frame[0], emitting * frame[prefix[-1]] if prefix else 0
            for token in range(2, vocab_size):
                grown[*prefix, token][1] += (blank if prefix[-1:] == (token,) else blank + emitting) * frame[token]
        prefixes = [prefix for prefix in grown if grown[prefix].sum() > 0]
        padded = [prefix + (0,) * (40 - len(prefix)) for prefix in prefixes]
        rows = ngram.token_log_probs(padded, [len(prefix) for prefix in prefixes])
        lm = {prefix: row[: len(prefix)].sum(dtype=float) for prefix, row in zip(prefixes, rows, strict=True)}
        prefixes.sort(key=lambda prefix: -weighted(prefix, np.log(grown[prefix].sum()), lm[prefix], None))
        kept = {prefix: grown[prefix] for prefix in prefixes[:beam]}

    [found] = ctc_search(frames[None], [40], ngram, WEIGHTS, beam, beam)

    expected = {h: weighted(h, np.log(masses.sum()), ngram.log_probs([h])[0], None) for h, masses in kept.items()}
    assert {h.tokens: h.score for h in found} == pytest.approx(expected, abs=1e-3)


def test_stray_separators_do_not_cost_the_hypothesis():
    path = [SPACE, 3, SPACE, 0, SPACE, 4, 0, SPACE]
    frames = np.where(np.eye(5)[path], 0, -np.inf).astype(np.float32)
    [[best]] = ctc_search(frames[None], [len(path)], random_ngram(5), {}, 1, 1, SPACE)
    assert best.tokens == (3, SPACE, 4)
    assert best.score == pytest.approx(0, abs=1e-5)


def test_results_depend_on_neither_batch_nor_threads():
    ngram, frames, lengths = random_ngram(9), random_frames(2, 4, 3000, 9, sharpness=3), [3000, 0, 1, 17]
    together = ctc_search(frames, lengths, ngram, WEIGHTS, 8, 4, SPACE, threads=3)
    alone = [ctc_search(frames[i, None, :n], [n], ngram, WEIGHTS, 8, 4, SPACE)[0] for i, n in enumerate(lengths)]
    assert together == alone
    assert [h.tokens for h in together[1]] == [()]
    assert all(np.isfinite(h.score) and 1 not in h.tokens for h in together[0])


def test_an_ngram_of_another_vocabulary_is_refused():
    with pytest.raises(ValueError, match="6 tokens"):
        ctc_search(random_frames(0, 1, 4, 6), [4], random_ngram(5), WEIGHTS, 4)
