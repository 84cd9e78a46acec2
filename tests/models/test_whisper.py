"""What is particular to Whisper as the proposal. test_proposals.py has what it shares with the others."""

import random
from types import SimpleNamespace

import numpy as np
import pytest
import tiny_models
import torch
from tiny_models import VOCABULARY

from jsa_asr.constants import UNKNOWN
from jsa_asr.data.text import normalise
from jsa_asr.errors import UserError
from jsa_asr.experts.batch import Batch
from jsa_asr.backbones.whisper import frame_count
from jsa_asr.experts.layers.noise import Noise
from jsa_asr.models.proposals.config import WhisperConfig
from jsa_asr.experts.whisper.recogniser import WhisperProposal, _EndsWithTheSpeech, _without_truncated
from jsa_asr.models.proposals.whisper_speech import Speech
from jsa_asr.search.config import SearchWeights
from jsa_asr.search.stepwise import stepwise_search

TOKENIZER, NGRAM = tiny_models.letters_and_ngram(["an ak", "kán a'n"])
WAVEFORM = np.random.default_rng(0).integers(-9000, 9000, 8000).astype(np.float32) / 32768


def build(folder, language="cs", settings=None, **model):
    config = WhisperConfig(model=tiny_models.whisper(folder, **model), **{"train": "full"} | (settings or {}))
    return WhisperProposal(TOKENIZER, config, language).eval()


@pytest.fixture(scope="module")
def proposal(tmp_path_factory):
    return build(tmp_path_factory.mktemp("whisper"))


@torch.no_grad()
def encode(proposal, waveform=WAVEFORM):
    streams = {"features": np.zeros((frame_count(waveform), 1), np.int8), "inputs": proposal.prepare([waveform])[0]}
    return proposal.encode(Batch.collate(["u"], [streams]))


@pytest.mark.parametrize(
    ("language", "model", "prefix"),
    [
        ("cs-CZ", {"mel_bins": 128}, ["startoftranscript", "cs", "transcribe", "notimestamps"]),
        (None, {"multilingual": False}, ["startoftranscript", "notimestamps"]),
    ],
)
@torch.no_grad()
def test_score_and_loss_are_those_of_transformers_with_the_end_token(tmp_path, language, model, prefix):
    proposal = build(tmp_path, language, **model)
    states, expected = [proposal.tokens(text) for text in ("an ak", "an", "", "an a")], []
    features = proposal.processor(WAVEFORM, sampling_rate=16000, return_tensors="pt").input_features
    for state in states:
        tokens = torch.tensor([[*(VOCABULARY[f"<|{word}|>"] for word in prefix), *state]])
        logits = proposal.model(features, decoder_input_ids=tokens).logits[0, len(prefix) - 1 :]
        logits[:, [VOCABULARY[token] for token in ("#", *tiny_models.SPECIAL)]] = -torch.inf
        expected.append(logits.log_softmax(1)[range(len(logits)), [*state, VOCABULARY[tiny_models.END]]].sum())
    encoded = encode(proposal)
    torch.testing.assert_close(proposal.score(encoded, [0] * 4, states), torch.stack(expected), atol=1e-3, rtol=0)
    loss = proposal.loss(encoded, states[:1], Noise([random.Random(0)]))
    assert float(loss) == pytest.approx(-float(expected[0]), abs=1e-3)


@pytest.mark.parametrize(
    ("language", "model", "message"),
    [
        (None, {}, "give --language"),
        ("xx", {}, "no such language; give the closest of cs en"),
        ("cs", {"multilingual": False}, "knows only English"),
    ],
)
def test_a_language_that_it_cannot_be_told_is_refused(tmp_path, language, model, message):
    with pytest.raises(UserError, match=message):
        build(tmp_path, language, **model)


