"""The projection from the backbone's layers to the features."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from jsa_asr import files
from jsa_asr.device import Device

LEVELS_PER_UNIT = 21  # whitened features are stored in 8 bits, which then span ±6 standard deviations


@dataclass(frozen=True)
class Whitening:
    """Principal components scaled to unit variance."""

    mean: Tensor
    projection: Tensor  # [frontend's width, width]

    @classmethod
    def fit(cls, frames: Tensor, width: int) -> Self:
        mean = frames.mean(0)
        frames = frames - mean
        variances, axes = torch.linalg.eigh((frames.T @ frames).double() / len(frames))
        scales = variances.clamp_min(1e-6 * variances[-1] + 1e-12).rsqrt()
        # A frontend with fewer dimensions than asked for leaves the rest zero.
        projection = torch.nn.functional.pad((axes * scales).flip(1), (0, width - len(scales)))
        return cls(mean, projection.float().contiguous())

    def save(self, path: Path) -> None:
        files.write_bytes(path, safetensors.torch.save({"mean": self.mean, "projection": self.projection}))

    @classmethod
    def load(cls, path: Path, device: Device) -> Self:
        return cls(**safetensors.torch.load_file(path, str(device.place)))

    def __call__(self, frames: Tensor) -> Tensor:
        return (frames - self.mean) @ self.projection

    def quantised(self, frames: Tensor) -> np.ndarray:
        return (self(frames) * LEVELS_PER_UNIT).round().clamp(-127, 127).to("cpu", torch.int8).numpy()
