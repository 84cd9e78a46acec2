"""What is particular to Whisper as an expert. test_contract.py has what it shares with the others."""

from types import SimpleNamespace

import numpy as np
import pytest
import tiny_models
import torch
import transformers
from systems import batch_of, noise, system_of
from tiny_models import VOCABULARY

from jsa_asr.data.text import normalise
from jsa_asr.experts.base import Candidates
from jsa_asr.experts.whisper.expert import _end_with_the_speech, _Ruled
from jsa_asr.search.stepwise import stepwise_search

TOKENIZER, NGRAM = LETTERS = tiny_models.letters_and_ngram(["an ak", "kán a'n"])
FEW = ["Ġa", "ĠA", "n", ".", "Ġk"]  # with so few tokens, a random Whisper ends its sentences
# The ways in which the released Whispers differ: large-v3 has 128 bins, turbo a shallow decoder, and .en no language.
SHAPES = {
    "small": {},
    "large-v3": {"mel_bins": 128},
    "turbo": {"mel_bins": 128, "layers": (4, 1)},
    "en": {"multilingual": False},
}


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


def build(folder, letters=LETTERS, **model):
    return system_of(
        "whisper", tiny_models.whisper(folder, **model), "cs" if model.get("multilingual", 1) else "en", letters
    )


def scores(expert, texts):
    return expert.score(Candidates.of_texts([0] * len(texts), texts, TOKENIZER))


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_scores_are_those_of_transformers_where_the_stand_ins_are_the_whole_padding(tmp_path, shape):
    system, samples = build(tmp_path, **shape), (1500 - 8) * 320
    model, vocabulary, texts = system.backbone.model, system.recogniser.vocabulary, ["an ak", "an", "", "an a"]
    assert len(vocabulary.prefix) == (4 if shape.get("multilingual", True) else 2)
    extractor, expected = transformers.AutoFeatureExtractor.from_pretrained(tmp_path), []
    features = extractor(noise(samples), sampling_rate=16000, return_tensors="pt").input_features
    for state in map(vocabulary.tokens, texts):
        tokens = torch.tensor([vocabulary.prefix + state])
        logits = model(features, decoder_input_ids=tokens).logits[0, len(vocabulary.prefix) - 1 :]
        logits[:, [VOCABULARY[token] for token in ("#", *tiny_models.SPECIAL)]] = -torch.inf
        expected.append(logits.log_softmax(1)[range(len(logits)), [*state, vocabulary.end]].sum())
    found = scores(system.recogniser.expert(batch_of(system, samples)), texts)
    torch.testing.assert_close(found, torch.stack(expected), atol=0.02, rtol=0)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_greedy_is_what_transformers_gives_from_what_we_save(tmp_path, shape):
    system, lengths = build(tmp_path / "model", allowed=FEW, ending=1, positions=24, **shape), (4000, 9000, 30000)
    system.recogniser.save(tmp_path / "saved")
    theirs = transformers.pipeline("automatic-speech-recognition", model=str(tmp_path / "saved"), device="cpu")
    ours = system.recogniser.expert(batch_of(system, *lengths)).greedy()
    assert ours == [normalise(theirs(noise(length))["text"]) for length in lengths] and any(ours)


def test_an_utterance_over_thirty_seconds_is_heard_in_parts_and_the_others_as_ever(tmp_path):
    system = build(tmp_path, allowed=FEW, ending=1, positions=12)
    batch = batch_of(system, 31 * 16000, 4000)
    expert, halves = system.recogniser.expert(batch), np.split(noise(31 * 16000), 2)
    decoder = system.recogniser.padded_decoder(halves)
    text = " ".join(map(expert.text, expert._greedy(decoder, [8, 8])))
    ((long,), (short,)) = expert.search(NGRAM, {}, 3, 3)
    assert [expert.text(h.tokens) for h in long.hypotheses] == [text] == expert.greedy(rough=True)[:1]
    assert scores(expert, [text, f"{text} a", f"{text} a a"]).tolist() == [0, -4, -8]
    assert len(short.hypotheses) > 1


