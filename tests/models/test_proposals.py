"""The contract that the kernels rely on, for every proposal."""

import random
from collections import Counter
from itertools import product

import numpy as np
import pytest
import tiny_models
import torch

from jsa_asr.constants import UNKNOWN
from jsa_asr.experts.batch import Batch
from jsa_asr.experts.system import build_proposal
from jsa_asr.experts.config import ModelConfig
from jsa_asr.backbones.whisper import frame_count
from jsa_asr.experts.layers.noise import Noise
from jsa_asr.experts.parameters import learned
from jsa_asr.search.config import SearchWeights

TOKENIZER, NGRAM = tiny_models.letters_and_ngram(["a n", "an a", "na"])
WHISPER_TOKENS = ["Ġa", "n", "."]
WIDTH = 6
HYBRID = {"kind": "hybrid", "width": 16, "layers": 2, "decoder_width": 32}
PROPOSALS = {
    **{f"hybrid-{tail}": HYBRID | {"tail": tail} for tail in ("ctc", "mixture")},
    "hybrid-attention": HYBRID | {"tail": "attention", "search": "attention"},
    **{f"whisper-{train}": {"kind": "whisper", "train": train} for train in ("decoder", "lora", "full")},
    "whisper-summarised": {"kind": "whisper", "train": "decoder", "summarise_padding": True},
    **{kind: {"kind": "wav2vec2"} for kind in ("wav2vec2", "hubert", "wavlm", "mms")},
}


@pytest.fixture(scope="module", params=PROPOSALS)
def config(request, tmp_path_factory):
    """Pretrained weights are stored in float16. Whisper has room for 4 tokens, so that its latents can be listed."""
    settings, folder = PROPOSALS[request.param], tmp_path_factory.mktemp("model")
    if settings["kind"] == "whisper":
        settings = settings | {"model": tiny_models.whisper(folder, WHISPER_TOKENS, positions=8, dtype=torch.float16)}
    elif settings["kind"] == "wav2vec2":
        settings = settings | {"model": tiny_models.wav2vec2(folder, request.param, torch.float16)}
    return ModelConfig(proposal=settings, frontend={"width": WIDTH})


def build(config):
    torch.manual_seed(0)
    proposal = build_proposal(config, TOKENIZER, "cs").eval()
    for parameter in learned(proposal).values():  # as if trained: LoRA's update starts at zero
        parameter.data += 0.05 * torch.randn_like(parameter)
    return proposal


@pytest.fixture(scope="module")
def proposal(config):
    return build(config)


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


def batch_of(proposal, *lengths):
    """An utterance depends only on its length, in samples."""
    waveforms = [np.random.default_rng(n).uniform(-0.3, 0.3, n).astype(np.float32) for n in lengths]
    streams = [
        {"features": np.random.default_rng(len(x)).integers(-40, 40, (frame_count(x), WIDTH), np.int8)}
        for x in waveforms
    ]
    for stream, inputs in zip(streams, proposal.prepare(waveforms), strict=False):
        stream["inputs"] = inputs
    return Batch.collate(list(map(str, lengths)), streams).to(torch.device("cpu"))


def rngs(*seeds):
    return [random.Random(seed) for seed in seeds]


def every_latent(proposal):
    """Of an utterance of 3 frames."""
    if proposal.config.kind != "whisper":
        return [state for size in range(5) for state in product(range(1, TOKENIZER.size), repeat=size)]
    tokens = [tiny_models.VOCABULARY[token] for token in WHISPER_TOKENS]
    ended = [state for size in range(4) for state in product(tokens, repeat=size)]
    return ended + [(*state, proposal.vocabulary.cut) for state in product(tokens, repeat=4)]


def test_scores_sum_to_one_and_draws_follow_them(proposal):
    encoded, states, count = proposal.encode(batch_of(proposal, 960)), every_latent(proposal), 3000
    probabilities = proposal.score(encoded, [0] * len(states), states).double().exp().numpy()
    assert probabilities.sum() == pytest.approx(1, abs=1e-4)

    drawn = Counter(proposal.draw(encoded, count, rngs(0))[0])
    assert set(drawn) <= set(states)
    seen, expected = np.array([drawn[state] for state in states]), count * probabilities
    common = expected >= 5
    assert common.sum() >= 4
    seen, expected = (np.append(x[common], x[~common].sum()) for x in (seen, expected))
    freedom = len(seen) - 1
    assert ((seen - expected) ** 2 / np.maximum(expected, 1)).sum() < freedom + 4 * np.sqrt(2 * freedom)


