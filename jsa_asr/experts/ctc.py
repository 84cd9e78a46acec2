"""A CTC head's frames as a distribution over token sequences."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from jsa_asr.constants import BOUNDARY
from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.device import upload
from jsa_asr.experts.base import Candidates, Proposer, SegmentCandidates
from jsa_asr.experts.batch import pad_tokens, spans_of
from jsa_asr.experts.layers.lattice import log_sum_alignments
from jsa_asr.experts.layers.noise import uniforms
from jsa_asr.experts.layers.sampling import choose
from jsa_asr.jsa import State
from jsa_asr.search.ngram import Ngram
from jsa_asr.search.segments import Segment, search_by_segments
from jsa_asr.weights import Weights


def frames_needed(state: State) -> int:
    return len(state) + sum(left == right for left, right in pairwise(state))


def collapse(path: np.ndarray, blank: int = BOUNDARY) -> State:
    return tuple(path[(path != blank) & (np.diff(path, prepend=blank) != 0)].tolist())


@dataclass(frozen=True)
class CtcExpert(Proposer):
    log_probs: Tensor  # [utterances, frames, tokens], float32
    frames: Tensor  # [utterances], on the CPU
    tokenizer: Tokenizer

    def score(self, candidates: Candidates) -> Tensor:
        tokens, lengths = pad_tokens(candidates.tokens)
        return log_sum_alignments(self.log_probs, self.frames, candidates.rows, tokens, lengths, ctc=True)

    def score_segments(self, candidates: SegmentCandidates) -> Tensor:
        return CtcExpert(*spans_of(self.log_probs, candidates.spans), self.tokenizer).score(candidates.alone)

    def text(self, tokens: State) -> str:
        return self.tokenizer.decode(tokens)

    def greedy(self, rough: bool = False) -> list[str]:
        paths = self._on_host.argmax(2)
        return [self.text(collapse(path[:end])) for path, end in zip(paths, self.frames.tolist(), strict=True)]

    def search(self, ngram: Ngram, weights: Weights, beam: int, nbest: int, frames: int = 0) -> list[list[Segment]]:
        lengths, separator, threads = self.frames.numpy(), self.tokenizer.separator, torch.get_num_threads()
        return search_by_segments(self._on_host, lengths, ngram, weights, beam, nbest, separator, frames, threads)

    def draw(self, count: int, rngs: Sequence[random.Random]) -> list[list[State]]:
        frames = self.frames.tolist()
        chances = upload(uniforms(rngs, frames, count), self.log_probs.device)
        paths = choose(self.log_probs[:, : max(frames)], chances).mT.cpu().numpy()  # [utterances, count, frames]
        return [[collapse(path[:end]) for path in drawn] for drawn, end in zip(paths, frames, strict=True)]

    @cached_property
    def _on_host(self) -> np.ndarray:
        return self.log_probs.cpu().numpy()
