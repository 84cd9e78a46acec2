"""Opening and checking an experiment's stores. No torch here."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.errors import UserError
from jsa_asr.layout import SETS, Layout, TrainingFolder
from jsa_asr.pipeline.recipes import load_config
from jsa_asr.pipeline.stamps import Stamp
from jsa_asr.store.features import MANIFEST
from jsa_asr.store.header import read_header
from jsa_asr.store.manifest import Manifest
from jsa_asr.store.shards import DamagedShard, verified


def _manifest_name(folder: TrainingFolder) -> str | None:
    """The generation of latents that the checkpoint has committed to."""
    return read_header(folder.checkpoint).get("manifest") if folder.checkpoint.exists() else None


def committed(layout: Layout, system: str) -> str:
    folder = layout.system(system)
    if not (name := _manifest_name(folder)):
        raise UserError(f"{folder.path}: has no latents; stage 3 makes them from unlabelled audio")
    return name


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def check(self, path: Path) -> Manifest | None:
        """Check every shard that the manifest at `path` lists."""
        try:
            manifest = Manifest.read(path)
        except UserError as error:
            self.problems.append(str(error))
            return None
        except FileNotFoundError, KeyError, ValueError:
            cause = "damaged" if path.exists() else "missing"
            self.problems.append(f"{path}: this manifest is {cause}; restore it from a backup")
            return None
        sound = 0
        for shard in manifest.shards:
            try:
                verified(path.parent, shard)
                sound += 1
            except DamagedShard as problem:
                self.problems.append(str(problem))
        utterances = sum(shard.utterances for shard in manifest.shards)
        self.notes.append(
            f"{path.parent}: {sound:,} of {len(manifest.shards):,} shards sound, {utterances:,} utterances"
        )
        return manifest

    def check_belonging(self, folder: Path, manifest: Manifest, keys: Collection[str]) -> None:
        """`keys` are the partition's. A killed run leaves unlisted shards, but none of other keys."""
        listed = {shard.name for shard in manifest.shards}
        for path in sorted(folder.glob("*.safetensors")):
            if path.name.partition("-")[0] not in keys:
                remedy = "train again with --force" if path.name in listed else "delete it"
                self.problems.append(f"{path}: this shard is foreign, of utterances that this set lacks; {remedy}")
            elif path.name not in listed:
                self.notes.append(f"{path}: unused, since the manifest does not list it")


def verify(layout: Layout) -> Findings:
    """Check the feature caches, and every system's latents, against their manifests and each other."""
    config, findings = load_config(layout.config), Findings()
    keys = None  # of the unlabelled set's shards
    for name in _finished_features(layout):
        if manifest := findings.check(layout.features(name) / MANIFEST):
            findings.check_belonging(layout.features(name), manifest, own := {s.key for s in manifest.shards})
            keys = own if name == "unlabelled" else keys
    for folder in map(layout.system, ("jsa", *config.compare)):
        try:
            generation = _manifest_name(folder)
        except UserError as error:
            findings.problems.append(str(error))
            continue
        if generation is None:
            if folder.latent_text.exists():
                findings.problems.append(f"{folder.checkpoint}: is missing, and it names the latents; restore it")
        elif manifest := findings.check(folder.latents / generation):
            findings.check_belonging(folder.latents, manifest, keys or {shard.key for shard in manifest.shards})
            # A pretrained proposal of format 1 may have had tokens of its own.
            ours = config.model.proposal.kind == "hybrid"
            if ours and manifest.fingerprint != Tokenizer.load(layout.tokenizer).fingerprint:
                findings.problems.append(
                    f"{folder.latents}: is foreign, of another tokenizer; train again with --force"
                )
    if not findings.problems and not findings.notes:
        raise UserError(f"{layout.root}: has no features or latents yet; stages 1 and 3 make them")
    return findings


def _finished_features(layout: Layout) -> Iterator[str]:
    return (name for name in SETS if (stamp := Stamp.read(layout.features(name))) and stamp.done)