def test_another_kind_of_model_is_refused(tmp_path):
    with pytest.raises(UserError, match="is a hubert model"):
        WhisperProposal(TOKENIZER, WhisperConfig(model=tiny_models.wav2vec2(tmp_path, "hubert")), "cs")


def test_spellings_of_a_text_are_one_text_to_the_prior(proposal):
    state = proposal.vocabulary.tokens("KÁN, a'n!")
    assert proposal.text(state) == "kán a'n"
    assert proposal.spell(state) == proposal.spell(proposal.tokens("kán a'n")) == TOKENIZER.encode("kán a'n")


def test_an_unknown_character_keeps_a_latent_valid(proposal):
    state = proposal.tokens("a 7")
    assert proposal.text(state) == "a 7"
    assert proposal.spell(state) == (*TOKENIZER.encode("a"), TOKENIZER.separator, UNKNOWN)


@torch.no_grad()
def test_a_draw_at_its_cap_has_a_probability_but_no_weight_and_no_loss(proposal):
    encoded = encode(proposal)
    cut = [h for h in proposal.draw(encoded, 4, [random.Random(0)])[0] if h[-1] == proposal.vocabulary.cut]
    assert len(cut[0]) == 12 + 7 + 1  # half a second at 15 tokens a second, and the mark
    assert proposal.score(encoded, [0], cut[:1]).isfinite()
    assert proposal.spell(cut[0]) is None
    assert proposal.loss(encoded, cut[:1], Noise([random.Random(0)])) == torch.inf


@torch.no_grad()
def test_a_suppressed_token_is_impossible_everywhere(proposal):
    state = proposal.vocabulary.tokens("a #")
    assert proposal.score(encode(proposal), [0], [state]) == -torch.inf
    assert proposal.spell(state) is None and not proposal.fits(state, 100)


def test_a_transcript_must_fit_the_decoders_448_positions(proposal):
    assert proposal.fits(proposal.tokens(" ".join("a" * 443)), 1500)
    assert not proposal.fits(proposal.tokens(" ".join("a" * 444)), 1500)


def test_the_search_lists_each_text_once_with_its_ngram_score(tmp_path):
    proposal = build(tmp_path, allowed=["Ġa", "ĠA", "n", ".", "Ġk"], positions=9)
    (found,) = proposal.search(encode(proposal), NGRAM, SearchWeights(lm=0.5, token=1), 32, 6)
    texts = [proposal.text(h.tokens) for h in found]
    assert len(set(texts)) == len(texts) > 2
    assert [h.lm for h in found] == pytest.approx(NGRAM.log_probs(list(map(TOKENIZER.encode, texts))), abs=1e-4)


def test_speech_past_thirty_seconds_is_heard_and_past_forty_refused(proposal):
    long = np.tile(WAVEFORM, 70)
    silenced = np.concatenate([long[: 33 * 16000], np.zeros(2 * 16000, np.float32)])
    assert not torch.allclose(encode(proposal, long).hidden[0, -10:], encode(proposal, silenced).hidden[0, -10:])
    with pytest.raises(UserError, match=r"41\.0 s.*at most 40 s"):
        proposal.prepare([np.tile(WAVEFORM, 82)])


def test_the_anchor_shares_the_weights_that_never_learn(tmp_path):
    proposal = build(tmp_path, settings={"train": "lora"})
    pairs = list(zip(proposal.named_parameters(), proposal.frozen_copy().parameters(), strict=True))
    assert all((copied is not own) == ("lora_" in name) == own.requires_grad for (name, own), copied in pairs)


def test_a_summary_of_the_padding_keeps_the_speech_the_outliers_and_the_sum():
    hidden = torch.randn(2, 1500, 4, generator=torch.Generator().manual_seed(0))
    hidden[:, 900] = 50
    speech = Speech.summarised(hidden, [100, 1490])
    counts = speech.bias.exp()
    assert counts.sum(1).tolist() == pytest.approx([1500, 1500])
    assert (counts > 0).sum(1).tolist() == [48 + 108, 1500]
    torch.testing.assert_close((speech.hidden * counts[..., None]).sum(1), hidden.sum(1), atol=1e-3, rtol=0)
    assert speech.hidden[0, 48:148].equal(hidden[0, :100])
    assert counts[0, (speech.hidden[0] == 50).all(1)].tolist() == [1]


