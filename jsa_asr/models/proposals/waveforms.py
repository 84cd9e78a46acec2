"""What the proposals that hear the audio themselves share: its 16-bit form in the cache, and masking."""

import numpy as np
from torch import Tensor

from jsa_asr.models.noise import Noise
from jsa_asr.models.proposals.config import MaskingConfig

_FULL_SCALE = 32768


def to_pcm(waveform: np.ndarray) -> np.ndarray:
    """Audio beyond full scale is turned down, not clipped."""
    scaled = waveform * (_FULL_SCALE / np.abs(waveform).max(initial=1))
    return scaled.round().clip(max=_FULL_SCALE - 1).astype(np.int16)


def from_pcm(samples: np.ndarray) -> np.ndarray:
    return samples.astype(np.float32) / _FULL_SCALE


def masked(x: Tensor, noise: Noise, config: MaskingConfig, rows_per_frame: int = 1) -> Tensor:
    """SpecAugment: zero spans of time, and channels, of x [utterances, time, channels]."""
    (utterances, size, channels), span = x.shape, config.span * rows_per_frame
    spans = noise.dropout(x.new_ones(utterances, -(-size // span), 1), config.frames) > 0
    kept = noise.dropout(x.new_ones(utterances, 1, channels), config.channels) > 0
    return x * (spans.repeat_interleave(span, 1)[:, :size] & kept)
