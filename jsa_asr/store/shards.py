"""Immutable shard files: utterance ids and arrays in safetensors, named by their content."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
import xxhash

from jsa_asr import files
from jsa_asr.errors import UserError


class DamagedShard(UserError):
    """A shard is missing, or is not the file that its manifest describes."""


@dataclass(frozen=True, slots=True)
class ShardRef:
    """What a manifest knows of one shard."""

    key: str  # a digest of the ids: one shard of the partition has this key in every store and generation
    checksum: str
    utterances: int
    size: int  # frames or tokens, summed over the utterances
    source: str = ""  # a digest of what the shard was computed from

    @property
    def name(self) -> str:
        return f"{self.key}-{self.checksum}.safetensors"


@dataclass(frozen=True)
class Ragged:
    """Arrays of unequal length, end to end."""

    values: np.ndarray
    offsets: np.ndarray  # [rows + 1]

    @classmethod
    def join(cls, rows: Sequence[np.ndarray]) -> Self:
        return cls(np.concatenate(rows), np.cumsum([0, *map(len, rows)], dtype=np.int64))

    def split(self) -> list[np.ndarray]:
        bounds = self.offsets.tolist()
        return [self.values[start:end] for start, end in pairwise(bounds)]

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        return {name: self.values, f"{name}.offsets": self.offsets}


def key_of(ids: Sequence[str]) -> str:
    return xxhash.xxh3_64_hexdigest(_id_bytes(ids))


def _id_bytes(ids: Sequence[str]) -> bytes:
    return "\n".join(ids).encode()


def decode_ids(stored: np.ndarray) -> list[str]:
    return stored.tobytes().decode().split("\n")


def write_shard(
    folder: Path, ids: Sequence[str], arrays: Mapping[str, np.ndarray], size: int, source: str = ""
) -> ShardRef:
    # safetensors copies an array's memory as it lies, whatever its strides.
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    content = safetensors.numpy.save({"ids": np.frombuffer(_id_bytes(ids), np.uint8), **contiguous})
    shard = ShardRef(key_of(ids), xxhash.xxh3_64_hexdigest(content), len(ids), size, source)
    files.write_bytes(folder / shard.name, content)
    return shard


def verified(folder: Path, shard: ShardRef) -> Path:
    """The shard's path, once its content has been checked against the manifest."""
    path = folder / shard.name
    remedy = "restore it from a backup, or delete its stage's folder to have it made again"
    if not path.is_file():
        raise DamagedShard(f"{path}: this shard is missing; {remedy}")
    if files.checksum(path) != shard.checksum:
        raise DamagedShard(f"{path}: this shard is damaged or comes from another store (wrong checksum); {remedy}")
    return path
