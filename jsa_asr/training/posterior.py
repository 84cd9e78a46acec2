"""A batch of utterances as the kernels see it."""

import random
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from torch import Tensor

from jsa_asr.evaluation.candidates import Candidates, Pieces
from jsa_asr.evaluation.tuning import scaled
from jsa_asr.jsa import State
from jsa_asr.models.batch import Batch
from jsa_asr.models.bundle import Models, weighted_sum
from jsa_asr.models.proposals.base import Proposal
from jsa_asr.training.config import MethodConfig, Weights


class SpeechPosterior:
    def __init__(
        self, models: Models, anchor: Proposal | None, batch: Batch, weights: Weights, config: MethodConfig
    ) -> None:
        """`anchor` is r, the frozen proposal."""
        self.models, self.batch, self.config = models, batch, config
        self.anchor = anchor
        self.target = {name: weight * config.sharpness for name, weight in weights.target.items()}
        guided = config.kernel != "top" and weights.guided  # pseudo-labelling has no channel
        self.search_weights = scaled(guided or weights.search, config.lm_scale)

    @cached_property
    def encoded(self) -> Any:
        return self.models.proposal.encode(self.batch)

    @cached_property
    def _anchored(self) -> Any:
        return self.anchor and self.anchor.encode(self.batch)

    def log_target(self, rows: Sequence[int], states: Sequence[State]) -> Tensor:
        terms = self.models.generative_terms(self.batch, rows, states)
        if self.anchor and self.target["anchor"]:
            terms["anchor"] = self.anchor.score(self._anchored, rows, states)
        return weighted_sum(terms, {name: self.target[name] for name in terms})

    def log_proposal(self, rows: Sequence[int], states: Sequence[State]) -> Tensor:
        return self.models.proposal.score(self.encoded, rows, states)

    def draw(self, count: int, rngs: Sequence[random.Random]) -> list[list[State]]:
        return self.models.proposal.draw(self.encoded, count, rngs)

    def head(self) -> list[list[State]]:
        """It depends on the speech and the models, never on the chain, so the kernels stay exact."""
        config, target = self.config, self.target
        if self.anchor and config.head_by == "anchor":
            searcher, encoded = self.anchor, self._anchored
        else:
            searcher, encoded = self.models.proposal, self.encoded
        if config.kernel == "greedy":
            return [[state] for state in searcher.greedy(encoded)]
        nbest, piece_frames = (1, 0) if config.kernel == "top" else (config.nbest, config.piece_frames)
        found = Candidates.search(
            self.models, self.batch, encoded, self.search_weights, config.beam, nbest, piece_frames, searcher
        )
        if not isinstance(found, Pieces):
            return found.top({}, {}, config.nbest)
        # Join the pieces by a cheap likeness of π: the n-gram stands for the prior, and q for the anchor.
        likeness = {"ngram": target["prior"], "channel": target["channel"], "length": target["length"]}
        likeness["acoustic"] = target["anchor"]
        return found.top(found.terms(self.models, likeness), likeness, config.head)
