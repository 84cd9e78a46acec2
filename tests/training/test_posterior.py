"""The chains' target and head on speech, with Whisper as a costly expert."""

import pytest
import tiny_models
import torch
from systems import TOKENIZER, batch_of, system_of

from jsa_asr.decoding.config import Tuning
from jsa_asr.decoding.panel import Panel
from jsa_asr.jsa import Delayed
from jsa_asr.training.config import MethodConfig, TargetConfig
from jsa_asr.training.posterior import SpeechPosterior
from jsa_asr.training.sources import kernels

TARGET = {"ctc": 0.2, "prior": 0.3, "channel": 0.01, "length": 0.5, "backbone": 0.4}
STORED, NEW = ["an a", "na"], ["a a a", "n"]
METHOD = MethodConfig(sharpness=2, beam=8, nbest=4, head=2)


@pytest.fixture
def panel(tmp_path):
    system = system_of("whisper", tiny_models.whisper(tmp_path), "cs")
    with torch.no_grad():
        yield Panel(system, batch_of(system, 8000))


def posterior_of(panel, target=TARGET):
    stored = dict(zip(STORED, panel.scores([STORED], ["backbone"])["backbone"].tolist(), strict=True))
    judges = Panel(panel.system, panel.batch, [stored])
    return SpeechPosterior(judges, judges, Tuning(target=target), METHOD)


def test_the_corrected_target_is_the_sharpened_total_of_every_expert(panel):
    posterior, states = posterior_of(panel), list(map(TOKENIZER.encode, STORED + NEW))
    guessed = posterior.log_target([0] * 4, states)
    posterior.head()
    assert list(posterior.judges.known["backbone"][0]) == STORED  # Whisper has not been asked

    correction, (totals,) = posterior.log_correction([0] * 4, states), panel.ranked([STORED + NEW], TARGET)
    assert (guessed + correction).tolist() == pytest.approx([2 * totals[text] for text in STORED + NEW], abs=1e-3)
    assert (correction != 0).tolist() == [False, False, True, True]
    assert posterior.log_target([0] * 4, states).equal(guessed)  # whatever has been asked since


def test_a_spelling_that_is_not_the_tokenizers_has_no_weight(panel):
    plain = TOKENIZER.encode("a n")
    scores = posterior_of(panel).log_target([0, 0], [plain, (*plain, TOKENIZER.separator)])
    assert scores.isfinite().tolist() == [True, False]


def test_the_head_has_the_stored_best_and_the_proposals(panel):
    (head,) = posterior_of(panel).head()
    assert len(head) == 4 and set(STORED) < set(map(TOKENIZER.decode, head))


def test_acceptance_is_delayed_only_for_a_costly_expert(panel):
    cheap = {name: weight for name, weight in TARGET.items() if name != "backbone"}
    assert [isinstance(kernels(METHOD, posterior_of(panel, own))[0], Delayed) for own in (TARGET, cheap)] == [
        True,
        False,
    ]


def test_the_anchor_is_the_head_that_searches_and_four_weights_are_a_whole_target():
    config = TargetConfig(prior=1, channel=1, length=0, anchor=0.5, backbone=2)
    assert config.held("attention", has_backbone=False) == {"prior": 1, "channel": 1, "length": 0, "attention": 0.5}
    assert config.is_whole and not TargetConfig(anchor=0).is_whole
