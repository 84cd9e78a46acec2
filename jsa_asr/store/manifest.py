"""A manifest lists the shards that make up one generation of a store."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Self

from jsa_asr.formats import read_record, write_record
from jsa_asr.store.shards import ShardRef


@dataclass(frozen=True)
class Manifest:
    fingerprint: str  # of what gives the numbers their meaning: the tokenizer, or the frontend
    shards: tuple[ShardRef, ...]

    def write(self, path: Path) -> None:
        rows = [" ".join(map(str, astuple(shard))) for shard in self.shards]
        write_record(path, {"fingerprint": self.fingerprint, "shards": rows})

    @classmethod
    def read(cls, path: Path) -> Self:
        record = read_record(path)
        rows = (row.split(" ") for row in record["shards"])
        shards = (ShardRef(key, checksum, int(count), int(size), source) for key, checksum, count, size, source in rows)
        return cls(record["fingerprint"], tuple(shards))


def remove_unlisted(folder: Path, listed: Iterable[str]) -> None:
    """Delete a store's files other than `listed`: old generations, and what a killed run left."""
    keep = set(listed)
    for path in folder.iterdir():
        if path.name not in keep and path.suffix in (".safetensors", ".json", ".partial"):
            path.unlink()
