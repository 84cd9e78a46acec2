"""Candidate transcripts of a batch, and the terms by which they are chosen among."""

import heapq
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice
from typing import Any

import torch
from torch import Tensor

from jsa_asr.jsa import State
from jsa_asr.models.batch import Batch, spans_of
from jsa_asr.models.bundle import Models, weighted_sum
from jsa_asr.models.proposals.base import Proposal
from jsa_asr.search.config import SearchWeights
from jsa_asr.search.hypothesis import Hypothesis

_CONTEXT = 12  # tokens on each side of a piece that the language models read


@dataclass(frozen=True)
class Candidates:
    """An n-best list for each utterance, end to end."""

    batch: Batch
    encoded: Any  # the proposal's
    weights: SearchWeights  # of the search
    owners: list[int]  # each list's utterance
    lists: list[list[Hypothesis]]

    @staticmethod
    def search(
        models: Models,
        batch: Batch,
        encoded: Any,
        weights: SearchWeights,
        beam: int,
        nbest: int,
        piece_frames: int = 0,
        proposal: Proposal | None = None,
    ) -> "Candidates":
        """With `piece_frames`, piece by piece where the proposal allows it. `proposal` made `encoded`."""
        proposal = proposal or models.proposal
        ctc, separator = proposal.frame_posteriors(encoded), proposal.separator
        if piece_frames and ctc is not None and separator is not None:
            pieces = ctc.search_pieces(models.ngram, weights, beam, nbest, separator, piece_frames)
            owners = [row for row, own in enumerate(pieces) for _ in own]
            starts, ends, lists = zip(*(piece for own in pieces for piece in own), strict=True)
            spans = list(zip(owners, starts, ends, strict=True))
            return Pieces(batch, encoded, weights, owners, list(lists), spans, separator)
        guide = models.guide(batch) if weights.channel and ctc is None else None
        found = proposal.search(encoded, models.ngram, weights, beam, nbest, guide)
        return Candidates(
            batch, encoded, weights, [*range(len(found))], [own or [Hypothesis((), 0, 0)] for own in found]
        )

    @cached_property
    def counts(self) -> list[int]:
        return [len(own) for own in self.lists]

    @cached_property
    def hypotheses(self) -> list[Hypothesis]:
        return [hypothesis for own in self.lists for hypothesis in own]

    @cached_property
    def rows(self) -> list[int]:
        return [row for row, own in zip(self.owners, self.lists, strict=True) for _ in own]

    @cached_property
    def states(self) -> list[State]:
        """The whole utterance's latent that each candidate stands for."""
        return [hypothesis.tokens for hypothesis in self.hypotheses]

    def terms(self, models: Models, wanted: Iterable[str], anchor: Proposal | None = None) -> dict[str, Tensor]:
        """Scores of every candidate, on the CPU: those `wanted` that the models have, and the cheap ones.

        Only their differences within a list mean anything.
        """
        terms = {name: term.cpu() for name, term in self._model_terms(models, set(wanted), anchor).items()}
        acoustic = torch.tensor([float(hypothesis.acoustic) for hypothesis in self.hypotheses])
        bonuses = self.weights.token * terms["length"] + self.weights.word * terms.pop("words")
        return terms | {"acoustic": acoustic, "search": acoustic + self.weights.lm * terms["ngram"] + bonuses}

    def _model_terms(self, models: Models, wanted: set[str], anchor: Proposal | None) -> dict[str, Tensor]:
        terms = _sizes([models.proposal.spell(state) or () for state in self.states], models.tokenizer.separator)
        terms["ngram"] = torch.tensor([float(hypothesis.lm) for hypothesis in self.hypotheses])
        if "second" in wanted and (second := models.proposal.rescore(self.encoded, self.rows, self.states)) is not None:
            terms["second"] = second
        if wanted & {"prior", "channel"}:
            terms |= models.generative_terms(self.batch, self.rows, self.states)
        if anchor:
            terms["anchor"] = anchor.score(anchor.encode(self.batch), self.rows, self.states)
        return terms

    def _joined(self, left: State, right: State) -> State:
        return left + right

    def top(self, terms: Mapping[str, Tensor], weights: Mapping[str, float], count: int) -> list[list[State]]:
        """Each utterance's `count` best latents under `weights`, or in the search's order if there are none."""
        scores = iter((weighted_sum(terms, weights) if weights else -torch.arange(len(self.rows))).tolist())
        best: list[list[tuple[float, State]]] = [[(0.0, ())] for _ in range(len(self.batch))]
        for row, own in zip(self.owners, self.lists, strict=True):
            ranked = heapq.nlargest(count, zip(islice(scores, len(own)), own, strict=True), key=lambda item: item[0])
            pairs = ((so_far + score, state, h.tokens) for so_far, state in best[row] for score, h in ranked)
            kept = heapq.nlargest(count, pairs, key=lambda item: item[0])
            best[row] = [(score, self._joined(left, right)) for score, left, right in kept]
        return [[state for _, state in own] for own in best]

    def best(self, terms: Mapping[str, Tensor], weights: Mapping[str, float]) -> list[State]:
        return [first for (first,) in self.top(terms, weights, 1)]

    def samples(self, terms: Mapping[str, Tensor], weights: Mapping[str, float], count: int) -> list[list[State]]:
        """`count` latents of each utterance, stratified draws from softmax(score). None depends on the batch."""
        scores = weighted_sum(terms, weights).nan_to_num(neginf=-1e30).split(self.counts)
        drawn: list[list[State]] = [[()] * count for _ in range(len(self.batch))]
        rngs = [random.Random(0) for _ in drawn]
        for row, own, score in zip(self.owners, self.lists, scores, strict=True):
            chosen = torch.searchsorted(score.softmax(0).cumsum(0), (torch.arange(count) + 0.5) / count).tolist()
            rngs[row].shuffle(chosen)
            drawn[row] = [self._joined(left, own[i].tokens) for left, i in zip(drawn[row], chosen, strict=True)]
        return drawn


