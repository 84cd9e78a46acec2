"""A CTC head's output as a distribution over token sequences."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from jsa_asr.constants import BOUNDARY
from jsa_asr.jsa import State
from jsa_asr.models.batch import pad_tokens, spans_of, upload
from jsa_asr.models.lattice import log_sum_alignments
from jsa_asr.models.noise import uniforms
from jsa_asr.models.proposals.sampling import choose
from jsa_asr.search.config import SearchWeights
from jsa_asr.search.ctc import ctc_search
from jsa_asr.search.hypothesis import Hypothesis
from jsa_asr.search.ngram import Ngram
from jsa_asr.search.pieces import Piece, piecewise_search


def frames_needed(state: State) -> int:
    return len(state) + sum(left == right for left, right in pairwise(state))


def _collapse(path: np.ndarray) -> State:
    return tuple(path[(path != BOUNDARY) & (np.diff(path, prepend=BOUNDARY) != 0)].tolist())


@dataclass(frozen=True)
class CtcOutput:
    log_probs: Tensor  # [utterances, frames, tokens], float32
    frames: Tensor  # [utterances], on the CPU

    def score(self, rows: Sequence[int], states: Sequence[State]) -> Tensor:
        return log_sum_alignments(self.log_probs, self.frames, rows, *pad_tokens(states), ctc=True)

    def draw(self, count: int, rngs: Sequence[random.Random]) -> list[list[State]]:
        frames = self.frames.tolist()
        chances = upload(uniforms(rngs, frames, count), self.log_probs.device)
        paths = choose(self.log_probs[:, : max(frames)], chances).mT.cpu().numpy()  # [utterances, count, frames]
        return [[_collapse(path[:end]) for path in drawn] for drawn, end in zip(paths, frames, strict=True)]

    def greedy(self) -> list[State]:
        paths = self.log_probs.argmax(2).cpu().numpy()
        return [_collapse(path[:end]) for path, end in zip(paths, self.frames.tolist(), strict=True)]

    @cached_property
    def _on_host(self) -> np.ndarray:
        return self.log_probs.cpu().numpy()

    def search(
        self, ngram: Ngram, weights: SearchWeights, beam: int, nbest: int, separator: int | None
    ) -> list[list[Hypothesis]]:
        threads = torch.get_num_threads()
        return ctc_search(self._on_host, self.frames.numpy(), ngram, weights, beam, nbest, separator, threads)

    def search_pieces(
        self, ngram: Ngram, weights: SearchWeights, beam: int, nbest: int, separator: int, frames: int
    ) -> list[list[Piece]]:
        lengths, threads = self.frames.numpy(), torch.get_num_threads()
        return piecewise_search(self._on_host, lengths, ngram, weights, beam, nbest, separator, frames, threads)

    def cut(self, spans: Sequence[tuple[int, int, int]]) -> "CtcOutput":
        """Each (utterance, start, end) as an utterance of its own."""
        return CtcOutput(*spans_of(self.log_probs, spans))
