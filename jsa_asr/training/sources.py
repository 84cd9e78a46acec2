"""Where the loop gets each utterance's h: from a transcript, or from its chain."""

import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import torch

from jsa_asr import ranks
from jsa_asr.console import say
from jsa_asr.data.batching import Entry, entries
from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.decoding.config import Tuning
from jsa_asr.decoding.panel import Panel
from jsa_asr.device import Device
from jsa_asr.errors import UserError
from jsa_asr.experts.batch import Batch
from jsa_asr.experts.proposal import Proposal
from jsa_asr.experts.system import System
from jsa_asr.jsa import Chain, Delayed, HardEm, HeadState, HeadTail, Kernel, Mis, Span, State, Top, visit
from jsa_asr.store.features import FeatureCache
from jsa_asr.store.nbest import NbestStore
from jsa_asr.training.chains import ChainWindow
from jsa_asr.training.config import MethodConfig
from jsa_asr.training.posterior import SpeechPosterior
from jsa_asr.training.progress import EpochSums

type Source = Transcribed | Untranscribed
type Latents = tuple[Sequence[State | None], EpochSums]  # of this rank's batch

_LOOP = re.compile(r"(.{2,30}?)\1{4}")  # the same characters five times running


@dataclass(frozen=True)
class Transcribed:
    cache: FeatureCache
    texts: Mapping[str, str]
    tokenizer: Tokenizer
    without: frozenset[str] = frozenset()  # utterances that cannot be trained on

    @classmethod
    def checked(
        cls, cache: FeatureCache, texts: Mapping[str, str], tokenizer: Tokenizer, fits: Callable[[State, int], bool]
    ) -> Self:
        """Find, before the first step, the transcripts that their audio cannot carry."""
        without = []
        for entry in (entry for shard in cache for entry in entries([shard])):
            if entry.id not in texts:
                without.append(entry.id)
            elif not fits(tokenizer.encode(texts[entry.id]), entry.frames):
                without.append(entry.id)
                say(f"Left out {entry.id}: its transcript has more tokens than its audio or the model can carry.")
        if len(without) == cache.utterances:
            raise UserError(f"{cache.folder}: no utterance has a transcript that fits its audio; check that they match")
        return cls(cache, texts, tokenizer, frozenset(without))

    def transcripts(self, batch: Batch) -> list[State]:
        return [self.tokenizer.encode(self.texts[id]) for id in batch.ids]

    def latents(self, everyone: Sequence[Entry], batch: Batch | None, tuning: Tuning, key: str) -> Latents:
        return self.transcripts(batch) if batch else [], EpochSums()

    def failure(self, sums: EpochSums) -> str | None:
        return None


def kernels(config: MethodConfig, posterior: SpeechPosterior) -> list[Kernel]:
    named: dict[str, Kernel] = {
        "head_tail": HeadTail(config.tail, config.steps),
        "mis": Mis(config.steps),
        "head_state": HeadState(),
        "hard_em": HardEm(),
        "top": Top(),
        "greedy": Top(),
    }
    spans = [Span(config.span_steps, posterior.tokenizer.separator)] if config.span_steps else []
    chosen = [named[config.kernel], *spans]
    if config.kernel != "greedy" and posterior.judges.costly(posterior.target):
        return [Delayed(kernel, posterior.log_correction) for kernel in chosen]
    return chosen


@dataclass(frozen=True)
class Untranscribed:
    cache: FeatureCache
    window: ChainWindow
    store: NbestStore  # the lists that stage 2's experts made, if the backbone is among them
    system: System
    anchor: Proposal | None  # takes the proposal's place in the target
    config: MethodConfig
    device: Device
    without: frozenset[str] = frozenset()

    def latents(self, everyone: Sequence[Entry], batch: Batch | None, tuning: Tuning, key: str) -> Latents:
        """Read the chains of this rank's `batch`, rescore and move them, and write all ranks' back."""
        mine, chains, sums = ranks.share(everyone), [], EpochSums()
        if batch is not None:
            chains = self.window.read(mine) if self.config.keep_chains else [Chain()] * len(batch)
            rngs = [random.Random(f"{key} {id}") for id in batch.ids]
            judges = Panel(self.system, batch, self.store.read(mine), self.anchor)
            learning = Panel(self.system, batch) if self.anchor else judges
            with torch.no_grad(), self.device.autocast():
                posterior = SpeechPosterior(learning, judges, tuning, self.config)
                moved = visit(posterior, chains, kernels(self.config, posterior), rngs)
            chains = moved.chains
            texts = [self.system.tokenizer.decode(chain.state) for chain in chains if chain.state is not None]
            sums = EpochSums(moved.tally, texts.count(""), looping=sum(bool(_LOOP.search(text)) for text in texts))
        self.window.write(everyone, ranks.gather_shares(chains))
        return [chain.state for chain in chains], sums

    def failure(self, sums: EpochSums) -> str | None:
        """Why training should stop after an epoch with these sums, if it should."""
        tally = sums.tally
        if sums.empty + sums.looping + tally.skipped <= self.config.max_degenerate * tally.visits:
            return None
        return (
            f"of {tally.visits} latents, {sums.empty} were empty, {sums.looping} looped "
            f"and {tally.skipped} were impossible"
        )
