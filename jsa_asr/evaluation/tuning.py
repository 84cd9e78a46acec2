"""Everything that is chosen on dev: search weights, rescoring weights, and which epoch was best."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np
import torch
from torch import Tensor

from jsa_asr import ranks
from jsa_asr.data.batching import Entry, by_length, entries
from jsa_asr.evaluation.config import DecodeConfig, DecodingWeights
from jsa_asr.evaluation.decoding import RESCORING_TERMS, Candidates
from jsa_asr.evaluation.log_linear import ScoredList, fit_weights, total_cost
from jsa_asr.evaluation.scoring import error_rate, utterance_errors
from jsa_asr.models.batch import Batch
from jsa_asr.models.bundle import Models
from jsa_asr.models.device import Device
from jsa_asr.search.config import SearchWeights
from jsa_asr.settings import FRAMES_PER_SECOND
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


def _moved(weights: SearchWeights, direction: int, size: float) -> SearchWeights:
    """One of six moves. The bonuses make up for the n-gram's cost per token, so they grow with its weight."""
    axis, size = direction // 2, -size if direction % 2 else size
    if axis == 0:
        return SearchWeights(**{name: value * 1.25**size for name, value in weights})
    name, unit = ("token", 0.5) if axis == 1 else ("word", 1.0)
    return weights.model_copy(update={name: getattr(weights, name) + size * unit * max(weights.lm, 0.1)})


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
            return self._outcome(models, weights, found)

        best, direction, size, failures = search(start), first_move, 1.0, 0
        for _ in range(searches - 1):
            tried = search(_moved(best.weights, direction % 6, size))
            if tried.cost < best.cost:
                best, failures = tried, 0
            else:
                direction, failures = direction + 1, failures + 1
                if failures == 6:
                    size, failures = size / 2, 0
        return best

    def _outcome(self, models: Models, weights: SearchWeights, found: list[Candidates]) -> Outcome:
        mine = [
            [
                (self.references[id], models.proposal.text(state))
                for id, state in zip(c.batch.ids, c.best({}, {}), strict=True)
            ]
            for c in found
        ]
        said, heard = zip(*chain.from_iterable(ranks.gather_shares(mine)), strict=True)
        cost = float(costs(said, heard).sum())
        return Outcome(weights, found, cost, error_rate(said, heard, "word"), error_rate(said, heard, "char"))

    @torch.no_grad()
    def scored_lists(
        self, models: Models, outcome: Outcome, terms_of: Callable[[Candidates], Mapping[str, Tensor]]
    ) -> list[ScoredList]:
        mine = []
        for candidates in outcome.candidates:
            with self.device.autocast():
                terms = {name: term.cpu().numpy() for name, term in terms_of(candidates).items()}
            said = [self.references[candidates.batch.ids[row]] for row in candidates.rows]
            errors = costs(said, [models.proposal.text(state) for state in candidates.states])
            owns = np.split(np.arange(len(errors)), np.cumsum(candidates.counts)[:-1])
            mine.append([ScoredList({name: term[own] for name, term in terms.items()}, errors[own]) for own in owns])
        return list(chain.from_iterable(ranks.gather_shares(mine)))

    def tune_decoding(self, models: Models, start: SearchWeights, config: DecodeConfig) -> DecodingWeights:
        """Each mode keeps the simpler mode's order unless its own weights lower the errors."""
        outcome = self.tune_search(models, start, config.searches, config.beam, config.nbest)
        lists = self.scored_lists(models, outcome, lambda found: found.terms(models, RESCORING_TERMS["joint"]))
        rescoring, simpler = {}, {"search": 1.0}
        for mode, names in RESCORING_TERMS.items():
            fitted = fit_weights(lists, {name: None for name in names if name in lists[0].terms})
            rescoring[mode] = simpler = min(simpler, fitted, key=lambda weights: total_cost(lists, weights))
        return DecodingWeights(search=outcome.weights, rescoring=rescoring)
