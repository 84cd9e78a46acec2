"""The three decoding modes: `greedy`, `lm` (beam search with the n-gram) and `joint` (rescored with the channel too)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from jsa_asr.evaluation.config import DecodeConfig, DecodingWeights, Mode
from jsa_asr.jsa import State
from jsa_asr.models.batch import Batch
from jsa_asr.models.bundle import Models, weighted_sum
from jsa_asr.search.config import SearchWeights
from jsa_asr.search.hypothesis import Hypothesis

# The terms by which each mode orders the search's n-best list. `second` is the head that did not search.
RESCORING_TERMS: dict[Mode, tuple[str, ...]] = {
    "lm": ("search", "second", "length"),
    "joint": ("search", "second", "length", "ngram", "prior", "channel"),
}


@dataclass(frozen=True)
class Candidates:
    """A batch's n-best lists, end to end."""

    batch: Batch
    encoded: Any  # the proposal's
    weights: SearchWeights  # of the search
    rows: list[int]
    hypotheses: list[Hypothesis]
    counts: list[int]  # of each utterance

    @classmethod
    def search(
        cls, models: Models, batch: Batch, encoded: Any, weights: SearchWeights, beam: int, nbest: int
    ) -> "Candidates":
        found = models.proposal.search(encoded, models.ngram, weights, beam, nbest)
        lists = [hypotheses or [Hypothesis((), 0.0, 0.0)] for hypotheses in found]
        rows = [row for row, hypotheses in enumerate(lists) for _ in hypotheses]
        return cls(batch, encoded, weights, rows, [h for hypotheses in lists for h in hypotheses], [*map(len, lists)])

    @property
    def states(self) -> list[State]:
        return [hypothesis.tokens for hypothesis in self.hypotheses]

    def terms(self, models: Models, wanted: Iterable[str]) -> dict[str, Tensor]:
        """Scores of every candidate, on the CPU: those `wanted` that the models have, and the cheap ones."""
        states, wanted = self.states, set(wanted)
        texts = [models.proposal.spell(state) or () for state in states]
        acoustic, ngram = torch.tensor([(h.acoustic, h.lm) for h in self.hypotheses]).T
        length, words = torch.tensor([(len(text), text.count(models.tokenizer.separator)) for text in texts]).float().T
        search = acoustic + self.weights.lm * ngram + self.weights.token * length + self.weights.word * words
        terms = {"search": search, "ngram": ngram, "length": length}
        if "second" in wanted and (second := models.proposal.rescore(self.encoded, self.rows, states)) is not None:
            terms["second"] = second
        if wanted & {"prior", "channel"}:
            terms |= models.generative_terms(self.batch, self.rows, states)
        return {name: term.cpu() for name, term in terms.items()}

    def best(self, terms: Mapping[str, Tensor], weights: Mapping[str, float]) -> list[State]:
        scores = weighted_sum(terms, weights) if weights else torch.zeros(len(self.rows))
        states, chosen, start = self.states, [], 0
        for own in scores.split(self.counts):
            chosen.append(states[start + int(own.argmax())])
            start += len(own)
        return chosen


@torch.no_grad()
def decode(
    models: Models, batch: Batch, modes: Sequence[Mode], weights: DecodingWeights, config: DecodeConfig
) -> dict[Mode, list[State]]:
    """Each mode's transcripts, from one pass of the encoder and one search."""
    encoded = models.proposal.encode(batch)
    decoded: dict[Mode, list[State]] = {"greedy": models.proposal.greedy(encoded)} if "greedy" in modes else {}
    if rescoring := {mode: weights.rescoring.get(mode, {}) for mode in modes if mode != "greedy"}:
        candidates = Candidates.search(models, batch, encoded, weights.search, config.beam, config.nbest)
        terms = candidates.terms(models, (name for named in rescoring.values() for name in named))
        decoded |= {mode: candidates.best(terms, named) for mode, named in rescoring.items()}
    return decoded
