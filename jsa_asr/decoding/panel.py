"""The experts of one batch, and every score that they have given."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import cast

import numpy as np

from jsa_asr.decoding.rank import Lists, Scores, rank
from jsa_asr.experts.base import Candidates, Expert, Proposer, likeness
from jsa_asr.experts.batch import Batch
from jsa_asr.experts.proposal import Proposal
from jsa_asr.experts.system import BACKBONE, System
from jsa_asr.weights import Weights


class Panel:
    """No expert is set up before it is asked, and none is asked the same twice."""

    def __init__(
        self, system: System, batch: Batch, stored: Sequence[Mapping[str, float]] = (), proposal: Proposal | None = None
    ) -> None:
        """`stored` is an n-best list for each utterance with the backbone's scores, which then need not search."""
        self.system, self.batch, self.stored, self._proposal = system, batch, stored, proposal
        self._experts: dict[str, Expert] = {}
        self.known: dict[str, list[dict[str, float]]] = defaultdict(lambda: [{} for _ in batch.ids])
        if stored:
            self.known[BACKBONE] = list(map(dict, stored))

    def expert(self, name: str) -> Expert:
        if name not in self._experts:
            self._experts |= self.system.experts(self.batch, name, self._proposal)
        return self._experts[name]

    def proposer(self, name: str) -> Proposer:
        return cast(Proposer, self.expert(name))

    def costly(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self.system.names and self.expert(name).costly]

    def release(self) -> None:
        """Free the costly experts, whose keys and values can take gigabytes. Their scores stay."""
        self._experts = {name: expert for name, expert in self._experts.items() if not expert.costly}

    def scores(self, lists: Lists, names: Iterable[str], guess: bool = False) -> Scores:
        """With `guess`, a costly expert is not asked: a text that is not stored goes by its likeness to the best."""
        names = list(names)
        guessed = self.costly(names) if guess else []
        return {name: _guesses(lists, self.stored) if name in guessed else self._scores(lists, name) for name in names}

    def _scores(self, lists: Lists, name: str) -> np.ndarray:
        known = self.known[name]
        new = [(row, text) for row, own in enumerate(lists) for text in dict.fromkeys(own) if text not in known[row]]
        if new:
            rows, texts = zip(*new, strict=True)
            candidates = Candidates.of_texts(rows, texts, self.system.tokenizer)
            for (row, text), score in zip(new, self.expert(name).score(candidates).tolist(), strict=True):
                known[row][text] = score
        return np.array([known[row][text] for row, own in enumerate(lists) for text in own])

    def ranked(self, lists: Lists, weights: Weights, guess: bool = False) -> list[dict[str, float]]:
        return rank(lists, self.scores(lists, weights, guess), weights)

    def shortlisted(self, lists: Lists, weights: Weights, count: int) -> Lists:
        """Leave the costly experts at most `count` new candidates of each list, the most promising."""
        for name in self.costly(weights):
            scores = {**self.scores(lists, weights.keys() - {name}), name: _guesses(lists, self.known[name])}
            pairs = zip(rank(lists, scores, weights), self.known[name], strict=True)
            dropped = [set([text for text in ranked if text not in known][count:]) for ranked, known in pairs]
            lists = [[text for text in own if text not in out] for own, out in zip(lists, dropped, strict=True)]
        return lists


def _guesses(lists: Lists, scored: Sequence[Mapping[str, float]]) -> np.ndarray:
    guesses = []
    for own, known in zip(lists, scored, strict=True):
        best = max(known, key=known.__getitem__, default="")
        guesses += [known[text] if text in known else known.get(best, 0) + likeness(text, best) for text in own]
    return np.array(guesses)
