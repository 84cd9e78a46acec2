from itertools import product

import numpy as np
import torch

from jsa_asr.decoding.candidates import Pieces
from jsa_asr.experts.batch import Batch
from jsa_asr.search.config import NgramConfig, SearchWeights
from jsa_asr.search.ctc import ctc_search
from jsa_asr.search.hypothesis import Hypothesis
from jsa_asr.search.kneser_ney import estimate
from jsa_asr.search.segments import cuts, piecewise_search

SPACE = 2
LISTS = [[(3,), (4,), ()], [(5, 5), (6,)], [(7,), (8,), (9,)]]


def joined(parts):
    return tuple(token for part in filter(None, parts) for token in (SPACE, *part))[1:]


def pieces():
    lists = [[Hypothesis(tokens, 0, 0) for tokens in own] for own in LISTS]
    batch = Batch([""], torch.zeros(1, 30, 1), torch.tensor([30]), [])
    return Pieces(batch, None, SearchWeights(), [0] * 3, lists, [(0, 0, 9), (0, 10, 19), (0, 20, 30)], SPACE)


def test_the_best_joins_are_those_of_brute_force():
    scores = torch.randn(8, generator=torch.Generator().manual_seed(1))
    score_of = dict(zip([tokens for own in LISTS for tokens in own], scores.tolist(), strict=True))
    ranked = sorted(product(*LISTS), key=lambda parts: -sum(map(score_of.get, parts)))
    assert pieces().top({"x": scores}, {"x": 1}, 7) == [[joined(parts) for parts in ranked[:7]]]


def test_a_candidate_stands_between_its_neighbours_first_hypotheses():
    firsts = [own[0] for own in LISTS]
    assert pieces().states == [
        joined([*firsts[:i], tokens, *firsts[i + 1 :]]) for i, own in enumerate(LISTS) for tokens in own
    ]


def test_cuts_fall_on_sure_separators_and_leave_no_sliver():
    chances = np.full(100, 0.01)
    chances[[3, 15, 22, 50, 70, 95]] = [0.99, 0.7, 0.9, 0.4, 0.8, 0.99]
    assert cuts(np.log(chances), 20) == [22, 70]


def test_pieces_read_on_from_each_other():
    """Only the n-gram can tell the second word, and only from the first."""
    text = np.array([3, SPACE, 5, 0, 4, SPACE, 6, 0] * 20)
    ngram, weights = estimate(text, 7, NgramConfig(order=4), SPACE), SearchWeights(lm=1)
    for first, second in [(3, 5), (4, 6)]:
        probs = np.full((1, 12, 7), 1e-4, np.float32)
        probs[0, :, 0] = 1
        for frame, tokens in [(2, [first]), (6, [SPACE]), (9, [5, 6])]:
            probs[0, frame, 0], probs[0, frame, tokens] = 1e-4, 1 / len(tokens)
        ((left, right),) = piecewise_search(np.log(probs), np.array([12]), ngram, weights, 8, 2, SPACE, 6)
        assert (left.end, right.start) == (6, 7)
        assert (left.hypotheses[0].tokens, right.hypotheses[0].tokens) == ((first,), (second,))
        assert ctc_search(np.log(probs), [12], ngram, weights, 8, 1, SPACE)[0][0].tokens == (first, SPACE, second)
