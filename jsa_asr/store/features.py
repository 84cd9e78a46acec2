"""The feature cache of one data set. Its shards are the partition that the latent store follows."""

from collections.abc import Callable, Container, Iterator, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
from safetensors import safe_open

from jsa_asr.store.manifest import Manifest
from jsa_asr.store.shards import Ragged, ShardRef, decode_ids, verified, write_shard

MANIFEST = "manifest.json"
FEATURES = "features"  # int8 [frames, width]: what the channel explains
OUTPUT = "output"  # float16: what the backbone's own recogniser reads, if it has one
WAVEFORM = "waveform"  # never stored: it is read from the audio, by the few who need it
OPEN_SHARDS = 16

type Audio = Callable[[str], np.ndarray]  # an utterance's waveform, by its id


def write_features(folder: Path, utterances: Mapping[str, Mapping[str, np.ndarray]], source: str) -> ShardRef:
    """`utterances` holds each id's streams."""
    arrays: dict[str, np.ndarray] = {}
    for name in next(iter(utterances.values())):
        arrays |= Ragged.join([streams[name] for streams in utterances.values()]).arrays(name)
    return write_shard(folder, list(utterances), arrays, len(arrays[FEATURES]), source)


class FeatureShard:
    """A shard's ids and lengths. Frames stay on disk until they are asked for."""

    def __init__(self, path: Path, key: str, audio: Audio | None) -> None:
        self.path, self.key, self._audio = path, key, audio
        with safe_open(path, "np") as file:
            names = file.keys()
            self.ids = decode_ids(file.get_tensor("ids"))
            self._offsets = {name: file.get_tensor(f"{name}.offsets") for name in (FEATURES, OUTPUT) if name in names}
        self.frames: list[int] = np.diff(self._offsets[FEATURES]).tolist()

    def read(self, row: int, stream: str = FEATURES) -> np.ndarray:
        if stream == WAVEFORM and self._audio:
            return self._audio(self.ids[row])
        offsets = self._offsets[stream]
        # Mapped anew each time, so that pages once read do not stay in this process's memory.
        with safe_open(self.path, "np") as file:
            return file.get_slice(stream)[int(offsets[row]) : int(offsets[row + 1])]


class FeatureCache:
    def __init__(self, folder: Path, keys: Container[str] | None = None, audio: Audio | None = None) -> None:
        """With `keys`, only those shards."""
        self.folder, self.audio = folder, audio
        self.shards = [shard for shard in Manifest.read(folder / MANIFEST).shards if keys is None or shard.key in keys]
        self.utterances = sum(shard.utterances for shard in self.shards)
        self.frames = sum(shard.size for shard in self.shards)
        self._verified: dict[ShardRef, Path] = {}
        self.open = lru_cache(OPEN_SHARDS)(self._open)

    def _open(self, shard: ShardRef) -> FeatureShard:
        if shard not in self._verified:
            self._verified[shard] = verified(self.folder, shard)
        return FeatureShard(self._verified[shard], shard.key, self.audio)

    def __iter__(self) -> Iterator[FeatureShard]:
        return map(self.open, self.shards)
