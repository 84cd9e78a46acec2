"""Which experts dev keeps. The experts are stand-ins that know the truth, each through noise of its own."""

import random
from types import SimpleNamespace

import numpy as np
import pytest
import tiny_models
import torch

from jsa_asr.decoding.config import DecodeConfig
from jsa_asr.decoding.dev import DevSet
from jsa_asr.decoding.tuning import choose_experts
from jsa_asr.device import Device
from jsa_asr.experts.base import Proposer, likeness
from jsa_asr.search.hypothesis import Hypothesis
from jsa_asr.search.segments import Segment
from jsa_asr.store.features import MANIFEST, FeatureCache, write_features
from jsa_asr.store.manifest import Manifest
from jsa_asr.store.nbest import NbestStore

WORDS = ["a", "n", "an", "na", "aa", "nn"]
TOKENIZER, NGRAM = tiny_models.letters_and_ngram([" ".join(WORDS)])


def reading(id, name="", wrong=0.0):
    truth, rng = random.Random(id).choices(WORDS, k=8), random.Random(f"{id} {name}")
    return " ".join(rng.choice(WORDS) if rng.random() < wrong else word for word in truth)


class Mishearing(Proposer):
    text, greedy, draw = staticmethod(TOKENIZER.decode), None, None

    def __init__(self, name, wrong, batch):
        self.lists = [[reading(id, f"{name}{number}", wrong) for number in range(3)] for id in batch.ids]

    def score(self, candidates):
        pairs = zip(candidates.rows, candidates.texts, strict=True)
        return torch.tensor([np.mean([likeness(text, own) for own in self.lists[row]]) for row, text in pairs])

    def search(self, *_):
        return [[Segment(0, 1, [Hypothesis(TOKENIZER.encode(text), 0) for text in own])] for own in self.lists]


def kept(folder, utterances, **wrong):
    ids = [f"u{number}" for number in range(utterances)]
    shard = write_features(folder, {id: {"features": np.zeros((5, 1), np.int8)} for id in ids}, "")
    Manifest("", (shard,)).write(folder / MANIFEST)
    references, device = {id: reading(id) for id in ids}, Device(torch.device("cpu"), False)
    dev = DevSet(FeatureCache(folder), references, NbestStore(None), DecodeConfig(), device)
    system = SimpleNamespace(
        names=list(wrong),
        heads=["ctc", "attention"],
        spare_heads=["attention"],
        tokenizer=TOKENIZER,
        ngram=NGRAM,
        config=SimpleNamespace(proposal=SimpleNamespace(search="ctc"), recogniser=SimpleNamespace(beam=3)),
        experts=lambda batch, name, _: {name: Mishearing(name, wrong[name], batch)},
    )
    return set(choose_experts(dev, system, {}, DecodeConfig())[1])


@pytest.mark.parametrize(
    ("utterances", "attention", "backbone", "expected"),
    [
        (80, 1.0, 1.0, {"ctc"}),
        (80, 1.0, 0.1, {"ctc", "backbone"}),
        (80, 0.2, 1.0, {"ctc", "attention"}),
        (1, 1.0, 0.5, {"ctc", "backbone"}),  # one utterance is no reason to risk doing worse than the backbone
    ],
)
def test_an_expert_stays_only_if_it_earns_its_cost(tmp_path, utterances, attention, backbone, expected):
    assert kept(tmp_path, utterances, ctc=0.3, attention=attention, backbone=backbone) == expected
