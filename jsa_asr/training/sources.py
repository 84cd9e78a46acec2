"""Where the loop gets each utterance's h: from a transcript, or from its chain."""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import torch

from jsa_asr import ranks
from jsa_asr.console import say
from jsa_asr.data.batching import Entry, entries
from jsa_asr.errors import UserError
from jsa_asr.jsa import Chain, HardEm, HeadState, HeadTail, Kernel, Mis, Span, State, Top, visit
from jsa_asr.models.batch import Batch
from jsa_asr.models.bundle import Models
from jsa_asr.models.device import Device
from jsa_asr.models.proposals.base import Proposal
from jsa_asr.store.features import FeatureCache
from jsa_asr.training.chains import ChainWindow
from jsa_asr.training.config import MethodConfig, Weights
from jsa_asr.training.posterior import SpeechPosterior
from jsa_asr.training.progress import EpochSums

_LOOP = re.compile(r"(.{2,30}?)\1{4}")  # the same characters five times running


@dataclass(frozen=True)
class Transcribed:
    cache: FeatureCache
    texts: Mapping[str, str]
    without: frozenset[str] = field(default_factory=frozenset)  # utterances that cannot be trained on

    @classmethod
    def checked(cls, cache: FeatureCache, texts: Mapping[str, str], proposal: Proposal) -> Self:
        """Find, before the first step, the transcripts that their audio cannot carry."""
        untranscribed, unfit = [], []
        for shard in cache:
            for entry in entries([shard]):
                if entry.id not in texts:
                    untranscribed.append(entry.id)
                elif not proposal.fits(proposal.tokens(texts[entry.id]), entry.frames):
                    unfit.append(entry.id)
                    say(f"Left out {entry.id}: its transcript has more tokens than its audio or the model can carry.")
        if len(untranscribed) + len(unfit) == cache.utterances:
            raise UserError(f"{cache.folder}: no utterance has a transcript that fits its audio; check that they match")
        return cls(cache, texts, frozenset(untranscribed + unfit))

    def latents(self, ids: Sequence[str], proposal: Proposal) -> list[list[State]]:
        return [[proposal.tokens(self.texts[id])] for id in ids]


def kernels(config: MethodConfig, separator: int | None) -> list[Kernel]:
    named: dict[str, Kernel] = {
        "head_tail": HeadTail(config.tail, config.steps),
        "mis": Mis(config.steps),
        "head_state": HeadState(),
        "hard_em": HardEm(),
        "top": Top(),
        "greedy": Top(),
    }
    return [named[config.kernel], *([Span(config.span_steps, separator)] if config.span_steps else [])]


@dataclass(frozen=True)
class Untranscribed:
    cache: FeatureCache
    window: ChainWindow
    config: MethodConfig
    anchor: Proposal | None
    anchor_weights: Weights  # as stage 2 tuned them
    without: frozenset[str] = field(default_factory=frozenset)

    def latents(
        self,
        everyone: Sequence[Entry],
        batch: Batch | None,
        models: Models,
        weights: Weights,
        rngs: Sequence[random.Random],
        device: Device,
    ) -> tuple[list[list[State]], EpochSums]:
        """Read the chains of this rank's `batch`, rescore and move them, and write all ranks' back."""
        chains, samples, sums = [], [], EpochSums()
        if self.config.head_by == "anchor":
            weights = self.anchor_weights.model_copy(update={"target": weights.target})
        if batch is not None:
            chains = self.window.read(ranks.share(everyone)) if self.config.keep_chains else [Chain()] * len(batch)
            with torch.no_grad(), device.autocast():
                posterior = SpeechPosterior(models, self.anchor, batch, weights, self.config)
                moved = visit(
                    posterior, chains, kernels(self.config, models.proposal.separator), rngs, self.config.samples
                )
            chains, samples = moved.chains, moved.samples
            texts = [models.proposal.text(chain.state) for chain in chains if chain.state is not None]
            sums = EpochSums(
                moved.tally, empty=texts.count(""), looping=sum(bool(_LOOP.search(text)) for text in texts)
            )
        self.window.write(everyone, ranks.gather_shares(chains))
        return samples, sums
