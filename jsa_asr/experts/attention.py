"""The proposal's attention decoder."""

import random
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from jsa_asr.constants import BOUNDARY
from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.device import upload
from jsa_asr.experts.base import Candidates, Proposer
from jsa_asr.experts.batch import within
from jsa_asr.experts.layers.decoder import Decoder, Function, Layer
from jsa_asr.experts.layers.linear import Linear
from jsa_asr.experts.layers.noise import Noise
from jsa_asr.experts.layers.sampling import draw_stepwise, greedy_stepwise
from jsa_asr.experts.layers.text_encoder import feed_forward
from jsa_asr.jsa import State
from jsa_asr.search.hypothesis import Hypothesis
from jsa_asr.search.ngram import Ngram
from jsa_asr.search.segments import Segment
from jsa_asr.search.stepwise import stepwise_search
from jsa_asr.weights import Weights

_FRAMES_PER_TOKEN = 4  # a token's position is coded like that of the frame where it is roughly spoken


def _positions(steps: Tensor, width: int) -> Tensor:
    angles = steps[:, None] * torch.logspace(-0.5, -3.5, width // 2, device=steps.device)
    return torch.cat([angles.sin(), angles.cos()], 1)


def _for_attention(project: Function) -> Function:
    """On a CPU, attention this small is several times faster in float32."""
    return lambda x: project(x).float() if x.is_cpu else project(x)


class _Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.own = nn.Sequential(nn.LayerNorm(width), Linear(width, 3 * width))
        self.combine_own = Linear(width, width)
        self.query = nn.Sequential(nn.LayerNorm(width), Linear(width, width))
        self.remember = Linear(width, 2 * width)
        self.combine_speech = Linear(width, width)
        self.feed_forward = feed_forward(width)

    def functions(self) -> Layer:
        own, remember = _for_attention(self.own), _for_attention(self.remember)
        return Layer(own, self.combine_own, self.query, remember, self.combine_speech, self.feed_forward)


class AttentionDecoder(nn.Module):
    def __init__(self, vocabulary: int, encoder_width: int, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.bridge = Linear(encoder_width, width)
        self.embedding = nn.Embedding(vocabulary, width)
        self.layers: Any = nn.ModuleList(_Layer(width) for _ in range(layers))
        self.predict = nn.Sequential(nn.LayerNorm(width), Linear(width, vocabulary))


class AttentionExpert(Decoder, Proposer):
    head_width, prefix, end = 32, (BOUNDARY,), BOUNDARY

    def __init__(
        self, model: AttentionDecoder, encoded: Tensor, frames: Tensor, tokenizer: Tokenizer, noise: Noise | None
    ) -> None:
        x = model.bridge(encoded)
        x = x + _positions(torch.arange(x.shape[1], device=x.device), x.shape[2]).to(x.dtype)
        real = upload(within(frames, x.shape[1]), x.device)
        super().__init__([layer.functions() for layer in model.layers], x, real.float().log())
        self.model, self.tokenizer, self.vocabulary_size = model, tokenizer, tokenizer.size
        self._dropout = partial(noise.dropout, share=model.dropout) if noise else None
        # A draw is cut off one token past the frames, where the channel gives it weight zero.
        self._caps = (frames + 1).tolist()

    def embed(self, tokens: Tensor, depths: Tensor) -> Tensor:
        x = self.model.embedding(tokens)
        return x + _positions(_FRAMES_PER_TOKEN * depths, x.shape[-1])

    def predict(self, x: Tensor) -> Tensor:
        return self.model.predict(x).float().log_softmax(1)

    def score(self, candidates: Candidates) -> Tensor:
        pairs = zip(candidates.rows, candidates.tokens, strict=True)
        targets = [(*tokens, self.end) if len(tokens) < self._caps[row] else tokens for row, tokens in pairs]
        return self.log_probs(candidates.rows, targets, self._dropout)

    def text(self, tokens: State) -> str:
        return self.tokenizer.decode(tokens)

    def greedy(self, rough: bool = False) -> list[str]:
        return list(map(self.text, greedy_stepwise(self.stepper(), self._caps)))

    def search(self, ngram: Ngram, weights: Weights, beam: int, nbest: int, frames: int = 0) -> list[list[Segment]]:
        found = stepwise_search(self.stepper(), self._caps, ngram, weights, beam, nbest, self.tokenizer.separator)
        return [[Segment(0, cap - 1, own or [Hypothesis((), 0.0)])] for own, cap in zip(found, self._caps, strict=True)]

    def draw(self, count: int, rngs: Sequence[random.Random]) -> list[list[State]]:
        return draw_stepwise(self.stepper(), self._caps, count, rngs)
