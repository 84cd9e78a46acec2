"""The attention decoder. An utterance's candidates share its keys and values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from jsa_asr.constants import BOUNDARY
from jsa_asr.jsa import State
from jsa_asr.models.batch import pad_tokens, slots, upload, within
from jsa_asr.models.linear import Linear
from jsa_asr.models.noise import Noise
from jsa_asr.models.text_encoder import feed_forward
from jsa_asr.search.stepwise import Move

_HEAD_WIDTH = 32
_FRAMES_PER_TOKEN = 4  # a token's position is coded like that of the frame where it is roughly spoken


def _heads(x: Tensor) -> Tensor:
    """[rows, steps, width] to [rows, heads, steps, head width]."""
    return x.unflatten(2, (-1, _HEAD_WIDTH)).transpose(1, 2)


def _attend(queries: Tensor, keys: Tensor, values: Tensor, **masking: Any) -> Tensor:
    """On a CPU, attention this small is several times faster in float32."""
    if queries.device.type != "cpu":
        return scaled_dot_product_attention(queries, keys, values, **masking)
    with torch.autocast("cpu", enabled=False):
        return scaled_dot_product_attention(queries.float(), keys.float(), values.float(), **masking)


def _positions(steps: Tensor, width: int) -> Tensor:
    angles = steps[:, None] * torch.logspace(-0.5, -3.5, width // 2, device=steps.device)
    return torch.cat([angles.sin(), angles.cos()], 1)


@dataclass(frozen=True)
class Memory:
    keys_values: list[tuple[Tensor, ...]]  # for each layer, two of [utterances, heads, frames, head width]
    real: Tensor  # [utterances, 1, 1, frames]


class _Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.own = nn.Sequential(nn.LayerNorm(width), Linear(width, 3 * width))
        self.combine_own = Linear(width, width)
        self.query = nn.Sequential(nn.LayerNorm(width), Linear(width, width))
        self.remember = Linear(width, 2 * width)
        self.combine_speech = Linear(width, width)
        self.feed_forward = feed_forward(width)

    def forward(
        self, x: Tensor, speech: tuple[Tensor, ...], real: Tensor, past: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """x: [utterances × slots, steps, width]. Also returns the keys and values so far, the next call's `past`."""
        own = _heads(self.own(x))
        queries, seen = own.tensor_split([own.shape[1] // 3], 1)
        if past is not None:
            seen = torch.cat([past, seen], 2)
        keys, values = seen.chunk(2, 1)
        attended = _attend(queries, keys, values, is_causal=past is None)
        x = x + self.combine_own(attended.transpose(1, 2).flatten(2))
        queries = _heads(self.query(x).reshape(len(real), -1, x.shape[2]))
        attended = _attend(queries, speech[0], speech[1], attn_mask=real)
        x = x + self.combine_speech(attended.transpose(1, 2).reshape(x.shape))
        return x + self.feed_forward(x), seen


class AttentionDecoder(nn.Module):
    def __init__(self, vocabulary: int, encoder_width: int, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.bridge = Linear(encoder_width, width)
        self.embedding = nn.Embedding(vocabulary, width)
        self.layers = nn.ModuleList(_Layer(width) for _ in range(layers))
        self.predict = nn.Sequential(nn.LayerNorm(width), Linear(width, vocabulary))

    def remember(self, encoded: Tensor, frames: Tensor) -> Memory:
        x = self.bridge(encoded)
        x = x + _positions(torch.arange(x.shape[1], device=x.device), x.shape[2]).to(x.dtype)
        real = upload(within(frames, x.shape[1]), x.device)[:, None, None]
        return Memory([_heads(layer.remember(x)).chunk(2, 1) for layer in self.layers], real)  # type: ignore[operator]

    def forward(self, memory: Memory, tokens: Tensor, past: list[Tensor], noise: Noise | None = None) -> Tensor:
        """Next-token log-probabilities for tokens [utterances, slots, steps]. `past` is extended in place."""
        start = past[0].shape[2] if past else 0
        x = self.embedding(tokens.flatten(0, 1))
        x = x + _positions(_FRAMES_PER_TOKEN * torch.arange(start, start + x.shape[1], device=x.device), x.shape[2])
        earlier: Sequence[Tensor | None] = past.copy() or [None] * len(self.layers)
        past.clear()
        for layer, speech, before in zip(self.layers, memory.keys_values, earlier, strict=True):
            x, seen = layer(noise.dropout(x, self.dropout) if noise else x, speech, memory.real, before)
            past.append(seen)
        return self.predict(x).float().log_softmax(2).unflatten(0, tokens.shape[:2])

    def score(
        self, memory: Memory, rows: Sequence[int], states: Sequence[State], ends: Sequence[bool], noise: Noise | None
    ) -> Tensor:
        """log q of each candidate by teacher forcing, with the closing boundary where `ends` says so."""
        device = memory.real.device
        tokens, lengths = pad_tokens(states)
        places = slots(rows)
        table = np.zeros((len(memory.real), places.max() + 1, tokens.shape[1]), np.int64)
        table[rows, places] = tokens
        targets = upload(table, device)
        log_probs = self(memory, targets.roll(1, 2), [], noise).gather(3, targets[..., None])
        chosen = log_probs[upload(rows, device), upload(places, device), :, 0]
        return (chosen * upload(within(torch.from_numpy(lengths + ends), tokens.shape[1]), device)).sum(1)


@dataclass
class Stepper:
    """The decoder, a token at a time."""

    decoder: AttentionDecoder
    memory: Memory
    end: int = BOUNDARY
    past: list[Tensor] = field(default_factory=list)

    def step(self, move: Move | None) -> Tensor:
        memory = self.memory
        if move is None:
            tokens = torch.full((len(memory.real), 1), BOUNDARY, device=memory.real.device)
        else:
            tokens = move.tokens
            self.past = [move.inherit(seen.unflatten(0, (len(memory.real), -1))) for seen in self.past]
            self.memory = Memory(
                [tuple(map(move.narrow, pair)) for pair in memory.keys_values], move.narrow(memory.real)
            )
        return self.decoder(self.memory, tokens[..., None], self.past)[:, :, 0]
