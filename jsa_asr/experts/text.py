"""The experts that read the text alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from jsa_asr.experts.base import Candidates, Expert, SegmentCandidates
from jsa_asr.experts.batch import pad_tokens
from jsa_asr.jsa import State
from jsa_asr.search.ngram import Ngram

type Measure = Callable[[Sequence[State]], Tensor]


@dataclass(frozen=True)
class TextExpert(Expert):
    measure: Measure
    rough: Measure | None = None  # a cheaper likeness, for the many candidates of segments

    def score(self, candidates: Candidates) -> Tensor:
        return self.measure(candidates.tokens)

    def score_segments(self, candidates: SegmentCandidates) -> Tensor:
        return (self.rough or self.measure)(candidates.in_context.tokens)


def text_experts(ngram: Ngram, prior: Measure, separator: int | None) -> dict[str, Expert]:
    def counted(texts: Sequence[State]) -> Tensor:
        return torch.from_numpy(ngram.log_probs(texts))

    def rarity(texts: Sequence[State]) -> Tensor:
        """Takes back a recogniser's preference for common tokens, which a language model counts again."""
        return torch.from_numpy(-ngram.log_frequencies[pad_tokens(texts)[0]].sum(1))

    return {
        "ngram": TextExpert(counted),
        "prior": TextExpert(prior, rough=counted),
        "rarity": TextExpert(rarity),
        "length": TextExpert(lambda texts: torch.tensor([float(len(text)) for text in texts])),
        "words": TextExpert(lambda texts: torch.tensor([float(text.count(separator)) for text in texts])),
    }
