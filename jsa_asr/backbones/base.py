"""What every backbone offers: waveforms to 50 frames a second. No frame depends on the rest of the batch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from jsa_asr.constants import FRAMES_PER_SECOND, SAMPLE_RATE

SAMPLES_PER_FRAME = SAMPLE_RATE // FRAMES_PER_SECOND
MARGIN = 8  # frames of real silence after each utterance


def frame_count(waveform: np.ndarray) -> int:
    return max(1, -(-len(waveform) // SAMPLES_PER_FRAME))


def equal_parts(waveform: np.ndarray, longest: int) -> list[np.ndarray]:
    """As few as have at most `longest` frames each."""
    frames = frame_count(waveform)
    count = -(-frames // longest)
    return np.split(waveform, np.arange(1, count) * frames // count * SAMPLES_PER_FRAME)


def standardised(layers: Sequence[Tensor]) -> Tensor:
    """Layers of [frames, width] as [frames, layers, width], each frame of each with mean 0 and variance 1."""
    return torch.stack([nn.functional.layer_norm(x.float(), x.shape[-1:]) for x in layers], 1)


class Encoding(NamedTuple):
    """Of one utterance."""

    layers: Tensor  # [frames, layers, width]
    output: Tensor | None = None  # [rows, columns]: what the backbone's own recogniser reads


class Backbone(nn.Module, ABC):
    """Built with a language, it has its recogniser too, and each encoding has an output."""

    name = ""  # on the hub, or a folder
    depth = 1  # layers
    width: int
    longest = 1500 - 2 * MARGIN  # frames at once
    language: str | None = None
    registers: Sequence[int] = ()

    @classmethod
    def find_language(cls, model: str, given: str | None, sample: Sequence[np.ndarray]) -> str | None:
        """The model's code for the language of `sample`, or None if the model cannot transcribe it."""
        return None

    @abstractmethod
    def forward(self, waveforms: Sequence[np.ndarray], layers: Sequence[int]) -> list[Encoding]:
        """`layers` count from 1."""

    def save(self, folder: Path) -> None:
        """Write what this class needs if `folder` is given as the model."""
