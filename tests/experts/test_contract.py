"""What decoding and the kernels rely on, of every expert."""

import random
from collections import Counter
from itertools import product

import numpy as np
import pytest
import tiny_models
import torch
from systems import NGRAM, TOKENIZER, batch_of, system_of

from jsa_asr.constants import UNKNOWN
from jsa_asr.decoding.panel import Panel
from jsa_asr.experts.base import Candidates
from jsa_asr.experts.layers import tree
from jsa_asr.experts.layers.noise import Noise
from jsa_asr.experts.parameters import learned

PROPOSERS = ["ctc", "attention", "whisper", "wav2vec2"]
TEXTS = ["a n", "an", "", "an a na", "a 7"]


@pytest.fixture(scope="module")
def systems(tmp_path_factory):
    """Pretrained weights are stored in float16."""
    whisper = tiny_models.whisper(tmp_path_factory.mktemp("w"), ["Ġa", "Ġ", "a", "n", "an", "7"], dtype=torch.float16)
    wav2vec2 = tiny_models.wav2vec2(tmp_path_factory.mktemp("v"), dtype=torch.float16, letters="AN7|")
    return {"whisper": system_of("whisper", whisper, "cs"), "wav2vec2": system_of("wav2vec2", wav2vec2, "und")}


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


def expert_of(systems, name, *lengths):
    system = systems.get(name, systems["whisper"])
    return Panel(system, batch_of(system, *lengths)).expert("backbone" if name in systems else name)


def rngs(*seeds):
    return [random.Random(seed) for seed in seeds]


def states_of(states):
    return Candidates.of_states([0] * len(states), states, TOKENIZER)


EVERY_LATENT = [state for size in range(5) for state in product(range(1, TOKENIZER.size), repeat=size)]  # of 3 frames


@pytest.mark.parametrize("name", [*PROPOSERS, "channel", "prior", "ngram", "rarity", "length", "words"])
def test_a_score_depends_only_on_the_utterance_and_the_text(systems, name):
    lengths = (4000, 5000, 9000)
    rows, texts = zip(*[(row, text) for text in TEXTS for row in (2, 0, 1)], strict=True)
    together = expert_of(systems, name, *lengths).score(Candidates.of_texts(rows, texts, TOKENIZER))
    alone = [expert_of(systems, name, length) for length in lengths]
    single = [
        alone[row].score(Candidates.of_texts([0], [text], TOKENIZER)) for row, text in zip(rows, texts, strict=True)
    ]
    assert together.isfinite().all() and len(set(together.tolist())) > 2
    torch.testing.assert_close(together, torch.cat(single), atol=0.03, rtol=0)  # the backbone's output is in float16


@pytest.mark.parametrize("name", PROPOSERS)
def test_proposals_do_not_depend_on_the_batch(systems, name):
    def proposed(*lengths):
        expert = expert_of(systems, name, *lengths)
        firsts = [own.hypotheses[0].tokens for (own,) in expert.search(NGRAM, {"ngram": 0.5}, 4, 2)]
        return list(zip(expert.greedy(), expert.draw(3, rngs(*lengths)), firsts, strict=True))

    assert proposed(4000, 800, 9000) == proposed(4000) + proposed(800) + proposed(9000)


@pytest.mark.parametrize("name", ["ctc", "attention"])
def test_a_tails_scores_sum_to_one_and_its_draws_follow_them(systems, name):
    expert, count = expert_of(systems, name, 960), 3000
    probabilities = expert.score(states_of(EVERY_LATENT)).double().exp().numpy()
    assert probabilities.sum() == pytest.approx(1, abs=1e-4)

    drawn = Counter(expert.draw(count, rngs(0))[0])
    assert set(drawn) <= set(EVERY_LATENT)
    seen, expected = np.array([drawn[state] for state in EVERY_LATENT]), count * probabilities
    common = expected >= 5
    assert common.sum() >= 4
    seen, expected = (np.append(x[common], x[~common].sum()) for x in (seen, expected))
    freedom = len(seen) - 1
    assert ((seen - expected) ** 2 / np.maximum(expected, 1)).sum() < freedom + 4 * np.sqrt(2 * freedom)


def test_stepping_scores_as_teacher_forcing_does_in_any_number_of_trees(systems, monkeypatch):
    expert = expert_of(systems, "attention", 960)
    ((whole,),) = expert.search(NGRAM, {}, 64, 9)
    states, scores = zip(*whole.hypotheses, strict=True)
    assert len(set(states)) == 9 and list(scores) == sorted(scores, reverse=True)
    for nodes in (1000, 3):
        monkeypatch.setattr(tree, "_MOST_NODES", nodes)
        assert expert.score(states_of(states)).tolist() == pytest.approx(scores, abs=1e-4)


def test_the_ctc_search_sums_the_latents_that_differ_in_spare_separators(systems):
    expert = expert_of(systems, "ctc", 960)
    ((whole,),) = expert.search(NGRAM, {}, 64, 3)
    best = whole.hypotheses[0]
    alike = [h for h in EVERY_LATENT if UNKNOWN not in h and expert.text(h) == expert.text(best.tokens)]
    assert float(expert.score(states_of(alike)).logsumexp(0)) == pytest.approx(best.score, abs=0.02)


def test_a_checkpoints_letters_become_our_tokens(systems):
    system = systems["wav2vec2"]
    batch = batch_of(system, 3200)
    theirs = torch.from_numpy(batch.streams[0]("output")).float().softmax(1)
    ours, letters = system.recogniser.expert(batch).log_probs[0].exp(), system.recogniser.letters
    for piece, letter in {"a": "A", "n": "N", " ": "|"}.items():
        torch.testing.assert_close(ours[:, TOKENIZER.pieces.index(piece)], theirs[:, letters.vocab[letter]])
    torch.testing.assert_close(ours[:, UNKNOWN], theirs[:, letters.vocab["7"]])
    torch.testing.assert_close(ours.sum(1), torch.ones(10), atol=1e-4, rtol=0)


def test_a_transcript_that_the_audio_cannot_carry_is_found_and_has_no_likelihood():
    system, short, long = system_of(), TOKENIZER.encode("a"), TOKENIZER.encode("a a a a a a a")
    assert system.proposal.fits(short, 5) and system.proposal.fits((), 5) and not system.proposal.fits(long, 5)
    scores = system.proposal.log_likelihood(batch_of(system, 1600, 1600), [short, long], Noise(rngs(0, 1)))
    assert scores[1] == -torch.inf < scores[0] < 0


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("part", ["proposal", "channel", "recogniser"])
def test_a_step_raises_the_likelihood(tmp_path, part, bfloat16):
    system = system_of("whisper", tiny_models.whisper(tmp_path), "cs")
    batch, states, model = batch_of(system, 6000, 3000), [TOKENIZER.encode("a a"), ()], system.select(part)[part]

    def likelihood():
        with torch.autocast("cpu", enabled=bfloat16):
            return model.log_likelihood(batch, states, Noise(rngs(0, 1))).sum()

    with torch.enable_grad():
        (-(before := likelihood())).backward()
    assert all(parameter.grad.isfinite().all() for parameter in learned(model).values())
    torch.optim.Adam(learned(model).values(), 2e-3).step()
    assert likelihood() > before + 0.1
