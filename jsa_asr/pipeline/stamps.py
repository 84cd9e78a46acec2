"""Stamps: what a step was made from, by which a run knows that it is up to date."""

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import xxhash

from jsa_asr.files import checksum
from jsa_asr.formats import read_record, write_record
from jsa_asr.layout import STAMP, Layout
from jsa_asr.migration import migrated_settings
from jsa_asr.store.features import MANIFEST
from jsa_asr.store.manifest import Manifest

JOINABLE = "features/unlabelled/"  # inputs under this may be added to a training run


def _migrated(stamp: dict[str, Any]) -> dict[str, Any]:
    return stamp | {"settings": migrated_settings(stamp["settings"])}


@dataclass(frozen=True)
class Stamp:
    settings: dict[str, Any]
    inputs: dict[str, str]
    done: bool = False

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        return cls(**read_record(folder / STAMP, _migrated)) if (folder / STAMP).exists() else None

    def write(self, folder: Path) -> None:
        write_record(folder / STAMP, asdict(self))

    def changed_settings(self, settings: dict[str, Any]) -> list[str]:
        """A setting that only one of the two has came with a release, or with a change of kind, which is named."""
        return [
            f"{key} was {self.settings[key]} and is now {value}"
            for key, value in settings.items()
            if self.settings.get(key, value) != value
        ]

    def changed_inputs(self, inputs: dict[str, str]) -> list[str]:
        """Audio that joins the unlabelled set is no change: training goes on with it."""
        names = [*self.inputs, *(name for name in inputs if not name.startswith(JOINABLE))]
        return [f"{name} has changed" for name in dict.fromkeys(names) if self.inputs.get(name) != inputs.get(name)]


def content_digests(root: Path, paths: Iterable[Path]) -> dict[str, str]:
    return {path.relative_to(root).as_posix(): checksum(path) for path in paths if path.exists()}


def shard_digests(layout: Layout, sets: Iterable[str]) -> dict[str, str]:
    return {
        f"features/{name}/{shard.key}": shard.checksum
        for name in sets
        if layout.has(name)
        for shard in Manifest.read(layout.features(name) / MANIFEST).shards
    }


def file_digests(paths: Iterable[Path]) -> dict[str, str]:
    """Of the names, sizes and times of users' files and folders, which can be too large to read each time."""
    digests = {}
    for path in paths:
        digest = xxhash.xxh3_64()
        inside = (f"{folder}/{name}" for folder, _, names in os.walk(path) for name in names)
        for file in filter(os.path.exists, sorted(inside) if path.is_dir() else [str(path)]):
            status = Path(file).stat()
            digest.update(os.fsencode(f"{file} {status.st_size} {status.st_mtime_ns}"))
        digests[str(path)] = digest.hexdigest()
    return digests
