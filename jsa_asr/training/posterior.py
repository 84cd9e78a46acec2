"""A batch of utterances as the kernels see it."""

import random
from collections.abc import Sequence
from itertools import islice

import torch
from torch import Tensor

from jsa_asr.decoding.candidates import proposal_lists
from jsa_asr.decoding.config import Tuning
from jsa_asr.decoding.panel import Panel
from jsa_asr.decoding.rank import total, united
from jsa_asr.decoding.tuning import scaled
from jsa_asr.experts.base import Candidates
from jsa_asr.jsa import State
from jsa_asr.training.config import MethodConfig


class SpeechPosterior:
    """The kernels' target has a guess for each score that a costly expert has not stored; `log_correction` mends it."""

    def __init__(self, learning: Panel, judges: Panel, tuning: Tuning, config: MethodConfig) -> None:
        """`learning` has the proposal q. `judges` give the target, with the frozen anchor in its place."""
        self.learning, self.judges, self.config, self.tokenizer = learning, judges, config, judges.system.tokenizer
        self.target = {name: weight * config.sharpness for name, weight in tuning.target.items()}
        self.search = scaled(tuning.search, config.lm_scale)
        self._tail = learning.system.config.proposal.tail

    def _totals(self, rows: Sequence[int], states: Sequence[State], names: Sequence[str], guess: bool) -> Tensor:
        """`rows` are in order."""
        lists: list[list[str]] = [[] for _ in self.judges.batch.ids]
        for row, state in zip(rows, states, strict=True):
            lists[row].append(self.tokenizer.decode(state))
        weights = {name: self.target[name] for name in names}
        return torch.from_numpy(total(self.judges.scores(lists, names, guess), weights))

    def log_target(self, rows: Sequence[int], states: Sequence[State]) -> Tensor:
        """Of the token sequences that spell one text, only the tokenizer's own has any weight."""
        invalid = torch.tensor([not self.tokenizer.is_canonical(state) for state in states])
        return self._totals(rows, states, list(self.target), guess=True).masked_fill(invalid, -torch.inf)

    def log_correction(self, rows: Sequence[int], states: Sequence[State]) -> Tensor:
        costly = self.judges.costly(self.target)
        return self._totals(rows, states, costly, guess=False) - self._totals(rows, states, costly, guess=True)

    def log_proposal(self, rows: Sequence[int], states: Sequence[State]) -> Tensor:
        return self.learning.expert(self._tail).score(Candidates.of_states(rows, states, self.tokenizer))

    def draw(self, count: int, rngs: Sequence[random.Random]) -> list[list[State]]:
        return self.learning.proposer(self._tail).draw(count, rngs)

    def head(self) -> list[list[State]]:
        """It depends on the speech and the models, never on the chain, so the kernels stay exact."""
        config, learning = self.config, self.learning
        if config.kernel == "greedy":
            return [[self.tokenizer.encode(text)] for text in learning.proposer(learning.system.leader).greedy()]
        lists = proposal_lists(learning, self.search, self.target, config, config.head)
        if stored := self.judges.stored:
            lists = united(lists, (islice(own, config.head) for own in stored))
        heads = (map(self.tokenizer.encode, own) for own in self.judges.ranked(lists, self.target, guess=True))
        return [list(filter(self.tokenizer.is_canonical, own)) for own in heads]