def test_an_utterance_does_not_depend_on_its_batch(proposal):
    lengths = (4000, 800, 9000)
    together = proposal.encode(batch_of(proposal, *lengths))
    drawn, greedy = proposal.draw(together, 3, rngs(*lengths)), proposal.greedy(together)
    rows = [2, 0, 1] * 3
    scores = proposal.score(together, rows, [drawn[row][place // 3] for place, row in enumerate(rows)]).view(3, 3)
    assert scores.isfinite().all()
    for row, length in enumerate(lengths):
        alone = proposal.encode(batch_of(proposal, length))
        single = torch.cat([proposal.score(alone, [0], [state]) for state in drawn[row]])
        torch.testing.assert_close(scores[:, rows.index(row)], single, atol=2e-3, rtol=0)
        assert proposal.draw(alone, 3, rngs(length)) == [drawn[row]]
        assert proposal.greedy(alone) == [greedy[row]]


def test_the_search_scores_as_teacher_forcing_does(proposal):
    """The beam is wide enough to keep every alignment, and every hypothesis that ends."""
    encoded = proposal.encode(batch_of(proposal, 960))
    (found,) = proposal.search(encoded, NGRAM, SearchWeights(lm=0), 64, 3)
    states = [hypothesis.tokens for hypothesis in found]
    assert len(set(states)) == len(found) == 3
    acoustic = torch.tensor([hypothesis.acoustic for hypothesis in found])
    assert acoustic.tolist() == sorted(acoustic.tolist(), reverse=True)
    if (ctc := proposal.frame_posteriors(encoded)) is None:
        torch.testing.assert_close(acoustic, proposal.score(encoded, [0] * 3, states), atol=1e-4, rtol=0)
    else:
        assert ctc.frames.tolist() == [3]
        # A CTC search does not tell apart latents that differ only in spare separators.
        alike = [h for h in every_latent(proposal) if UNKNOWN not in h and proposal.text(h) == proposal.text(states[0])]
        torch.testing.assert_close(acoustic[0], ctc.score([0] * len(alike), alike).logsumexp(0), atol=0.02, rtol=0)


def test_a_transcript_that_the_audio_cannot_carry_is_found_and_has_no_likelihood(proposal):
    short, long = proposal.tokens("a"), proposal.tokens("a a a a a a a")
    assert proposal.fits(short, 5) and proposal.fits((), 5) and not proposal.fits(long, 5)
    noise = Noise(rngs(0, 1))
    losses = proposal.loss(proposal.encode(batch_of(proposal, 1600, 1600), noise), [short, long], noise)
    assert 0 < losses[0] < torch.inf == losses[1]


def test_transcripts_round_trip(proposal):
    for text in ("", "a", "an a"):
        assert proposal.text(proposal.tokens(text)) == text
    assert proposal.spell(proposal.tokens("a a")) == TOKENIZER.encode("a a")


def test_weights_stored_in_float16_load_in_float32(proposal):
    assert {parameter.dtype for parameter in proposal.parameters()} == {torch.float32}


def gradients(proposal, batch, states):
    with torch.enable_grad():
        torch.manual_seed(0)
        noise = Noise(rngs(*range(len(states))))
        proposal.train().loss(proposal.encode(batch, noise), states, noise).sum().backward()
    proposal.eval()
    return {name: parameter.grad for name, parameter in learned(proposal).items()}


@pytest.mark.parametrize("bfloat16", [False, True])
def test_a_step_raises_the_likelihood_and_leaves_a_frozen_copy_as_it_was(config, bfloat16):
    proposal = build(config)
    frozen, batch, states = proposal.frozen_copy(), batch_of(proposal, 6000, 3000), [proposal.tokens("a a"), ()]

    def likelihood(model):
        with torch.autocast("cpu", enabled=bfloat16):
            encoded = model.encode(batch)
            model.greedy(encoded)
            return model.score(encoded, [0, 1], states).sum()

    before = likelihood(proposal)
    with torch.autocast("cpu", enabled=bfloat16):
        assert all(gradient.isfinite().all() for gradient in gradients(proposal, batch, states).values())
    torch.optim.Adam(learned(proposal).values(), 5e-3).step()
    assert likelihood(proposal) > before + 0.1
    assert float(likelihood(frozen)) == pytest.approx(float(before), abs=0.05 if bfloat16 else 1e-4)
    assert not learned(frozen)


@pytest.mark.parametrize("config", ["whisper-decoder", "whisper-lora", "wav2vec2"], indirect=True)
def test_gradient_checkpointing_changes_no_gradient(config):
    recomputing = config.proposal.model_copy(update={"gradient_checkpointing": True})
    plain, lean = build(config), build(config.model_copy(update={"proposal": recomputing}))
    batch, states = batch_of(plain, 6000, 3000), [plain.tokens("a a"), plain.tokens("a")]
    torch.testing.assert_close(gradients(lean, batch, states), gradients(plain, batch, states))


def test_an_export_transcribes_in_transformers_as_we_do_and_loads_again(config, tmp_path):
    from transformers import pipeline

    proposal = build(config)
    if config.proposal.kind == "wav2vec2":  # a random model can favour one token in every frame
        proposal.model.lm_head.bias -= proposal.encode(batch_of(proposal, 9000)).log_probs[0, :27].mean(0).clamp(-9)
        proposal.model.lm_head.bias[TOKENIZER.separator] -= 1
    assert proposal.export_pretrained(tmp_path) == (config.proposal.kind != "hybrid")
    if config.proposal.kind == "hybrid":
        return
    lengths = (4000, 9000)
    encoded = proposal.encode(batch_of(proposal, *lengths))
    states, theirs = proposal.greedy(encoded), pipeline("automatic-speech-recognition", model=str(tmp_path))
    written = proposal.vocabulary.written if config.proposal.kind == "whisper" else proposal.text
    for length, state in zip(lengths, states, strict=True):
        text = theirs(np.random.default_rng(length).uniform(-0.3, 0.3, length).astype(np.float32))["text"]
        assert text.split() == written(state).split() != []

    moved = config.model_copy(update={"proposal": config.proposal.model_copy(update={"model": str(tmp_path)})})
    again = build_proposal(moved, TOKENIZER, "cs").eval()
    scores = again.score(again.encode(batch_of(again, *lengths)), [0, 1], states)
    torch.testing.assert_close(scores, proposal.score(encoded, [0, 1], states), atol=1e-3, rtol=0)
    assert again.fingerprint == proposal.fingerprint
