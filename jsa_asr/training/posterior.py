"""A batch of utterances as the kernels see it."""

import random
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from torch import Tensor

from jsa_asr.jsa import State
from jsa_asr.models.batch import Batch
from jsa_asr.models.bundle import Models, weighted_sum
from jsa_asr.models.proposals.base import Proposal
from jsa_asr.search.config import SearchWeights
from jsa_asr.training.config import MethodConfig, Weights


class Target:
    """The terms of log π on one batch. `anchor` is r, the frozen proposal; without it that term is left out."""

    def __init__(self, models: Models, anchor: Proposal | None, batch: Batch) -> None:
        self.models, self.anchor, self.batch = models, anchor, batch

    @cached_property
    def _anchored(self) -> Any:
        return self.anchor and self.anchor.encode(self.batch)

    def terms(self, rows: Sequence[int], states: Sequence[State]) -> dict[str, Tensor]:
        terms = self.models.generative_terms(self.batch, rows, states)
        if self.anchor:
            terms["anchor"] = self.anchor.score(self._anchored, rows, states)
        return terms


class SpeechPosterior:
    def __init__(
        self, models: Models, anchor: Proposal | None, batch: Batch, weights: Weights, config: MethodConfig
    ) -> None:
        self.proposal, self.ngram, self.config = models.proposal, models.ngram, config
        self.encoded = models.proposal.encode(batch)
        self.target = Target(models, anchor if weights.target["anchor"] else None, batch)
        self.target_weights: Mapping[str, float] = {
            name: weight * config.sharpness for name, weight in weights.target.items() if weight or name != "anchor"
        }
        self.search_weights = SearchWeights(**{name: weight * config.lm_scale for name, weight in weights.search})

    def log_target(self, rows: Sequence[int], states: Sequence[State]) -> Tensor:
        return weighted_sum(self.target.terms(rows, states), self.target_weights)

    def log_proposal(self, rows: Sequence[int], states: Sequence[State]) -> Tensor:
        return self.proposal.score(self.encoded, rows, states)

    def draw(self, count: int, rngs: Sequence[random.Random]) -> list[list[State]]:
        return self.proposal.draw(self.encoded, count, rngs)

    def head(self) -> list[list[State]]:
        if self.config.kernel == "greedy":
            return [[state] for state in self.proposal.greedy(self.encoded)]
        found = self.proposal.search(self.encoded, self.ngram, self.search_weights, self.config.beam, self.config.head)
        return [[hypothesis.tokens for hypothesis in hypotheses] for hypotheses in found]
