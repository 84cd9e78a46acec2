"""The one training loop. Supervised training, pseudo-labelling and JSA differ only in where h comes from."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import NamedTuple

from jsa_asr import ranks
from jsa_asr.console import progress_bar, say
from jsa_asr.constants import FRAMES_PER_SECOND
from jsa_asr.data.batching import Entry, Position, Step, Walk, prefetched
from jsa_asr.evaluation.tuning import DevSet
from jsa_asr.jsa import State
from jsa_asr.models.batch import Batch
from jsa_asr.models.proposals.base import Proposal
from jsa_asr.training import journal
from jsa_asr.training.checkpoint import Checkpointer
from jsa_asr.training.config import LoopConfig, TargetConfig, Weights
from jsa_asr.training.interrupts import deferred_signals
from jsa_asr.training.objective import examples
from jsa_asr.training.progress import EpochSums
from jsa_asr.training.sources import Transcribed, Untranscribed
from jsa_asr.training.validation import fit_target


class Loaded(NamedTuple):
    step: Step  # of all ranks
    batch: Batch | None  # this rank's share, if it has one

    @property
    def frames(self) -> int:
        return sum(entry.frames for entry in self.step.entries)


@dataclass(kw_only=True)
class Loop:
    name: str
    checkpointer: Checkpointer
    source: Transcribed | Untranscribed  # an epoch is a pass over it
    labelled: Transcribed | None = None  # some of it joins every batch
    labelled_seconds: float = 0.0
    finishing_steps: int = 0  # one more epoch, of `labelled` alone: it undoes the bias of the latents' errors
    dev: DevSet | None
    target: TargetConfig | None = None  # what to fit at each validation
    anchor: Proposal | None = None
    config: LoopConfig
    validate_start: bool  # whether the starting model is a candidate for the best
    seed: int

    def __post_init__(self) -> None:
        self.state, self.models = self.checkpointer.progress, self.checkpointer.models
        self.learner, self.device = self.checkpointer.learner, self.checkpointer.learner.device
        steps_an_epoch = self.source.cache.frames / (self.config.batch_seconds * FRAMES_PER_SECOND)
        self.epochs = max(self.config.epochs, math.ceil(self.config.min_steps / max(steps_an_epoch, 1)))
        self.finishing_epoch = self.state.first_epoch + self.epochs
        self.last_epoch = self.finishing_epoch + bool(self.labelled and self.labelled_seconds and self.finishing_steps)

    def step(self, main: Loaded, labelled: Loaded) -> None:
        """One update of Joint Stochastic Approximation, or of supervised training if the source is transcribed."""
        state, key = self.state, f"{self.seed} {self.state.position.epoch}"
        batch, known = (loaded.batch and loaded.batch.to(self.device.place) for loaded in (main, labelled))

        # Read each chain, rescore and move it, and write it back.
        samples, sums = self._latents(main.step.entries, batch, key)
        work = examples(batch, samples, key, self.config.accumulate) if batch else []
        # Transcribed utterances join with h known.
        if known and self.labelled:
            transcripts = self.labelled.latents(known.ids, self.models.proposal)
            work += examples(known, transcripts, f"{self.seed} labelled {state.labelled_position.epoch}", 1)
        # Ascend log q(h|x) and log p(x|h).
        frames = main.frames + labelled.frames
        state.frames_seen += main.frames
        losses = self.learner.backward(work, frames, f"{self.seed} {state.step}")
        self.learner.update(state.step - state.first_step, self._share_done())

        sums += EpochSums(proposal_loss=losses.get("proposal", 0), channel_loss=losses.get("channel", 0))
        state.sums += sum(ranks.gather(sums), EpochSums(frames=frames))
        state.step += 1

    def _latents(self, entries: list[Entry], batch: Batch | None, key: str) -> tuple[list[list[State]], EpochSums]:
        ids = batch.ids if batch else []
        if isinstance(self.source, Transcribed):
            return self.source.latents(ids, self.models.proposal), EpochSums()
        rngs = [random.Random(f"{key} {id}") for id in ids]
        with self.learner.average.applied():
            return self.source.latents(entries, batch, self.models, self.state.weights, rngs, self.device)

    def _share_done(self) -> float:
        """Of the step sizes' schedule. The finishing epoch takes its second half again."""
        if self.state.position.epoch < self.finishing_epoch:
            return self.state.frames_seen / (self.epochs * self.source.cache.frames)
        return 0.5 + 0.5 * self.state.position.batch / self.finishing_steps

    def run(self) -> None:
        state = self.state
        if not state.log:
            self._close_epoch(self.validate_start)
        main = self._main_batches(state.position)
        labelled = self._load(self.labelled, self.labelled_seconds, state.labelled_position)
        batches = prefetched(zip(main, labelled, strict=False))
        total = self.epochs * self.source.cache.frames
        with deferred_signals() as signals, progress_bar(self.name, total, state.frames_seen) as bar:
            while state.position.epoch < self.last_epoch and not state.stopped:
                before, (main_batch, labelled_batch) = state.position, next(batches)
                self.step(main_batch, labelled_batch)
                state.position, state.labelled_position = main_batch.step.after, labelled_batch.step.after
                bar.update(state.frames_seen - bar.n)
                if state.position.batch == 0:
                    self.checkpointer.close_window()
                validate = state.position.epoch > before.epoch and self._validates()
                if state.position.epoch > before.epoch:
                    self._close_epoch(validate)
                wishes = ranks.gather((max(signals, default=0), self.checkpointer.overdue))
                if validate or state.stopped or any(map(any, wishes)):
                    self.checkpointer.save()
                if signal := max(wishes)[0]:
                    say(f"{self.name}: stopped at a checkpoint; the same command goes on from it.")
                    raise SystemExit(128 + signal)

    def _main_batches(self, position: Position) -> Iterator[Loaded]:
        batches = self._load(self.source, self.config.batch_seconds, position)
        while position.epoch < self.finishing_epoch:
            yield (loaded := next(batches))
            position = loaded.step.after
        for batch in range(position.batch + 1, self.finishing_steps):
            yield Loaded(Step([], position._replace(batch=batch)), None)
        yield Loaded(Step([], Position(position.epoch + 1)), None)

    def _load(self, source: Transcribed | Untranscribed | None, seconds: float, start: Position) -> Iterator[Loaded]:
        if source is None or not seconds:
            yield from repeat(Loaded(Step([], start), None))
            return
        walk = Walk(source.cache, round(seconds * FRAMES_PER_SECOND), self.config.window, self.seed, source.without)
        for step in walk.steps(start):
            mine = ranks.share(step.entries)
            yield Loaded(step, Batch.load(mine) if mine else None)

    def _validates(self) -> bool:
        """Whether the epoch just ended is one of `validations` spread evenly, the last among them."""
        done = self.state.position.epoch - self.state.first_epoch
        return done > self.epochs or done * self.config.validations % self.epochs < self.config.validations

    def _close_epoch(self, validate: bool) -> None:
        state, sums = self.state, self.state.sums
        row = {"epoch": state.position.epoch, "step": state.step, **sums.summary()}
        if validate and self.dev:
            with self.learner.average.applied():
                row |= self._validate(self.dev)
        state.log.append(row | {"seconds": self.checkpointer.seconds})
        state.sums = EpochSums()
        if validate and len(row) > 2:
            journal.announce(self.name, state.log[-1], self.last_epoch)
        degenerate = sums.empty + sums.looping + sums.tally.skipped
        if (
            isinstance(self.source, Untranscribed)
            and degenerate > self.source.config.max_degenerate * sums.tally.visits
        ):
            state.stopped = (
                f"of {sums.tally.visits} latents in epoch {state.position.epoch}, {sums.empty} were empty, "
                f"{sums.looping} looped and {sums.tally.skipped} were impossible"
            )
            say(f"{self.name} stops: {state.stopped}. Check that the audio is speech that the proposal can recognise.")

    def _validate(self, dev: DevSet) -> dict[str, float]:
        state, config = self.state, self.config
        searches = config.searches if state.best or self.validate_start else 3 * config.searches - 2
        tune = partial(
            dev.tune_search, self.models, beam=config.beam, nbest=config.nbest, first_move=3 * len(state.log)
        )
        guided = self.target and state.weights.guided and tune(state.weights.guided, searches)
        outcome = tune(state.weights.search, 1 if guided and not self.validate_start else searches)
        state.weights = state.weights.model_copy(update={"search": outcome.weights})
        if self.target:  # it is fitted on lists like the chains' heads
            head = guided if guided and guided.cost < outcome.cost else outcome
            state.weights = Weights(
                search=outcome.weights,
                target=fit_target(dev, head, self.models, self.anchor, self.target, config),
                guided=head.weights if head is guided else None,
            )
        # Dev's errors say nothing of the channel, so a run that learns only the channel keeps its last epoch.
        if "proposal" in self.learner.objective.parts:
            self.checkpointer.keep_if_best(outcome.cost)
        named = {f"search_{name}": weight for name, weight in outcome.weights}
        return (
            {"dev_wer": outcome.wer, "dev_cer": outcome.cer}
            | named
            | {f"target_{name}": w for name, w in state.weights.target.items()}
        )
