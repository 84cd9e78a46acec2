"""Small random systems, and batches for them."""

import numpy as np
import tiny_models
import torch

from jsa_asr.backbones.frontend import Frontend
from jsa_asr.backbones.whitening import Whitening
from jsa_asr.device import Device
from jsa_asr.experts.batch import Batch
from jsa_asr.experts.config import ModelConfig
from jsa_asr.experts.system import System

TOKENIZER, NGRAM = tiny_models.letters_and_ngram(["a n", "an a", "na"])
CPU = torch.device("cpu")
WIDTH = 6
SMALL = {"width": 8, "heads": 2, "layers": 1}


def system_of(kind="log_mel", model="", language=None, letters=(TOKENIZER, NGRAM), recogniser=None, **proposal):
    """With a `language`, the backbone's own recogniser is an expert."""
    torch.manual_seed(0)
    config = ModelConfig(
        frontend={"kind": kind, "model": model, "width": WIDTH},
        recogniser={"enabled": bool(language), "language": language, **(recogniser or {})},
        proposal={"width": 16, "layers": 2, "decoder_width": 32, **proposal},
        prior=SMALL | {"kind": "transformer"},
        channel=SMALL,
    )
    return System(config, *letters, CPU)


def noise(samples):
    return np.random.default_rng(samples).uniform(-0.3, 0.3, samples).astype(np.float32)


def batch_of(system, *lengths):
    """An utterance depends only on its length, in samples."""
    waveforms = list(map(noise, lengths))
    width = system.backbone([noise(1)], [1])[0].layers.shape[2]
    whitening = Whitening(torch.zeros(width), torch.randn(width, WIDTH, generator=torch.Generator().manual_seed(0)) / 4)
    streams = Frontend(system.backbone, [1], whitening, Device(CPU, bfloat16=False))(waveforms)
    readers = [(own | {"waveform": waveform}).__getitem__ for own, waveform in zip(streams, waveforms, strict=True)]
    return Batch.collate(list(map(str, lengths)), readers).to(CPU)