def _sizes(texts: Sequence[State], separator: int | None) -> dict[str, Tensor]:
    length, words = torch.tensor([(float(len(text)), text.count(separator)) for text in texts]).T
    return {"length": length, "words": words}


@dataclass(frozen=True)
class Pieces(Candidates):
    """An n-best list for each piece of each utterance. A piece is scored on its own frames, between its neighbours'
    first hypotheses, so the best of the very many ways to join them are found at the cost of one list.
    """

    spans: list[tuple[int, int, int]]  # each piece's utterance, first frame and end
    separator: int

    def _joined(self, left: State, right: State) -> State:
        return (*left, self.separator, *right) if left and right else left + right

    @cached_property
    def _surroundings(self) -> list[tuple[State, State]]:
        """For each piece, the search's best latent before it and after it."""
        firsts: list[list[State]] = [[] for _ in range(len(self.batch))]
        for row, own in zip(self.owners, self.lists, strict=True):
            firsts[row].append(own[0].tokens)
        around: list[tuple[State, State]] = []
        nothing: State = ()
        for own_firsts in firsts:
            before = accumulate(own_firsts[:-1], self._joined, initial=nothing)
            after = accumulate(own_firsts[:0:-1], lambda right, left: self._joined(left, right), initial=nothing)
            around += list(zip(before, reversed(list(after)), strict=True))
        return around

    def _in_context(self, tokens: int) -> list[State]:
        near = [(before[-tokens:], after[:tokens]) for before, after in self._surroundings]
        return [
            self._joined(self._joined(before, hypothesis.tokens), after)
            for (before, after), own in zip(near, self.lists, strict=True)
            for hypothesis in own
        ]

    @cached_property
    def states(self) -> list[State]:
        return self._in_context(self.batch.features.shape[1])

    def _model_terms(self, models: Models, wanted: set[str], anchor: Proposal | None) -> dict[str, Tensor]:
        texts = self._in_context(_CONTEXT)
        terms = _sizes(texts, self.separator) | {"ngram": torch.from_numpy(models.ngram.log_probs(texts))}
        pieces = [piece for piece, own in enumerate(self.lists) for _ in own]
        if "prior" in wanted:
            terms["prior"] = models.prior(texts)
        if "channel" in wanted:
            # A piece is heard with the separators at its cuts.
            ends = self.batch.frames.tolist()
            cut = [(start > 0, end < ends[row]) for row, start, end in self.spans]
            wider = [(row, start - a, end + b) for (row, start, end), (a, b) in zip(self.spans, cut, strict=True)]
            heard = Batch([""] * len(wider), *spans_of(self.batch.features, wider), [])
            space = (self.separator,)
            said = [space * a + h.tokens + space * b for (a, b), own in zip(cut, self.lists, strict=True) for h in own]
            terms["channel"] = models.channel(heard, pieces, said)
        if anchor and (ctc := anchor.frame_posteriors(anchor.encode(self.batch))):
            terms["anchor"] = ctc.cut(self.spans).score(pieces, [hypothesis.tokens for hypothesis in self.hypotheses])
        return terms
