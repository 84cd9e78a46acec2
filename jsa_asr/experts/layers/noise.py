"""Dropout and augmentation keyed by utterance, so that neither depends on the batch, the rank or a restart."""

import random
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from jsa_asr.device import upload
from jsa_asr.experts.batch import padded_frames, within
from jsa_asr.experts.config import AugmentationConfig

_TABLE_ROWS = 4099  # a prime: every stride visits every row


@cache
def _table(width: int, drop: float | None, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Rows of Gaussian noise, or of scaled dropout masks. Looking rows up is far cheaper on a CPU than drawing them."""
    generator = torch.Generator().manual_seed(width)
    if drop is None:
        return torch.randn(_TABLE_ROWS, width, generator=generator).to(device, dtype)
    return ((torch.rand(_TABLE_ROWS, width, generator=generator) >= drop) / (1 - drop)).to(device, dtype)


def uniforms(rngs: Sequence[random.Random], counts: Sequence[int], draws: int) -> Tensor:
    """[rngs, max(counts), draws] in [0, 1). Row i takes counts[i] steps from its own generator, whatever the batch."""
    values = torch.zeros(len(rngs), max(counts), draws)
    for row, rng, count in zip(values, rngs, counts, strict=True):
        torch.rand(count, draws, generator=torch.Generator().manual_seed(rng.getrandbits(63)), out=row[:count])
    return values


class Noise:
    """The randomness of one training batch. `strength` scales the noise and the shares that are dropped or masked."""

    def __init__(self, rngs: Sequence[random.Random], strength: float = 1.0) -> None:
        self.rngs, self.strength = rngs, strength

    def _rows(self, steps: int, like: Tensor, drop: float | None = None) -> Tensor:
        """[utterances, steps, width of `like`]"""
        walks = torch.tensor([(rng.randrange(_TABLE_ROWS), rng.randrange(1, _TABLE_ROWS)) for rng in self.rngs])
        rows = (walks[:, :1] + walks[:, 1:] * torch.arange(steps)) % _TABLE_ROWS
        table = _table(like.shape[-1], drop and min(drop * self.strength, 0.9), like.device, like.dtype)
        return torch.nn.functional.embedding(upload(rows, like.device), table)

    def dropout(self, x: Tensor, share: float) -> Tensor:
        return x * self._rows(x.shape[1], x, share) if share else x

    def masked(self, x: Tensor, steps: float, span: int, channels: float) -> Tensor:
        """SpecAugment: zero these shares of the spans of time, and of the channels, of x [utterances, time, width]."""
        spans = self._rows(-(-x.shape[1] // span), x[..., :1], steps) > 0
        return x * (spans.repeat_interleave(span, 1)[:, : x.shape[1]] & (self._rows(1, x, channels) > 0))

    def augment(self, features: Tensor, frames: Tensor, config: AugmentationConfig) -> tuple[Tensor, Tensor]:
        """Stretch, add an echo and noise, and mask frames and channels. Returns the features and their new lengths."""
        device = features.device
        stretch, shift, loudness = torch.tensor([[rng.random() for _ in range(3)] for rng in self.rngs]).T[..., None]
        rates = 1 + config.stretch * (2 * stretch - 1)
        stretched = (frames / rates[:, 0]).ceil().long()
        size = padded_frames(int(stretched.max()))

        def frames_at(steps: Tensor) -> Tensor:
            places = steps.long() % frames[:, None] + torch.arange(len(frames))[:, None] * features.shape[1]
            return torch.nn.functional.embedding(upload(places, device), features.flatten(0, 1))

        steps = torch.arange(size) * rates
        x = frames_at(steps).add_(self._rows(size, features), alpha=config.noise * self.strength)
        x.addcmul_(
            frames_at(steps + shift * frames[:, None]),
            upload(config.echo * self.strength * loudness[..., None], device),
        )
        spans = self._rows(-(-size // config.span), features[..., :1], config.frames) > 0
        kept = spans.repeat_interleave(config.span, 1)[:, :size] & upload(within(stretched, size), device)[..., None]
        return x.mul_(self._rows(1, features, config.channels)).mul_(kept), stretched
