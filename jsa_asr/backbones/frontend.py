"""Waveforms to what the feature cache holds, in one pass of the backbone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from jsa_asr.backbones.base import Backbone, Encoding, equal_parts, frame_count
from jsa_asr.backbones.whitening import Whitening
from jsa_asr.data.batching import pack
from jsa_asr.device import Device
from jsa_asr.store.features import FEATURES, OUTPUT

_BATCH_FRAMES = {"cpu": 1500, "cuda": 40_000}  # on a CPU, activations then stay in the cache


def encodings(
    backbone: Backbone, waveforms: Sequence[np.ndarray], layers: Sequence[int], place: torch.device
) -> Iterator[tuple[int, Encoding]]:
    """Each waveform's index and encoding, batched by length. One too long for the backbone comes in equal parts."""
    parts = [(index, part) for index, whole in enumerate(waveforms) for part in equal_parts(whole, backbone.longest)]
    parts.sort(key=lambda item: len(waveforms[item[0]]))  # stable, so that parts stay in order
    for batch in pack(parts, lambda item: frame_count(item[1]), _BATCH_FRAMES[place.type]):
        yield from zip((index for index, _ in batch), backbone([part for _, part in batch], layers), strict=True)


@dataclass(frozen=True)
class Frontend:
    backbone: Backbone
    layers: Sequence[int]
    whitening: Whitening
    device: Device

    @torch.no_grad()
    def __call__(self, waveforms: Sequence[np.ndarray]) -> list[dict[str, np.ndarray]]:
        """Each waveform's streams, as `Batch.collate` and the cache take them."""
        streams: list[dict[str, list[np.ndarray]]] = [{} for _ in waveforms]
        layers = [layer % (self.backbone.depth + 1) for layer in self.layers]
        with self.device.autocast():
            for index, encoding in encodings(self.backbone, waveforms, layers, self.device.place):
                with torch.autocast(self.device.place.type, enabled=False):
                    features = self.whitening.quantised(encoding.layers.flatten(1))
                streams[index].setdefault(FEATURES, []).append(features)
                if encoding.output is not None:
                    streams[index].setdefault(OUTPUT, []).append(encoding.output.to("cpu", torch.float16).numpy())
        return [{name: np.concatenate(parts) for name, parts in own.items()} for own in streams]
