"""The channel p(x|h): a hidden Markov model whose states a transformer writes from the text.

Each token lasts a geometric number of frames, one or more, and silence of geometric length, perhaps none, stands
before each token and at the end. A frame comes from its state's mixture of Gaussians, which all share one full
covariance. The alignment is summed out, and the result is a proper density over speech of every length.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, logsigmoid

from jsa_asr.device import upload
from jsa_asr.experts.base import Candidates, Expert, SegmentCandidates
from jsa_asr.experts.batch import Batch, pad_tokens, slots, within
from jsa_asr.experts.config import ChannelConfig
from jsa_asr.experts.layers.lattice import log_sum_alignments
from jsa_asr.experts.layers.linear import Linear
from jsa_asr.experts.layers.noise import Noise
from jsa_asr.experts.layers.text_encoder import TextEncoder
from jsa_asr.jsa import State


class Channel(nn.Module):
    def __init__(self, vocabulary: int, width: int, config: ChannelConfig) -> None:
        super().__init__()
        self.width = width
        # A state is, for each Gaussian, a mean and a mixture logit; then the logit of staying another frame.
        size = config.gaussians * (width + 1) + 1
        self.token_states = nn.Parameter(torch.randn(vocabulary, size) * 0.02)
        self.silence = nn.Parameter(torch.randn(config.silence_gaussians * (width + 1) + 1) * 0.02)
        self.encoder = TextEncoder(vocabulary, config, causal=False)
        self.correction = Linear(config.width, size, bias=False)
        nn.init.zeros_(self.correction.weight)
        # The Cholesky factor of the precision.
        self.log_diagonal = nn.Parameter(torch.zeros(width))
        self.off_diagonal = nn.Parameter(torch.zeros(width, width))

    def forward(self, batch: Batch, rows: Sequence[int], texts: Sequence[State]) -> Tensor:
        """log p(x|h) for each candidate: -inf where the text has more tokens than the utterance has frames."""
        scores, labels, lengths, constant = self._lattice(batch, rows, texts)
        return log_sum_alignments(scores, batch.frames, rows, labels, lengths, ctc=False) + constant

    def log_likelihood(self, batch: Batch, states: Sequence[State], noise: Noise) -> Tensor:
        """What training ascends. A density has to see the speech as it is, so there is no noise."""
        return self(batch, range(len(states)), states)

    def occupancy(self, batch: Batch, texts: Sequence[State]) -> Tensor:
        """[utterances, frames, tokens]: the probability that a frame belongs to each token of its utterance's text."""
        rows = range(len(batch))
        with torch.no_grad():
            scores, labels, lengths, _ = self._lattice(batch, rows, texts)
        classes = nn.functional.pad(torch.from_numpy(labels), (1, 0)).to(scores.device)
        by_position = scores.gather(2, classes[:, None].expand(-1, scores.shape[1], -1)).requires_grad_()
        positions = np.tile(np.arange(1, labels.shape[1] + 1), (len(batch), 1))
        with torch.enable_grad():
            total = log_sum_alignments(by_position, batch.frames, rows, positions, lengths, ctc=False).sum()
            return torch.autograd.grad(total, by_position)[0][..., 1:].clamp_min(0)

    def _states(self, tokens: np.ndarray, lengths: np.ndarray) -> tuple[Tensor, np.ndarray, np.ndarray]:
        """As `TextEncoder`. The closing boundary is encoded too, so that an empty text has a node."""
        vectors, token_of, nodes = self.encoder(tokens, lengths + 1)
        own = embedding(upload(token_of, vectors.device), self.token_states)
        return self.correction(vectors).float() + own, token_of, nodes

    def _lattice(
        self, batch: Batch, rows: Sequence[int], texts: Sequence[State]
    ) -> tuple[Tensor, np.ndarray, np.ndarray, Tensor]:
        """Frame scores of each utterance's distinct states, the candidates' labels and lengths, and their constants."""
        device = batch.features.device
        tokens, lengths = pad_tokens(texts)
        states, _, nodes = self._states(tokens, lengths)

        owned, inverse = np.unique(np.asarray(rows)[:, None] * len(states) + nodes, return_inverse=True)
        owners, places = owned // len(states), slots(owned // len(states))
        table = np.zeros((len(batch), places.max() + 1), np.int64)  # [utterances, states]
        table[owners, places] = owned % len(states)

        with torch.autocast(device.type, enabled=False):
            z = batch.features @ (self.off_diagonal.triu(1) / math.sqrt(self.width) + self.log_diagonal.exp().diag())
            speech = self._frame_scores(z, embedding(upload(table, device), states))
            silence = self._frame_scores(z, self.silence.expand(len(batch), 1, -1))
        # What every state gives a frame alike is kept out of the lattice, where it would only cost precision.
        shared = self.log_diagonal.sum() - (z.square().sum(2) + self.width * math.log(2 * math.pi)) / 2
        shared = (shared * upload(within(batch.frames, z.shape[1]), device)).sum(1)
        # Frame scores pay for staying at every frame; a token's last frame pays for leaving instead.
        leaving = -embedding(upload(nodes, device), states[:, -1:])[..., 0]
        sizes = upload(lengths, device)
        transitions = (leaving * within(sizes, nodes.shape[1])).sum(1) + (sizes + 1) * logsigmoid(-self.silence[-1])
        labels = places[inverse].reshape(nodes.shape) + 1
        return torch.cat([silence, speech], 2), labels, lengths, shared[upload(rows, device)] + transitions

    def _frame_scores(self, z: Tensor, states: Tensor) -> Tensor:
        """[utterances, frames, states]: log(p(stay) × mixture density), less the terms in z alone."""
        gaussians = states[..., :-1].unflatten(2, (-1, self.width + 1)).transpose(1, 2)  # [B, gaussians, states, ·]
        means = gaussians[..., :-1]
        offsets = gaussians[..., -1].log_softmax(1) - means.square().sum(3) / 2 + logsigmoid(states[:, None, :, -1])
        each = torch.baddbmm(offsets.flatten(1)[:, None], z, means.flatten(1, 2).mT).unflatten(2, means.shape[1:3])
        return reduce(torch.logaddexp, each.unbind(2))


@dataclass(frozen=True)
class ChannelExpert(Expert):
    channel: Channel
    batch: Batch

    def score(self, candidates: Candidates) -> Tensor:
        return self.channel(self.batch, candidates.rows, candidates.tokens)

    def score_segments(self, candidates: SegmentCandidates) -> Tensor:
        return ChannelExpert(self.channel, self.batch.cut(candidates.spans)).score(candidates.alone)
