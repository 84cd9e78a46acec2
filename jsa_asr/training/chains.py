"""The chains of the shards being visited, between the latent store and the kernels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields

import numpy as np

from jsa_asr import ranks
from jsa_asr.data.batching import Entry
from jsa_asr.jsa import Chain, State
from jsa_asr.store.latents import LatentShard, LatentStore

_NUMBERS = [field.name for field in fields(Chain) if field.name != "state"]


def to_shard(ids: list[str], chains: Sequence[Chain]) -> LatentShard:
    columns = {name: np.array([getattr(chain, name) for chain in chains]) for name in _NUMBERS}
    started = np.array([chain.state is not None for chain in chains])
    return LatentShard(
        ids, [np.array(chain.state or (), np.int32) for chain in chains], {"started": started, **columns}
    )


def from_shard(shard: LatentShard) -> list[Chain]:
    numbers = zip(*(shard.columns[name].tolist() for name in _NUMBERS), strict=True)
    return [
        Chain(tuple(tokens.tolist()) if started else None, **dict(zip(_NUMBERS, own, strict=True)))
        for tokens, started, own in zip(shard.tokens, shard.columns["started"], numbers, strict=True)
    ]


def shard_texts(text: Callable[[State], str], shard: LatentShard) -> dict[str, str]:
    """Of the chains that have started."""
    chains = zip(shard.ids, from_shard(shard), strict=True)
    return {id: text(chain.state) for id, chain in chains if chain.state is not None}


class ChainWindow:
    """Every rank holds the same few shards' chains. Each shard has one owner, which writes it."""

    def __init__(self, store: LatentStore) -> None:
        self.store = store
        self._open: dict[str, tuple[list[str], list[Chain]]] = {}

    def _chains(self, entry: Entry) -> list[Chain]:
        key, ids = entry.shard.key, entry.shard.ids
        if key not in self._open:
            self._open[key] = (
                ids,
                from_shard(self.store.read(key)) if key in self.store.shards else [Chain()] * len(ids),
            )
        return self._open[key][1]

    def read(self, entries: Iterable[Entry]) -> list[Chain]:
        return [self._chains(entry)[entry.row] for entry in entries]

    def write(self, entries: Iterable[Entry], chains: Iterable[Chain]) -> None:
        for entry, chain in zip(entries, chains, strict=True):
            self._chains(entry)[entry.row] = chain

    def close(self) -> None:
        """Write the open shards' next generation, visited in full or not."""
        owned = [self.store.write(to_shard(*self._open[key])) for key in ranks.share(sorted(self._open))]
        self.store.adopt(ranks.gather_shares(owned))
        self._open.clear()
