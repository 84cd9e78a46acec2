"""The default proposal: one encoder over the cached features, with a CTC head and an attention decoder."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.jsa import State
from jsa_asr.models.batch import Batch, upload, within
from jsa_asr.models.config import HybridConfig
from jsa_asr.models.linear import Linear
from jsa_asr.models.noise import Noise
from jsa_asr.models.proposals.attention import AttentionDecoder, Memory, Stepper
from jsa_asr.models.proposals.base import Proposal
from jsa_asr.models.proposals.ctc import CtcOutput, frames_needed
from jsa_asr.models.proposals.sampling import draw_stepwise, greedy_stepwise
from jsa_asr.search.config import SearchWeights
from jsa_asr.search.guide import Guide
from jsa_asr.search.hypothesis import Hypothesis
from jsa_asr.search.ngram import Ngram
from jsa_asr.search.stepwise import stepwise_search


class _Encoder(nn.Module):
    """Residual convolutions: the frozen frontend has already looked at the whole utterance."""

    def __init__(self, features: int, config: HybridConfig) -> None:
        super().__init__()
        self.dropout = config.dropout
        self.project = Linear(features, config.width)
        self.norms = nn.ModuleList(nn.LayerNorm(config.width) for _ in range(config.layers))
        self.convolutions = nn.ModuleList(
            nn.Conv2d(config.width, config.width, (1, config.kernel), padding=(0, config.kernel // 2))
            for _ in range(config.layers)
        )
        self.norm = nn.LayerNorm(config.width)

    def forward(self, features: Tensor, frames: Tensor, noise: Noise | None) -> Tensor:
        x = self.project(features)
        real = upload(within(frames, x.shape[1]), x.device).to(x.dtype)[..., None]
        for norm, convolution in zip(self.norms, self.convolutions, strict=True):
            # As an image of height 1 with channels last, the frames are convolved where they lie, without a copy.
            image = (norm(x) * real)[:, None].permute(0, 3, 1, 2)
            update = nn.functional.gelu(convolution(image).permute(0, 2, 3, 1)[:, 0])
            x = x + (noise.dropout(update, self.dropout) if noise else update)
        return self.norm(x)


@dataclass(frozen=True)
class HybridOutput:
    hidden: Tensor  # [utterances, frames, width]
    ctc: CtcOutput
    decoder: AttentionDecoder

    @cached_property
    def memory(self) -> Memory:
        return self.decoder.remember(self.hidden, self.ctc.frames)

    @cached_property
    def caps(self) -> list[int]:
        """Where an attention draw is cut off: one token past the frames, which the channel gives weight zero."""
        return (self.ctc.frames + 1).tolist()

    def attention_score(self, rows: Sequence[int], states: Sequence[State], noise: Noise | None = None) -> Tensor:
        ends = [len(state) < self.caps[row] for row, state in zip(rows, states, strict=True)]
        return self.decoder.score(self.memory, rows, states, ends, noise)

    def stepper(self) -> Stepper:
        return Stepper(self.decoder, self.memory)


class HybridProposal(Proposal[HybridOutput]):
    def __init__(self, tokenizer: Tokenizer, features: int, config: HybridConfig) -> None:
        super().__init__(tokenizer)
        self.config = config
        self.encoder = _Encoder(features, config)
        self.ctc_head = Linear(config.width, tokenizer.size)
        self.decoder = AttentionDecoder(
            tokenizer.size, config.width, config.decoder_width, config.decoder_layers, config.dropout
        )

    def fits(self, state: State, frames: int) -> bool:
        return frames_needed(state) <= frames

    def encode(self, batch: Batch, noise: Noise | None = None) -> HybridOutput:
        features, frames = batch.features, batch.frames
        if noise:
            features, frames = noise.augment(features, frames, self.config.augmentation)
        hidden = self.encoder(features, frames, noise)
        return HybridOutput(hidden, CtcOutput(self.ctc_head(hidden).float().log_softmax(2), frames), self.decoder)

    def loss(self, encoded: HybridOutput, states: Sequence[State], noise: Noise) -> Tensor:
        rows, share = range(len(states)), self.config.ctc_share
        log_q = torch.zeros(len(states), device=encoded.hidden.device)
        if share > 0:
            log_q = log_q + share * encoded.ctc.score(rows, states)
        if share < 1:
            log_q = log_q + (1 - share) * encoded.attention_score(rows, states, noise)
        return -log_q

    def draw(self, encoded: HybridOutput, count: int, rngs: Sequence[random.Random]) -> list[list[State]]:
        if self.config.tail == "ctc":
            return encoded.ctc.draw(count, rngs)
        attended = draw_stepwise(encoded.stepper(), encoded.caps, count, rngs)
        if self.config.tail == "attention":
            return attended
        both = zip(rngs, encoded.ctc.draw(count, rngs), attended, strict=True)
        return [[rng.choice(pair) for pair in zip(first, second, strict=True)] for rng, first, second in both]

    def score(self, encoded: HybridOutput, rows: Sequence[int], states: Sequence[State]) -> Tensor:
        if self.config.tail == "ctc":
            return encoded.ctc.score(rows, states)
        attended = encoded.attention_score(rows, states)
        if self.config.tail == "attention":
            return attended
        return torch.logaddexp(encoded.ctc.score(rows, states), attended) - math.log(2)

    def greedy(self, encoded: HybridOutput) -> list[State]:
        if self.config.search == "ctc":
            return encoded.ctc.greedy()
        return greedy_stepwise(encoded.stepper(), encoded.caps)

    def search(
        self,
        encoded: HybridOutput,
        ngram: Ngram,
        weights: SearchWeights,
        beam: int,
        nbest: int,
        guide: Guide | None = None,
    ) -> list[list[Hypothesis]]:
        if self.config.search == "ctc":
            return encoded.ctc.search(ngram, weights, beam, nbest, self.separator)
        return stepwise_search(
            encoded.stepper(), encoded.caps, ngram, weights, beam, nbest, self.separator, guide=guide
        )

    def frame_posteriors(self, encoded: HybridOutput) -> CtcOutput | None:
        return encoded.ctc if self.config.search == "ctc" else None

    def rescore(self, encoded: HybridOutput, rows: Sequence[int], states: Sequence[State]) -> Tensor | None:
        if self.config.ctc_share in (0, 1):
            return None
        return encoded.attention_score(rows, states) if self.config.search == "ctc" else encoded.ctc.score(rows, states)