@torch.no_grad()
def test_greedy_hears_all_the_padding_as_transformers_does(tmp_path, proposal):
    summarising = build(tmp_path, settings={"summarise_padding": True})
    summarising.load_state_dict(proposal.state_dict())
    encoded = encode(summarising)
    encoded.speech.hidden.normal_(std=100)
    assert summarising.greedy(encoded) == proposal.greedy(encode(proposal))


@torch.no_grad()
def test_the_likeliest_tokens_keep_their_precision_in_bfloat16(proposal):
    encoded = encode(proposal)
    x = 5 * torch.randn(20, encoded.hidden.shape[2], generator=torch.Generator().manual_seed(0))
    exact = proposal._decoder(encoded).predict(x).topk(4)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = proposal._decoder(encode(proposal)).predict(x).gather(1, exact.indices)
    torch.testing.assert_close(mixed.diff(), exact.values.diff(), atol=1e-5, rtol=0)


@pytest.mark.parametrize("text", ["KÁN, a'n!", "नमस्ते दुनिया।", "你好，世界", "a 𐌰 k"])
def test_the_search_reads_characters_that_whisper_spells_in_bytes(tmp_path, text):
    letters, ngram = tiny_models.letters_and_ngram(["kán a'n", "नमस्ते दुनिया", "你好 世界"])
    vocabulary = WhisperProposal(letters, WhisperConfig(model=tiny_models.whisper(tmp_path)), "cs").vocabulary
    script = iter([*vocabulary.tokens(text), vocabulary.end])
    says = SimpleNamespace(end=vocabulary.end, step=lambda _: torch.eye(vocabulary.end + 1)[None, [next(script)]].log())
    [[found]] = stepwise_search(says, [99], ngram, SearchWeights(), 1, 1, letters.separator, vocabulary.spelling)
    assert found.lm == pytest.approx(ngram.log_probs([letters.encode(normalise(text))])[0], abs=1e-4)


@torch.no_grad()
def test_steps_in_bfloat16_agree_with_teacher_forcing(tmp_path):
    proposal = build(tmp_path, settings={"summarise_padding": True}, allowed=["Ġa", "n", "Ġk"], positions=9)
    with torch.autocast("cpu", torch.bfloat16):
        encoded = encode(proposal)
        (found,) = proposal.search(encoded, NGRAM, SearchWeights(lm=0), 8, 4)
    exact = proposal.score(encode(proposal), [0] * len(found), [h.tokens for h in found])
    assert len(found) > 1
    assert [h.acoustic for h in found] == pytest.approx(exact.tolist(), abs=0.15)


def test_the_search_does_not_stop_early_to_save_the_ngram_the_rest_of_the_speech():
    probs = iter([[0.8, 0.2], [0.8, 0.2], *[[1, 1e-9]] * 6, [1e-9, 1]])
    decoder = SimpleNamespace(end=1, step=lambda _: torch.tensor([[next(probs)]]).log())
    spelling = [TOKENIZER.encode("k"), []]
    [[best]] = stepwise_search(_EndsWithTheSpeech(decoder), [20], NGRAM, SearchWeights(lm=1), 2, spelling=spelling)
    assert best.tokens == (0,) * 8


def test_a_text_that_leaves_out_a_sentence_is_dropped_and_a_loop_is_no_measure():
    whole = ["he liked that and her hair it was like gold", "he liked that and her hair was like gold", "he " * 99]
    assert _without_truncated(["he liked that", *whole]) == whole
    assert _without_truncated(["", "no", "no no"]) == ["", "no", "no no"]
