"""Waveforms to what the feature cache holds: the frontend's frames, whitened and in 8 bits."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from jsa_asr import files
from jsa_asr.data.batching import pack
from jsa_asr.models.batch import LEVELS_PER_UNIT
from jsa_asr.models.device import Device
from jsa_asr.models.frontends import SAMPLES_PER_FRAME, Frontend, frame_count
from jsa_asr.models.proposals.base import Proposal
from jsa_asr.store.features import FEATURES, INPUTS

_BATCH_FRAMES = {"cpu": 1500, "cuda": 40_000}  # on a CPU, activations then stay in the cache


def frontend_frames(
    frontend: Frontend, waveforms: Sequence[np.ndarray], device: Device
) -> Iterator[tuple[int, Tensor]]:
    """Each waveform's index and frames, batched by length. One too long for the frontend comes in equal parts."""
    parts = [
        (index, part)
        for index, waveform in enumerate(waveforms)
        for part in np.split(waveform, _cuts(frame_count(waveform), frontend.longest) * SAMPLES_PER_FRAME)
    ]
    parts.sort(key=lambda item: len(waveforms[item[0]]))  # stable, so that parts stay in order
    for batch in pack(parts, lambda item: frame_count(item[1]), _BATCH_FRAMES[device.place.type]):
        with torch.no_grad(), device.autocast():
            frames = frontend([part for _, part in batch])
        yield from zip((index for index, _ in batch), frames, strict=True)


def _cuts(frames: int, longest: int) -> np.ndarray:
    parts = -(-frames // longest)
    return np.arange(1, parts) * frames // parts


@dataclass(frozen=True)
class Whitening:
    """Principal components scaled to unit variance."""

    mean: Tensor
    projection: Tensor  # [frontend's width, width]

    @classmethod
    def fit(cls, utterances: Iterable[Tensor], width: int) -> Self:
        frames = torch.cat([x.cpu() for x in utterances])
        mean = frames.mean(0)
        frames -= mean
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

    def quantised(self, frames: Tensor) -> np.ndarray:
        whitened = (frames - self.mean) @ self.projection
        return (whitened * LEVELS_PER_UNIT).round().clamp(-127, 127).to("cpu", torch.int8).numpy()


@dataclass(frozen=True)
class Extractor:
    frontend: Frontend
    whitening: Whitening
    proposal: Proposal
    device: Device

    def __call__(self, waveforms: Sequence[np.ndarray]) -> list[dict[str, np.ndarray]]:
        """Each waveform's streams, as `Batch.collate` and the cache take them."""
        parts: list[list[np.ndarray]] = [[] for _ in waveforms]
        for index, frames in frontend_frames(self.frontend, waveforms, self.device):
            parts[index].append(self.whitening.quantised(frames))
        streams = [{FEATURES: np.concatenate(rows)} for rows in parts]
        with torch.no_grad(), self.device.autocast():
            for stream, inputs in zip(streams, self.proposal.prepare(waveforms), strict=False):
                stream[INPUTS] = inputs
        return streams
