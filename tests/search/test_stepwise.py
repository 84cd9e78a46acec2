import itertools

import numpy as np
import pytest
import torch

from jsa_asr.experts.batch import pad_tokens
from jsa_asr.experts.layers.lattice import log_sum_alignments
from jsa_asr.search.config import NgramConfig, SearchWeights
from jsa_asr.search.guide import Guide
from jsa_asr.search.kneser_ney import estimate
from jsa_asr.search.stepwise import stepwise_search

SPACE = 2
WEIGHTS = SearchWeights(lm=0.7, token=0.9, word=0.3)
NO_WEIGHTS = SearchWeights(lm=0)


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
            score = acoustic + WEIGHTS.lm * lm + WEIGHTS.token * len(text) + WEIGHTS.word * text.count(SPACE)
            exact.append((-score, tokens, acoustic, lm))
    exact.sort()

    [found] = stepwise_search(Scripted(random_rule, [0], end), [3], ngram, WEIGHTS, 320, 320, SPACE, spelling)

    assert [h.tokens for h in found] == [row[1] for row in exact]
    assert np.array([h[1:] for h in found]) == pytest.approx(np.array([row[2:] for row in exact]), abs=1e-4)


def test_a_beam_of_one_without_weights_is_greedy(ngram):
    caps = [0, 2, 2, 3, 30, 30, 30, 30]
    found = stepwise_search(Scripted(random_rule, range(8)), caps, ngram, NO_WEIGHTS, 1, 1, SPACE)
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

    [[best]] = stepwise_search(Scripted(stammer, [0]), [100], ngram, SearchWeights(lm=0, token=1), 4)
    assert best.tokens == (3, 4, 4, 2) * 2


GUIDED = WEIGHTS.model_copy(update={"channel": 0.6})
POSTERIORS = np.random.default_rng(1).dirichlet(np.ones(5), (3, 12)).astype(np.float32)


def test_a_guide_adds_the_mass_of_all_alignments_of_the_spelt_text(ngram):
    spelling = [[SPACE, 3, 4], [], [SPACE], [4, SPACE], [3]]

    def search(weights, guide):
        decoder = Scripted(random_rule, [0], 4)
        [found] = stepwise_search(decoder, [3], ngram, weights, 320, 320, SPACE, spelling, guide=guide)
        return {h.tokens: h.acoustic for h in found}

    plain, guided = search(WEIGHTS, None), search(GUIDED, Guide.of(POSTERIORS[:1], np.array([10])))
    assert plain.keys() == guided.keys()
    words = ["".join("__ ab"[letter] for token in tokens for letter in spelling[token]).split() for tokens in plain]
    texts = [["__ ab".index(letter) for letter in " ".join(own)] for own in words]
    scores = torch.from_numpy(POSTERIORS[:1]).log()
    exact = log_sum_alignments(scores, torch.tensor([10]), [0] * len(texts), *pad_tokens(texts), ctc=False).numpy()
    added = np.array([guided[tokens] - plain[tokens] for tokens in plain])
    assert added - added[0] == pytest.approx(GUIDED.channel * (exact - exact[0]), abs=1e-3)


def test_a_guide_brings_a_narrow_beam_to_the_speech_whatever_the_batch(ngram):
    said, posteriors = [(3, 4, 2, 3), (4,), (4, 3, 2, 4, 3)], np.full((3, 30, 5), 1e-4, np.float32)
    for own, tokens in zip(posteriors, said, strict=True):
        classes = [0, 0, *np.repeat(tokens, 4), 0]
        own[range(len(classes)), classes] = 1
    guide = Guide.of(posteriors, np.array([3 + 4 * len(tokens) for tokens in said]))
    weights = SearchWeights(lm=1, token=-1, channel=1)
    found = stepwise_search(Scripted(random_rule, range(3)), [20] * 3, ngram, weights, 3, 1, SPACE, guide=guide)
    # Four frames of a token can also be two of that token.
    assert [tuple(token for token, _ in itertools.groupby(best.tokens)) for (best,) in found] == said


def test_a_loop_that_spells_nothing_is_no_way_round_the_ngram(ngram):
    def dots_or_letters(_, prefix):
        probs = np.full(3, 1e-9)
        if prefix:
            probs[2 if len(prefix) == 9 else prefix[0]] = 1
        else:
            probs[:2] = 0.5
        return np.log(probs)

    decoder, spelling = Scripted(dots_or_letters, [0], 2), [[SPACE], [3], []]
    [[best]] = stepwise_search(decoder, [20], ngram, SearchWeights(lm=1), 2, 1, SPACE, spelling)
    assert best.tokens == (1,) * 9
