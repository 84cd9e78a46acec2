"""Utterances and token sequences as padded tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Self

import numpy as np
import torch
from torch import Tensor

from jsa_asr.backbones.whitening import LEVELS_PER_UNIT
from jsa_asr.data.batching import Entry
from jsa_asr.device import upload
from jsa_asr.jsa import State
from jsa_asr.store.features import FEATURES

type Streams = Callable[[str], np.ndarray]  # reads one utterance's features, output or waveform, by that name
type Span = tuple[int, int, int]  # an utterance's row, a first frame and an end


def padded_frames(frames: int) -> int:
    """Rounded up, so that there are fewer distinct shapes for the kernels to plan."""
    return -(-frames // 8) * 8


@dataclass(frozen=True)
class Batch:
    ids: list[str]
    features: Tensor  # [utterances, frames, width], whitened, zero where padded
    frames: Tensor  # [utterances], on the CPU
    streams: Sequence[Streams] = ()

    @classmethod
    def collate(cls, ids: list[str], streams: Sequence[Streams]) -> Self:
        """In 8 bits and on the CPU, until `to` readies it for the models."""
        rows = [read(FEATURES) for read in streams]
        frames = [len(row) for row in rows]
        features = np.zeros((len(rows), padded_frames(max(frames)), rows[0].shape[1]), np.int8)
        for padded, row in zip(features, rows, strict=True):
            padded[: len(row)] = row
        return cls(ids, torch.from_numpy(features), torch.tensor(frames), streams)

    @classmethod
    def load(cls, entries: Sequence[Entry]) -> Self:
        return cls.collate([entry.id for entry in entries], [partial(entry.shard.read, entry.row) for entry in entries])

    def select(self, rows: Sequence[int]) -> Self:
        features, streams = self.features[upload(rows, self.features.device)], [self.streams[row] for row in rows]
        return type(self)([self.ids[row] for row in rows], features, self.frames[list(rows)], streams)

    def cut(self, spans: Sequence[Span]) -> Self:
        """Each span as an utterance of its own."""
        return type(self)([self.ids[row] for row, _, _ in spans], *spans_of(self.features, spans))

    def to(self, device: torch.device) -> Self:
        return replace(self, features=upload(self.features, device) / LEVELS_PER_UNIT)

    def __len__(self) -> int:
        return len(self.ids)


def within(lengths: Tensor, size: int) -> Tensor:
    """[rows, size]: true where a position is not padding."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def pad_tokens(states: Sequence[State]) -> tuple[np.ndarray, np.ndarray]:
    """Tokens [states, longest + 1] and lengths. Padding is 0, so each row ends in the sentence boundary."""
    lengths = np.fromiter(map(len, states), np.int64, len(states))
    tokens = np.zeros((len(states), lengths.max() + 1), np.int64)
    tokens[np.arange(tokens.shape[1]) < lengths[:, None]] = np.fromiter(chain.from_iterable(states), np.int64)
    return tokens, lengths


def slots(rows: Sequence[int] | np.ndarray) -> np.ndarray:
    """For each item, how many earlier items have its row: its place in a [rows, slots] table."""
    order = np.argsort(rows, kind="stable")
    ordered = np.asarray(rows)[order]
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    return places


def spans_of(frames: Tensor, spans: Sequence[Span]) -> tuple[Tensor, Tensor]:
    """The spans of [rows, frames, width], padded with whatever follows them, and their lengths."""
    rows, starts, ends = torch.tensor(spans).T
    steps = (starts[:, None] + torch.arange(int((ends - starts).max()))).clamp_max(frames.shape[1] - 1)
    places = upload(rows[:, None] * frames.shape[1] + steps, frames.device)
    return torch.nn.functional.embedding(places, frames.flatten(0, 1)), ends - starts
