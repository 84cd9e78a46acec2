"""Stored n-best lists, with the backbone's score of each candidate: one file for each shard of a feature cache."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from jsa_asr.formats import read_record
from jsa_asr.store.features import OPEN_SHARDS, FeatureShard


def part_of(folder: Path, shard: FeatureShard) -> Path:
    """Where a result for each of a shard's utterances is kept. It bears the shard's checksum, so it cannot go stale."""
    return folder / f"{shard.path.stem}.json"


class NbestStore:
    def __init__(self, folder: Path | None) -> None:
        """Without a folder, it holds nothing."""
        self.folder, self._read = folder, lru_cache(OPEN_SHARDS)(read_record)

    def read(self, entries: Iterable[tuple[FeatureShard, int]]) -> list[dict[str, float]]:
        """Each utterance's candidates, best first; or no lists at all."""
        if self.folder is None:
            return []
        return [self._read(part_of(self.folder, shard))["utterances"][shard.ids[row]] for shard, row in entries]
