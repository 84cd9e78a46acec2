"""Everything that is chosen on dev: search weights, rescoring weights, and which epoch was best."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise

import numpy as np
import torch
from torch import Tensor

from jsa_asr import ranks
from jsa_asr.constants import FRAMES_PER_SECOND
from jsa_asr.data.batching import Entry, by_length, entries
from jsa_asr.evaluation.candidates import Candidates
from jsa_asr.evaluation.config import DecodeConfig, DecodingWeights
from jsa_asr.evaluation.decoding import RESCORING_TERMS, candidates_of
from jsa_asr.evaluation.log_linear import ScoredList, fit_weights
from jsa_asr.evaluation.scoring import error_rate, utterance_errors
from jsa_asr.jsa import State
from jsa_asr.models.batch import Batch
from jsa_asr.models.bundle import Models
from jsa_asr.models.device import Device
from jsa_asr.search.config import SearchWeights
from jsa_asr.store.features import FeatureCache


def costs(references: Sequence[str], hypotheses: Sequence[str]) -> np.ndarray:
    """Word errors plus a third of character errors: steadier than WER on a small set, and right without spaces too."""
    return utterance_errors(references, hypotheses, "word") + utterance_errors(references, hypotheses, "char") / 3


@dataclass(frozen=True)
class Outcome:
    """One search of dev."""

    weights: SearchWeights
    candidates: list[Candidates]  # this rank's
    cost: float
    wer: float
    cer: float


def scaled(weights: SearchWeights, factor: float) -> SearchWeights:
    """The bonuses make up for the n-gram's cost per token, so they grow with its weight."""
    return weights.model_copy(
        update={name: getattr(weights, name) * factor for name in ("lm", "token", "word", "channel")}
    )


def _moved(weights: SearchWeights, axis: str, size: float) -> SearchWeights:
    if axis == "lm":
        return scaled(weights, 1.25**size)
    if axis == "channel":
        return weights.model_copy(update={axis: weights.channel * 1.3**size})
    if axis == "unigram":
        return weights.model_copy(update={axis: min(max(weights.unigram + 0.4 * size, 0), 2)})
    unit = (0.5 if axis == "token" else 1.0) * max(weights.lm, 0.1)
    return weights.model_copy(update={axis: getattr(weights, axis) + size * unit})


class DevSet:
    """A bounded sample of dev, split among the ranks. Every rank calls each method and gets the same answer."""

    def __init__(
        self, cache: FeatureCache, references: Mapping[str, str], config: DecodeConfig, device: Device
    ) -> None:
        self.references, self.device = references, device
        everything = entries(cache)
        random.Random(0).shuffle(everything)
        limit = config.dev_minutes * 60 * FRAMES_PER_SECOND
        starts = accumulate((entry.frames for entry in everything), initial=0)
        sample: list[Entry] = [entry for entry, start in zip(everything, starts, strict=False) if start < limit]
        planned = by_length(sample, config.batch_seconds * FRAMES_PER_SECOND)
        self.batches = [Batch.load(batch).to(device.place) for batch in ranks.share(planned)]

    @torch.no_grad()
    def tune_search(
        self, models: Models, start: SearchWeights, searches: int, beam: int, nbest: int, first_move: int = 0
    ) -> Outcome:
        """Climb from `start` for at most `searches` searches, with steps that halve when no move helps."""
        with self.device.autocast():
            encoded = [models.proposal.encode(batch) for batch in self.batches]

        def search(weights: SearchWeights) -> Outcome:
            with self.device.autocast():
                pairs = zip(self.batches, encoded, strict=True)
                found = [Candidates.search(models, batch, output, weights, beam, nbest) for batch, output in pairs]
            return self._outcome(models, found, [candidates.best({}, {}) for candidates in found], weights)

        best, left = search(start), searches - 1
        if any(ranks.gather(any(models.proposal.frame_posteriors(output) for output in encoded))):
            axes = ["lm", "unigram", "token", "word"]
        else:
            axes = ["lm", "channel" if start.channel else "word", "token"]
            # These searches are dear, and how much help a decoder needs varies tenfold: first halve or double.
            for factor in (0.5, 2):
                while left:
                    tried, left = search(scaled(best.weights, factor)), left - 1
                    if tried.cost >= best.cost:
                        break
                    best = tried
                if best.weights != start:
                    break
        moves = [(axis, sign) for axis in axes for sign in (1, -1)]
        move, size, failures = first_move, 1.0, 0
        for _ in range(left):
            axis, sign = moves[move % len(moves)]
            tried = search(_moved(best.weights, axis, sign * size))
            if tried.cost < best.cost:
                best, failures = tried, 0
            else:
                move, failures = move + 1, failures + 1
                if failures == len(moves):
                    size, failures = size / 2, 0
        return best

    def _outcome(
        self, models: Models, found: list[Candidates], chosen: Sequence[Sequence[State]], weights: SearchWeights
    ) -> Outcome:
        mine = [
            [(self.references[id], models.proposal.text(state)) for id, state in zip(batch.ids, states, strict=True)]
            for batch, states in zip(self.batches, chosen, strict=True)
        ]
        said, heard = zip(*chain.from_iterable(ranks.gather_shares(mine)), strict=True)
        cost = float(costs(said, heard).sum())
        return Outcome(weights, found, cost, error_rate(said, heard, "word"), error_rate(said, heard, "char"))

    def scored_lists(
        self, models: Models, found: Sequence[Candidates], terms: Sequence[Mapping[str, Tensor]]
    ) -> list[ScoredList]:
        """All ranks' n-best lists, with each candidate's terms and errors."""
        mine = []
        for candidates, own_terms in zip(found, terms, strict=True):
            arrays = {name: term.numpy() for name, term in own_terms.items()}
            said = [self.references[candidates.batch.ids[row]] for row in candidates.rows]
            errors = costs(said, [models.proposal.text(state) for state in candidates.states])
            owns = [slice(*bounds) for bounds in pairwise(accumulate(candidates.counts, initial=0))]
            mine.append([ScoredList({name: array[own] for name, array in arrays.items()}, errors[own]) for own in owns])
        return list(chain.from_iterable(ranks.gather_shares(mine)))

    @torch.no_grad()
    def tune_decoding(self, models: Models, start: DecodingWeights, config: DecodeConfig) -> DecodingWeights:
        """A mode gets a search of its own, or rescoring weights, only if that lowers the errors of the simpler mode."""
        best = self.tune_search(models, start.search, config.searches, config.beam, config.nbest)
        weights = DecodingWeights(search=best.weights)
        for mode, names in RESCORING_TERMS.items():
            if mode == "joint" and start.guided:
                guided = self.tune_search(models, start.guided, config.searches, config.beam, config.nbest)
                if guided.cost < best.cost:
                    best, weights = guided, weights.model_copy(update={"guided": guided.weights})
            with self.device.autocast():
                found = [
                    candidates_of(mode, models, whole.batch, whole.encoded, weights, config)
                    if mode == "joint" and models.proposal.frame_posteriors(whole.encoded)
                    else whole
                    for whole in best.candidates
                ]
                terms = [candidates.terms(models, names) for candidates in found]
            lists = self.scored_lists(models, found, terms)
            fitted = fit_weights(lists, {name: None for name in names if name in lists[0].terms}, {"search": 0.25})
            chosen = [candidates.best(own, fitted) for candidates, own in zip(found, terms, strict=True)]
            if (rescored := self._outcome(models, best.candidates, chosen, best.weights)).cost < best.cost:
                best, weights = rescored, weights.model_copy(update={"rescoring": weights.rescoring | {mode: fitted}})
        return weights
