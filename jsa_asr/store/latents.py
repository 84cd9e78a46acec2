"""The latent store: one chain per utterance, in shards that each epoch reads and writes anew."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
import xxhash

from jsa_asr.errors import UserError
from jsa_asr.store.manifest import Manifest, remove_unlisted
from jsa_asr.store.shards import Ragged, ShardRef, decode_ids, verified, write_shard


@dataclass(frozen=True)
class LatentShard:
    ids: list[str]
    tokens: list[np.ndarray]  # int32
    columns: dict[str, np.ndarray]  # one number per chain; `started` tells an empty transcript from no transcript


class LatentStore:
    """Writes become part of the store only when a checkpoint names the manifest that `commit` returns."""

    def __init__(self, folder: Path, manifest: str | None, tokenizer: str | None = None) -> None:
        """Open the generation `manifest`, or an empty store. `tokenizer` is the fingerprint that it must have."""
        stored = Manifest.read(folder / manifest) if manifest else Manifest(tokenizer or "", ())
        if tokenizer not in (None, stored.fingerprint):
            raise UserError(f"{folder}: these latents were written with another tokenizer; train again with --force")
        self.folder = folder
        self.tokenizer = stored.fingerprint
        self.shards = {shard.key: shard for shard in stored.shards}

    def read(self, key: str) -> LatentShard:
        arrays = safetensors.numpy.load_file(verified(self.folder, self.shards[key]))
        tokens = Ragged(arrays.pop("tokens").astype(np.int32), arrays.pop("tokens.offsets"))
        return LatentShard(decode_ids(arrays.pop("ids")), tokens.split(), arrays)

    def __iter__(self) -> Iterator[LatentShard]:
        return map(self.read, self.shards)

    def write(self, shard: LatentShard) -> ShardRef:
        """Write a shard's next generation. Every rank then `adopt`s the result."""
        tokens = Ragged.join(shard.tokens)
        narrow = Ragged(tokens.values.astype(np.min_scalar_type(tokens.values.max(initial=0))), tokens.offsets)
        return write_shard(self.folder, shard.ids, narrow.arrays("tokens") | shard.columns, len(tokens.values))

    def adopt(self, shards: Iterable[ShardRef]) -> None:
        self.shards.update((shard.key, shard) for shard in shards)

    def commit(self) -> str:
        """Write the manifest of the present generation and return its name."""
        shards = tuple(self.shards[key] for key in sorted(self.shards))
        name = f"manifest-{xxhash.xxh3_64_hexdigest(''.join(shard.checksum for shard in shards).encode())}.json"
        Manifest(self.tokenizer, shards).write(self.folder / name)
        return name

    def remove_old_generations(self, manifest: str) -> None:
        """Call once the only kept checkpoint names `manifest`, the present generation."""
        remove_unlisted(self.folder, [manifest, *(shard.name for shard in self.shards.values())])
