"""The dev set on which choices are made."""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, chain, pairwise

import torch

from jsa_asr import ranks
from jsa_asr.constants import FRAMES_PER_SECOND
from jsa_asr.data.batching import by_length, entries
from jsa_asr.decoding.config import DecodeConfig
from jsa_asr.decoding.fitting import Errors, ScoredList
from jsa_asr.decoding.panel import Panel
from jsa_asr.device import Device
from jsa_asr.experts.batch import Batch
from jsa_asr.experts.system import System
from jsa_asr.store.features import FeatureCache
from jsa_asr.store.nbest import NbestStore


class DevSet:
    """A bounded sample of dev, split among the ranks. Every rank calls each method and gets the same answer."""

    def __init__(
        self,
        cache: FeatureCache,
        references: Mapping[str, str],
        store: NbestStore,
        config: DecodeConfig,
        device: Device,
    ) -> None:
        self.references, self.device = references, device
        everything = entries(cache)
        random.Random(0).shuffle(everything)
        limit = config.dev_minutes * 60 * FRAMES_PER_SECOND
        starts = accumulate((entry.frames for entry in everything), initial=0)
        sample = [entry for entry, start in zip(everything, starts, strict=False) if start < limit]
        planned = ranks.share(by_length(sample, config.batch_seconds * FRAMES_PER_SECOND))
        self._batches = [(Batch.load(own).to(device.place), store.read(own)) for own in planned]

    def panels(self, system: System) -> list[Panel]:
        """This rank's, for the system as it is now."""
        return [Panel(system, batch, stored) for batch, stored in self._batches]

    def _each[T](self, panels: Sequence[Panel], work: Callable[[Panel], list[T]]) -> list[T]:
        mine = []
        for panel in panels:
            with torch.no_grad(), self.device.autocast():
                mine.append(work(panel))
            panel.release()
        return list(chain.from_iterable(ranks.gather_shares(mine)))

    def errors(self, panels: Sequence[Panel], decode: Callable[[Panel], Sequence[str]]) -> Errors:
        def pairs(panel: Panel) -> list[tuple[str, str]]:
            return [(self.references[id], text) for id, text in zip(panel.batch.ids, decode(panel), strict=True)]

        return Errors(*zip(*self._each(panels, pairs), strict=True))

    def scored(
        self, panels: Sequence[Panel], propose: Callable[[Panel], Iterable[Iterable[str]]], names: Iterable[str]
    ) -> list[ScoredList]:
        """Every utterance's n-best list, with each candidate's scores."""

        def score(panel: Panel) -> list[ScoredList]:
            lists = list(map(list, propose(panel)))
            scores, bounds = panel.scores(lists, names), pairwise(accumulate(map(len, lists), initial=0))
            return [
                ScoredList(self.references[id], texts, {name: values[start:end] for name, values in scores.items()})
                for id, texts, (start, end) in zip(panel.batch.ids, lists, bounds, strict=True)
            ]

        return self._each(panels, score)
