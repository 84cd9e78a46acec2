import itertools

import numpy as np
import pytest
import torch

from jsa_asr.search.config import NgramConfig
from jsa_asr.search.kneser_ney import estimate
from jsa_asr.search.stepwise import stepwise_search

SPACE = 2
WEIGHTS = {"ngram": 0.7, "length": 0.9, "words": 0.3}


@pytest.fixture(scope="module")
def ngram():
    tokens = np.random.default_rng(0).choice([0, 2, 3, 4], 400)
    return estimate(np.append(tokens, 0), 5, NgramConfig(order=3), SPACE)


class Scripted:
    """A decoder that asks `rule(utterance, prefix)` for its log-probabilities."""

    def __init__(self, rule, utterances, end=0):
        self.rule, self.utterances, self.end = rule, utterances, end

    def step(self, move):
        if move is None:
            self.slots = [[()] for _ in self.utterances]
        else:
            self.utterances = [self.utterances[b] for b in move.staying]
            moves = zip([self.slots[b] for b in move.staying], move.parents.tolist(), move.tokens.tolist(), strict=True)
            self.slots = [[(*old[p], t) for p, t in zip(ps, ts, strict=True)] for old, ps, ts in moves]
        rows = [[self.rule(u, slot) for slot in slots] for u, slots in zip(self.utterances, self.slots, strict=True)]
        return torch.tensor(np.array(rows))


def random_rule(utterance, prefix):
    logits = np.random.default_rng([utterance, len(prefix), *prefix]).normal(size=5)
    return logits - np.logaddexp.reduce(logits)


@pytest.mark.parametrize("spelling", [None, [[SPACE, 3, 4], [], [SPACE], [4, SPACE], [3]]])
def test_a_wide_beam_equals_enumeration(ngram, spelling):
    end = 0 if spelling is None else 4
    exact = []
    for length in range(4):
        for tokens in itertools.product(set(range(5)) - {end}, repeat=length):
            acoustic = sum(random_rule(0, tokens[:i])[token] for i, token in enumerate([*tokens, end]))
            text = tokens
            if spelling:
                words = "".join("__ ab"[letter] for token in tokens for letter in spelling[token]).split()
                text = tuple("__ ab".index(letter) for letter in " ".join(words))
            lm = ngram.log_probs([text])[0]
            score = (
                acoustic + WEIGHTS["ngram"] * lm + WEIGHTS["length"] * len(text) + WEIGHTS["words"] * text.count(SPACE)
            )
            exact.append((-score, tokens))
    exact.sort()

    [found] = stepwise_search(Scripted(random_rule, [0], end), [3], ngram, WEIGHTS, 320, 320, SPACE, spelling)

    assert [h.tokens for h in found] == [row[1] for row in exact]
    assert [h.score for h in found] == pytest.approx([-row[0] for row in exact], abs=1e-4)


def test_a_beam_of_one_without_weights_is_greedy(ngram):
    caps = [0, 2, 2, 3, 30, 30, 30, 30]
    found = stepwise_search(Scripted(random_rule, range(8)), caps, ngram, {}, 1, 1, SPACE)
    for utterance, cap in enumerate(caps):
        tokens = ()
        while len(tokens) < cap and (token := random_rule(utterance, tokens).argmax()):
            tokens += (token,)
        assert [h.tokens for h in found[utterance]] == [tokens]


def test_results_do_not_depend_on_the_batch(ngram):
    caps = [4, 20, 9]
    together = stepwise_search(Scripted(random_rule, range(3)), caps, ngram, WEIGHTS, 4, 3, SPACE)
    for i, cap in enumerate(caps):
        assert stepwise_search(Scripted(random_rule, [i]), [cap], ngram, WEIGHTS, 4, 3, SPACE) == [together[i]]


def test_a_bonus_does_not_feed_a_loop(ngram):
    def stammer(_, prefix):
        probs = np.full(5, 1e-9)
        probs[[3, 4, 4, 2][len(prefix) % 4]] = 0.8
        probs[0] = 0.2 if prefix and len(prefix) % 4 == 0 else 1e-9
        return np.log(probs)

    [[best]] = stepwise_search(Scripted(stammer, [0]), [100], ngram, {"length": 1}, 4)
    assert best.tokens == (3, 4, 4, 2) * 2


def test_the_greedy_hypothesis_can_be_kept_against_any_ngram(ngram):
    def search(weights, beam, keep):
        found = stepwise_search(Scripted(random_rule, range(12)), [60] * 12, ngram, weights, beam, 1, keep_greedy=keep)
        return [{h.tokens for h in own} for own in found]

    greedy = search({}, 1, False)
    assert all(map(set.issubset, greedy, search({"ngram": 5}, 2, True), strict=True))
    assert not all(map(set.issubset, greedy, search({"ngram": 5}, 2, False), strict=True))


def test_recombination_spends_the_beam_on_different_texts(ngram):
    def either_case(_, prefix):  # tokens 0 and 1 are one letter, and 2 a less likely other
        return np.log([0.45, 0.4, 0.15, 1e-9] if len(prefix) < 2 else [1e-9, 1e-9, 1e-9, 1])

    def search(**options):
        [found] = stepwise_search(
            Scripted(either_case, [0], 3), [9], ngram, {}, 3, 3, SPACE, [[3], [3], [4], []], **options
        )
        return {h.tokens for h in found}

    assert search() == {(0, 0), (0, 1), (1, 0)}
    assert search(recombine=True) == {(0, 0), (0, 2), (2, 0)}


def test_a_loop_that_spells_nothing_is_no_way_round_the_ngram(ngram):
    def dots_or_letters(_, prefix):
        probs = np.full(3, 1e-9)
        if prefix:
            probs[2 if len(prefix) == 9 else prefix[0]] = 1
        else:
            probs[:2] = 0.5
        return np.log(probs)

    decoder, spelling = Scripted(dots_or_letters, [0], 2), [[SPACE], [3], []]
    [[best]] = stepwise_search(decoder, [20], ngram, {"ngram": 1}, 2, 1, SPACE, spelling)
    assert best.tokens == (1,) * 9
