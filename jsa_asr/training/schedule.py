"""Which batches a run takes, how far along its step sizes it is, and when it looks at dev."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

from jsa_asr import ranks
from jsa_asr.constants import FRAMES_PER_SECOND
from jsa_asr.data.batching import Position, Step, Walk, prefetched
from jsa_asr.experts.batch import Batch
from jsa_asr.training.config import LoopConfig
from jsa_asr.training.progress import Progress
from jsa_asr.training.sources import Source, Transcribed


class Loaded(NamedTuple):
    step: Step  # of all ranks
    batch: Batch | None  # this rank's share, if it has one

    @property
    def frames(self) -> int:
        return sum(entry.frames for entry in self.step.entries)


@dataclass
class Schedule:
    state: Progress
    config: LoopConfig
    seed: int
    source: Source  # an epoch is a pass over it
    labelled: Transcribed | None = None  # some of it joins every batch
    labelled_seconds: float = 0.0
    finishing_steps: int = 0  # one more epoch, of `labelled` alone: it undoes the bias of the latents' errors

    def __post_init__(self) -> None:
        steps_an_epoch = self.source.cache.frames / (self.config.batch_seconds * FRAMES_PER_SECOND)
        self.epochs = max(self.config.epochs, math.ceil(self.config.min_steps / max(steps_an_epoch, 1)))
        self.frames = self.epochs * self.source.cache.frames
        self.finishing_epoch = self.state.first_epoch + self.epochs
        self.last_epoch = self.finishing_epoch + bool(self.labelled and self.labelled_seconds and self.finishing_steps)

    def share_done(self) -> float:
        """Of the step sizes' schedule. The finishing epoch takes its second half again."""
        if self.state.position.epoch < self.finishing_epoch:
            return self.state.frames_seen / self.frames
        return 0.5 + 0.5 * self.state.position.batch / self.finishing_steps

    def validates(self) -> bool:
        """Whether the epoch just ended is one of `validations` spread evenly, the last among them."""
        done = self.state.position.epoch - self.state.first_epoch
        return done > self.epochs or done * self.config.validations % self.epochs < self.config.validations

    def batches(self) -> Iterator[tuple[Loaded, Loaded]]:
        """From the present position on: a batch of the source, and one of transcribed speech."""
        labelled = self._load(self.labelled, self.labelled_seconds, self.state.labelled_position)
        return prefetched(zip(self._main(self.state.position), labelled, strict=False))

    def _main(self, position: Position) -> Iterator[Loaded]:
        batches = self._load(self.source, self.config.batch_seconds, position)
        while position.epoch < self.finishing_epoch:
            yield (loaded := next(batches))
            position = loaded.step.after
        for batch in range(position.batch + 1, self.finishing_steps):
            yield Loaded(Step([], position._replace(batch=batch)), None)
        yield Loaded(Step([], Position(position.epoch + 1)), None)

    def _load(self, source: Source | None, seconds: float, start: Position) -> Iterator[Loaded]:
        if source is None or not seconds:
            yield from repeat(Loaded(Step([], start), None))
            return
        walk = Walk(source.cache, round(seconds * FRAMES_PER_SECOND), self.config.window, self.seed, source.without)
        for step in walk.steps(start):
            mine = ranks.share(step.entries)
            yield Loaded(step, Batch.load(mine) if mine else None)
