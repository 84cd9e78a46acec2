"""Batch plans: which utterances go together, and in what order. A plan does not depend on the number of ranks."""

import random
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from jsa_asr.store.features import FeatureCache, FeatureShard

_LENGTH_JITTER = 0.15  # so that an utterance has other neighbours in each epoch


class Entry(NamedTuple):
    """One utterance of a feature cache."""

    shard: FeatureShard
    row: int

    @property
    def id(self) -> str:
        return self.shard.ids[self.row]

    @property
    def frames(self) -> int:
        return self.shard.frames[self.row]


def entries(shards: Iterable[FeatureShard]) -> list[Entry]:
    return [Entry(shard, row) for shard in shards for row in range(len(shard.ids))]


def pack[T](items: Iterable[T], length: Callable[[T], int], budget: int) -> list[list[T]]:
    """Cut `items`, in order, into batches whose padded size is within `budget`. A longer item goes alone."""
    batches: list[list[T]] = []
    longest = 0
    for item in items:
        longest = max(longest, length(item))
        if not batches or longest * (len(batches[-1]) + 1) > budget:
            batches.append([])
            longest = length(item)
        batches[-1].append(item)
    return batches


def by_length(items: Iterable[Entry], budget: int) -> list[list[Entry]]:
    return pack(sorted(items, key=lambda entry: entry.frames), lambda entry: entry.frames, budget)


class Position(NamedTuple):
    """A place in a walk, which can be sought without replaying what came before."""

    epoch: int = 0
    window: int = 0
    batch: int = 0


class Step(NamedTuple):
    entries: list[Entry]
    after: Position  # where the walk goes on


@dataclass(frozen=True)
class Walk:
    """Endless epochs over a cache. Each takes the shards in shuffled order, a window of a few at a time."""

    cache: FeatureCache
    budget: int  # frames a batch, padding included
    window: int  # shards
    seed: int
    without: Container[str] = ()

    def steps(self, start: Position) -> Iterator[Step]:
        for epoch in count(start.epoch):
            shards = random.Random(f"{self.seed} {epoch}").sample(self.cache.shards, len(self.cache.shards))
            windows = [shards[at : at + self.window] for at in range(0, len(shards), self.window)]
            for window in range(start.window, len(windows)):
                rng = random.Random(f"{self.seed} {epoch} {window}")
                batches = self._plan(list(map(self.cache.open, windows[window])), rng)
                following = Position(epoch, window + 1) if window + 1 < len(windows) else Position(epoch + 1)
                for batch in range(start.batch, len(batches)):
                    yield Step(
                        batches[batch], Position(epoch, window, batch + 1) if batch + 1 < len(batches) else following
                    )
                start = Position()

    def _plan(self, shards: Sequence[FeatureShard], rng: random.Random) -> list[list[Entry]]:
        """At least one batch, so that every window, and so every epoch, has a last step."""
        kept = [entry for entry in entries(shards) if entry.id not in self.without]
        kept.sort(key=lambda entry: entry.frames * rng.uniform(1, 1 + _LENGTH_JITTER))
        batches = pack(kept, lambda entry: entry.frames, self.budget) or [[]]
        rng.shuffle(batches)
        return batches


def prefetched[T](items: Iterator[T]) -> Iterator[T]:
    """Make each item in a thread while the one before is in use."""
    with ThreadPoolExecutor(1) as loader:
        upcoming = loader.submit(next, items, None)
        while (item := upcoming.result()) is not None:
            upcoming = loader.submit(next, items, None)
            yield item
