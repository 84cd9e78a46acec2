from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import tiny_models
import torch
from systems import TOKENIZER, batch_of, system_of

from jsa_asr.decoding.candidates import backbone_lists, joint_lists
from jsa_asr.decoding.config import SearchConfig
from jsa_asr.decoding.panel import Panel
from jsa_asr.decoding.rank import rank
from jsa_asr.decoding.segments import best_joins
from jsa_asr.search.config import NgramConfig
from jsa_asr.search.hypothesis import Hypothesis
from jsa_asr.search.kneser_ney import estimate
from jsa_asr.search.segments import Segment, cuts, search_by_segments

SPACE = 2
LISTS = [["a", "n", ""], ["aa", "nn"], ["an", "na", "ana"]]
SEGMENTS = [
    Segment(10 * number, 10 * number + 9, [Hypothesis(TOKENIZER.encode(text), 0) for text in own])
    for number, own in enumerate(LISTS)
]


def joined(parts):
    return " ".join(filter(None, parts))


def joins(score_segments, count):
    experts = {"x": SimpleNamespace(score_segments=score_segments), "y": SimpleNamespace(score_segments=lambda _: None)}
    panel = SimpleNamespace(system=SimpleNamespace(tokenizer=TOKENIZER), expert=experts.get)
    return best_joins(panel, [SEGMENTS], {"x": 1, "y": 5}, count)[0]


def test_the_best_joins_are_those_of_brute_force():
    scores = torch.randn(8, generator=torch.Generator().manual_seed(1))
    score_of = dict(zip([text for own in LISTS for text in own], scores.tolist(), strict=True))
    ranked = sorted(product(*LISTS), key=lambda parts: -sum(map(score_of.get, parts)))
    assert joins(lambda _: scores, 7) == list(map(joined, ranked[:7]))


def test_a_segment_is_heard_with_its_separators_and_read_between_its_neighbours_first_hypotheses():
    asked, firsts = [], [own[0] for own in LISTS]
    joins(lambda candidates: asked.append(candidates) or torch.zeros(8), 1)
    assert asked[0].in_context.texts == [
        joined([*firsts[:i], text, *firsts[i + 1 :]]) for i, own in enumerate(LISTS) for text in own
    ]
    assert asked[0].spans == [(0, 0, 10), (0, 9, 20), (0, 19, 29)]
    assert asked[0].alone.tokens[3] == (TOKENIZER.separator, *TOKENIZER.encode("aa"), TOKENIZER.separator)


def test_an_impossible_candidate_comes_last_whatever_the_weight():
    scores = {"x": np.array([1, 3, 2, 0, 0]), "y": np.array([0, -np.inf, 0, 0, 0])}
    ranked = rank([["a", "b", "c"], ["d", "e"]], scores, {"x": 2, "y": 0})
    assert [list(own.items()) for own in ranked] == [[("c", 4), ("a", 2), ("b", -np.inf)], [("d", 0), ("e", 0)]]


@torch.no_grad()
def test_every_expert_scores_every_candidate_kept_and_whisper_only_a_shortlist(tmp_path):
    system = system_of("whisper", tiny_models.whisper(tmp_path, ["Ġa", "n", "an"], positions=12), "cs")
    batch, config = batch_of(system, 16000), SearchConfig(shortlist=2)
    panel, weights = Panel(system, batch), dict.fromkeys(system.names, 0.1)
    (own,), (found,) = backbone_lists(Panel(system, batch), config), joint_lists(panel, {"ngram": 1}, weights, config)
    assert set(own) < set(found) == set(panel.known["backbone"][0]) and len(found) <= len(own) + 3 * 2
    assert len(panel.known["channel"][0]) > 20
    (anew,) = Panel(system, batch).ranked([list(found)], weights)
    assert list(anew) == list(found) and anew == pytest.approx(found, abs=1e-3)


def test_cuts_fall_on_sure_separators_and_leave_no_sliver():
    chances = np.full(100, 0.01)
    chances[[3, 15, 22, 50, 70, 95]] = [0.99, 0.7, 0.9, 0.4, 0.8, 0.99]
    assert cuts(np.log(chances), 20) == [22, 70]


def test_segments_read_on_from_each_other():
    """Only the n-gram can tell the second word, and only from the first."""
    text = np.array([3, SPACE, 5, 0, 4, SPACE, 6, 0] * 20)
    ngram, weights = estimate(text, 7, NgramConfig(order=4), SPACE), {"ngram": 1}
    for first, second in [(3, 5), (4, 6)]:
        probs = np.full((1, 12, 7), 1e-4, np.float32)
        probs[0, :, 0] = 1
        for frame, tokens in [(2, [first]), (6, [SPACE]), (9, [5, 6])]:
            probs[0, frame, 0], probs[0, frame, tokens] = 1e-4, 1 / len(tokens)
        ((left, right),) = search_by_segments(np.log(probs), np.array([12]), ngram, weights, 8, 2, SPACE, 6)
        assert (left.end, right.start) == (6, 7)
        assert (left.hypotheses[0].tokens, right.hypotheses[0].tokens) == ((first,), (second,))
        ((whole,),) = search_by_segments(np.log(probs), np.array([12]), ngram, weights, 8, 1, SPACE, 0)
        assert whole.hypotheses[0].tokens == (first, SPACE, second)