def test_a_few_utterances_are_scored_without_the_others_keys_and_values(tmp_path):
    system = build(tmp_path)
    batch, asked = (
        batch_of(system, 4000, 5000, 6000, 7000),
        Candidates.of_texts([3, 1, 3], ["an", "a", "ak"], TOKENIZER),
    )
    few, every = system.recogniser.expert(batch), system.recogniser.expert(batch)
    every.greedy(rough=True)
    torch.testing.assert_close(few.score(asked), every.score(asked), atol=1e-3, rtol=0)
    assert "_decoder" not in vars(few)


def test_the_likeliest_tokens_keep_their_precision_in_bfloat16(tmp_path):
    system = build(tmp_path)
    batch, x = batch_of(system, 8000), 5 * torch.randn(20, 16, generator=torch.Generator().manual_seed(0))
    exact = system.recogniser.expert(batch)._decoder.predict(x).topk(4)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = system.recogniser.expert(batch)._decoder.predict(x).gather(1, exact.indices)
    torch.testing.assert_close(mixed.diff(), exact.values.diff(), atol=1e-5, rtol=0)


def test_steps_in_bfloat16_agree_with_teacher_forcing(tmp_path):
    system = build(tmp_path, allowed=["Ġa", "n", "Ġk"], ending=1, positions=9)
    batch, end = batch_of(system, 8000), system.recogniser.vocabulary.end
    with torch.autocast("cpu", torch.bfloat16):
        ((whole,),) = system.recogniser.expert(batch).search(NGRAM, {}, 8, 4)
    states, stepped = zip(*(h for h in whole.hypotheses if len(h.tokens) < 5), strict=True)
    exact = system.recogniser.expert(batch)._decoder.log_probs([0] * len(states), [(*h, end) for h in states])
    assert stepped == pytest.approx(exact.tolist(), abs=0.3)


@pytest.mark.parametrize("text", ["KÁN, a'n!", "नमस्ते दुनिया।", "你好，世界", "a 𐌰 k"])
def test_the_search_reads_characters_that_whisper_spells_in_bytes(tmp_path, text):
    letters, ngram = tiny_models.letters_and_ngram(["kán a'n", "नमस्ते दुनिया", "你好 世界"])
    vocabulary = build(tmp_path, (letters, ngram)).recogniser.vocabulary
    script = iter([*vocabulary.tokens(text), vocabulary.end])
    says = SimpleNamespace(end=vocabulary.end, step=lambda _: torch.eye(vocabulary.end + 1)[None, [next(script)]].log())
    [[found]] = stepwise_search(says, [99], ngram, {"ngram": 1}, 1, 1, letters.separator, vocabulary.spelling)
    assert found.score == pytest.approx(ngram.log_probs([letters.encode(normalise(text))])[0], abs=1e-4)


def test_the_search_does_not_stop_early_to_save_the_ngram_the_rest_of_the_speech():
    probs = iter([[0.8, 0.2], [0.8, 0.2], *[[1, 1e-9]] * 6, [1e-9, 1]])
    stepper = SimpleNamespace(step=lambda _: torch.tensor([[next(probs)]]).log())
    ruled = _Ruled(SimpleNamespace(end=1, stepper=lambda: stepper), _end_with_the_speech)
    [[best]] = stepwise_search(ruled, [20], NGRAM, {"ngram": 1}, 2, spelling=[TOKENIZER.encode("k"), []])
    assert best.tokens == (0,) * 8


def test_a_transcript_to_learn_must_fit_the_decoders_448_positions(tmp_path):
    fits = build(tmp_path).recogniser.fits
    assert fits(TOKENIZER.encode(" ".join("a" * 443)), 1500)
    assert not fits(TOKENIZER.encode(" ".join("a" * 444)), 1500) and not fits((), 1501)
