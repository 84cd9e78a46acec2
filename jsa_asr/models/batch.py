"""Utterances and token sequences as padded tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
import torch
from torch import Tensor

from jsa_asr.data.batching import Entry
from jsa_asr.jsa import State
from jsa_asr.store.features import FEATURES, INPUTS

LEVELS_PER_UNIT = 21  # whitened features are stored in 8 bits, which then span ±6 standard deviations


def upload(values: np.ndarray | Tensor | Sequence[float], device: torch.device) -> Tensor:
    """From the host, without waiting for the work that a GPU has queued, as a plain `to` or a list index would."""
    return torch.as_tensor(values).to(device, non_blocking=True)


def padded_frames(frames: int) -> int:
    """Rounded up, so that there are fewer distinct shapes for the kernels to plan."""
    return -(-frames // 8) * 8


@dataclass(frozen=True)
class Batch:
    ids: list[str]
    features: Tensor  # [utterances, frames, width], whitened, zero where padded
    frames: Tensor  # [utterances], on the CPU
    inputs: list[np.ndarray]  # what `Proposal.prepare` made of each utterance; empty if it reads the features

    @classmethod
    def collate(cls, ids: list[str], streams: Sequence[Mapping[str, np.ndarray]]) -> Self:
        rows = [stream[FEATURES] for stream in streams]
        frames = [len(row) for row in rows]
        features = np.zeros((len(rows), padded_frames(max(frames)), rows[0].shape[1]), np.int8)
        for padded, row in zip(features, rows, strict=True):
            padded[: len(row)] = row
        inputs = [stream[INPUTS] for stream in streams if INPUTS in stream]
        return cls(ids, torch.from_numpy(features), torch.tensor(frames), inputs)

    @classmethod
    def load(cls, entries: Sequence[Entry]) -> Self:
        """In 8 bits and on the CPU, until `to` readies it for the models."""
        return cls.collate([entry.id for entry in entries], [entry.shard.read(entry.row) for entry in entries])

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


def spans_of(frames: Tensor, spans: Sequence[tuple[int, int, int]]) -> tuple[Tensor, Tensor]:
    """The (row, start, end) spans of [rows, frames, width], padded with whatever follows them, and their lengths."""
    rows, starts, ends = torch.tensor(spans).T
    steps = (starts[:, None] + torch.arange(int((ends - starts).max()))).clamp_max(frames.shape[1] - 1)
    places = upload(rows[:, None] * frames.shape[1] + steps, frames.device)
    return torch.nn.functional.embedding(places, frames.flatten(0, 1)), ends - starts
