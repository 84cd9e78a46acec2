"""A transformer over tokens whose attention is local, so that equal stretches of text are computed once.

An utterance's candidates differ in a few tokens. A position's vector depends only on the tokens near it, so each
layer works on the distinct windows in the whole batch, not on every position of every candidate.
"""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

from jsa_asr.device import upload
from jsa_asr.experts.config import TextEncoderConfig
from jsa_asr.experts.layers.linear import Linear

_NOTHING = -1  # beyond either end of the text


def feed_forward(width: int) -> nn.Module:
    return nn.Sequential(nn.LayerNorm(width), Linear(width, 3 * width), nn.ReLU(), Linear(3 * width, width))


class _Layer(nn.Module):
    def __init__(self, width: int, heads: int, before: int, after: int) -> None:
        super().__init__()
        self.heads, self.centre = heads, before
        self.project = nn.Sequential(nn.LayerNorm(width), Linear(width, 3 * width))
        self.combine = Linear(width, width)
        self.feed_forward = feed_forward(width)
        # Each head starts out attending to its own distance.
        places = torch.arange(before + 1.0 + after)
        self.distance_bias = nn.Parameter(-2 * (places[:, None] - torch.linspace(0, before + after, heads)).abs())

    def forward(self, below: Tensor, windows: Tensor) -> Tensor:
        """below: [nodes below, width]. windows: [nodes, window], indices into `below`. Returns [nodes, width]."""
        centres, present = windows[:, self.centre], windows.clamp_min(0)
        queries, keys, values = self.project(below).chunk(3, 1)
        queries = nn.functional.embedding(centres, queries).unflatten(1, (self.heads, -1))  # [nodes, heads, d]
        keys = nn.functional.embedding(present, keys).unflatten(2, (self.heads, -1))  # [nodes, window, heads, d]
        values = nn.functional.embedding(present, values).unflatten(2, (self.heads, -1))
        logits = (queries[:, None] * keys).sum(3) / queries.shape[2] ** 0.5 + self.distance_bias
        attention = logits.masked_fill((windows == _NOTHING)[..., None], -torch.inf).softmax(1)
        attended = (attention.to(values.dtype)[..., None] * values).sum(1).flatten(1)
        x = nn.functional.embedding(centres, below) + self.combine(attended)
        return x + self.feed_forward(x)


class TextEncoder(nn.Module):
    def __init__(self, vocabulary: int, config: TextEncoderConfig, *, causal: bool) -> None:
        super().__init__()
        self.before, self.after = config.reach, 0 if causal else config.reach
        self.embedding = nn.Parameter(torch.randn(vocabulary, config.width) / 2)
        self.layers = nn.ModuleList(
            _Layer(config.width, config.heads, self.before, self.after) for _ in range(config.layers)
        )
        self.norm = nn.LayerNorm(config.width)
        self._hash = np.random.default_rng(0).integers(1 << 62, size=self.before + 1 + self.after) * 2 + 1

    def forward(self, tokens: np.ndarray, lengths: np.ndarray) -> tuple[Tensor, np.ndarray, np.ndarray]:
        """The distinct vectors [nodes, width], each one's token [nodes], and each position's node [texts, tokens]."""
        real = np.arange(tokens.shape[1]) < lengths[:, None]
        nodes = np.where(real, tokens, _NOTHING)
        vectors: Tensor = self.embedding
        token_of = np.arange(len(vectors))
        for layer in self.layers:
            padded = np.pad(nodes, ((0, 0), (self.before, self.after)), constant_values=_NOTHING)
            windows = sliding_window_view(padded, len(self._hash), 1)[real]
            _, first, nodes[real] = np.unique(windows @ self._hash, return_index=True, return_inverse=True)
            vectors = layer(vectors, upload(windows[first], vectors.device))
            token_of = token_of[windows[first, self.before]]
        return self.norm(vectors), token_of, nodes.clip(0)
