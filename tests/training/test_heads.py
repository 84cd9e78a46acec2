"""Who searches for the chains' heads, and with what."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from experiments import chains, copy_of, rerun

from jsa_asr.evaluation import tuning
from jsa_asr.decoding.fitting import ScoredList
from jsa_asr.device import Device
from jsa_asr.search.config import SearchWeights
from jsa_asr.training.config import MethodConfig, Weights
from jsa_asr.training.posterior import SpeechPosterior
from jsa_asr.training.validation import fit_proportions


def test_the_anchors_labels_do_not_depend_on_what_the_proposal_learns(smoke, tmp_path):
    def labels(head_by, rate):
        expdir = copy_of(smoke, tmp_path / f"{head_by}{rate}")
        method = f"kernel: top, learn: [proposal], epochs: 2, min_steps: 0, finishing_steps: 0, learning_rate: {rate}"
        rerun(expdir, f"jsa={{{method}, head_by: {head_by}}}", "compare=[]", last_stage=3)
        return {id: tokens for id, (tokens, _) in chains(expdir).items()}

    assert labels("anchor", 0.0001) == labels("anchor", 0.02) != labels("proposal", 0.02)


@pytest.mark.parametrize(("kernel", "channel"), [("head_tail", 0.5), ("hard_em", 0.5), ("top", 0)])
def test_the_channel_guides_every_head_but_pseudo_labellings(kernel, channel):
    weights = Weights(search=SearchWeights(), guided=SearchWeights(channel=1), target={})
    posterior = SpeechPosterior(None, None, None, weights, MethodConfig(kernel=kernel, lm_scale=0.5))
    assert posterior.search_weights.channel == channel


def test_an_anchor_of_one_is_the_unit_of_the_fitted_proportions():
    true, rng, lists = {"prior": 0.3, "channel": 0.01, "length": 0.2, "anchor": 0.25}, np.random.default_rng(0), []
    for _ in range(3000):
        terms = {name: rng.normal(0, 1 / weight, 6) for name, weight in true.items()}
        best = (sum(true[name] * terms[name] for name in true) + rng.gumbel(size=6)).argmax()
        lists.append(ScoredList(terms, 1.0 * (np.arange(6) != best)))
    fitted = fit_proportions(lists, dict.fromkeys(true) | {"anchor": 1.0})
    assert fitted["anchor"] == 1
    assert fitted == pytest.approx({name: weight / 0.25 for name, weight in true.items()}, rel=0.1)
    assert fit_proportions(lists, dict.fromkeys(true) | {"anchor": 1.0, "prior": 0.5})["prior"] == 0.5
    useless = [ScoredList({**own.terms, "anchor": rng.normal(size=6)}, own.costs) for own in lists]
    assert fit_proportions(useless, dict.fromkeys(true) | {"anchor": 1.0})["prior"] < 0.3 / 0.15


@pytest.mark.parametrize("wanted", [0.125, 1, 4])
def test_an_attention_search_is_tuned_by_halving_and_doubling(monkeypatch, wanted):
    dev = tuning.DevSet.__new__(tuning.DevSet)
    dev.batches, dev.device = [], Device(torch.device("cpu"), False)
    monkeypatch.setattr(
        dev, "_outcome", lambda *args: SimpleNamespace(weights=args[-1], cost=abs(np.log(args[-1].lm / wanted)))
    )
    best = dev.tune_search(None, SearchWeights(lm=1, token=2, channel=0.5), 4, 8, 8)
    assert best.weights == SearchWeights(lm=wanted, token=2 * wanted, channel=wanted / 2)
