"""The prior p(h): a causal transformer, interpolated token by token with the n-gram that guides the search."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from jsa_asr.device import upload
from jsa_asr.experts.batch import pad_tokens, within
from jsa_asr.experts.config import PriorConfig
from jsa_asr.experts.layers.linear import Linear
from jsa_asr.experts.layers.text_encoder import TextEncoder
from jsa_asr.jsa import State
from jsa_asr.search.ngram import Ngram


class TransformerLm(nn.Module):
    def __init__(self, vocabulary: int, config: PriorConfig) -> None:
        super().__init__()
        self.encoder = TextEncoder(vocabulary, config, causal=True)
        self.predict = Linear(config.width, vocabulary)

    def forward(self, tokens: np.ndarray, lengths: np.ndarray) -> Tensor:
        """log p of each of `pad_tokens`' tokens, the closing boundary included; 0 beyond it."""
        vectors, _, nodes = self.encoder(np.roll(tokens, 1, 1), lengths + 1)
        log_probs = self.predict(vectors).float().log_softmax(1)
        chosen = upload(nodes * log_probs.shape[1] + tokens, vectors.device)
        real = upload(within(torch.from_numpy(lengths + 1), tokens.shape[1]), vectors.device)
        return log_probs.flatten().index_select(0, chosen.flatten()).view_as(chosen) * real


class Prior(nn.Module):
    def __init__(self, vocabulary: int, config: PriorConfig, ngram: Ngram) -> None:
        super().__init__()
        self.transformer = TransformerLm(vocabulary, config)
        self.ngram = ngram
        self.shares = nn.Parameter(torch.full((2,), 0.5))  # of the transformer and the n-gram

    def _both(self, texts: Sequence[State]) -> Tensor:
        """[texts, tokens, 2]: log(share × probability) under each model. Beyond a text's end they sum to 1."""
        tokens, lengths = pad_tokens(texts)
        counted = upload(self.ngram.token_log_probs(tokens[:, :-1], lengths), self.shares.device)
        return torch.stack([self.transformer(tokens, lengths), counted], 2) + self.shares.log()

    def forward(self, texts: Sequence[State]) -> Tensor:
        """log p(h), [texts]."""
        return torch.logaddexp(*self._both(texts).unbind(2)).sum(1)

    def save(self, folder: Path) -> None:
        """Nothing of this prior came from the hub."""

    @torch.no_grad()
    def fit_shares(self, held_out: Sequence[State]) -> None:
        """Choose the interpolation by EM."""
        real = within(torch.tensor([len(text) + 1 for text in held_out]), max(map(len, held_out)) + 1)
        log_probs = self._both(held_out)[real.to(self.shares.device)] - self.shares.log()
        for _ in range(30):
            self.shares.copy_((log_probs + self.shares.log()).softmax(1).mean(0))
