"""Telling a corpus's layout from its files."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from jsa_asr.console import say
from jsa_asr.data import kaldi
from jsa_asr.data.importers import folder, huggingface, jsonl, tables
from jsa_asr.data.problems import Problems
from jsa_asr.data.utterance import UniqueIds, Utterance, counted
from jsa_asr.errors import UserError

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".manifest")
TABLE_SUFFIXES = (".csv", ".tsv", ".psv")
COMMON_VOICE = {"labelled": ("train", "validated"), "dev": ("dev",), "test": ("test",)}
LAYOUTS = "a Kaldi directory, a folder of audio, a .csv, .tsv, .jsonl or .parquet file, or a hub dataset"


def read_corpus(
    source: str | Path,
    work_dir: Path,
    *,
    encoding: str = "utf-8",
    role: str | None = None,
    problems: Problems | None = None,
) -> list[Utterance]:
    """The utterances of a file, a folder or a hub dataset, sorted by id, with their text as written.

    No audio is opened, so a duration is the manifest's or None. Audio that Parquet embeds is written under `work_dir`.
    `role` (labelled, unlabelled, dev or test) picks the split of a source that has several. Faulty entries are
    refused, or, if `problems` is given, added to it and left out.
    """
    found = Problems() if problems is None else problems
    utterances = _Importer(work_dir, encoding, role, found).read(str(source))
    if problems is None:
        found.refuse_if_any()
    if not utterances and not found:
        raise UserError(f"{source}: no utterances found; give {LAYOUTS}")
    return sorted(utterances, key=lambda utterance: utterance.id)


@dataclass(frozen=True)
class _Importer:
    work_dir: Path
    encoding: str
    role: str | None
    problems: Problems

    def read(self, source: str) -> list[Utterance]:
        path = Path(os.path.abspath(Path(source).expanduser()))  # noqa: PTH100 (a link keeps its own name)
        if source and path.is_dir():
            return self._folder(path)
        if path.is_file():
            return self._file(path)
        # With a folder `data` here, `data/trian` is a slip and not a dataset.
        is_hub_name = huggingface.HUB_NAME.fullmatch(source) and not Path(source.split("/")[0]).exists()
        if is_hub_name and not (folder.is_audio(path) or _is_manifest(path) or path.suffix == ".parquet"):
            return huggingface.read_hub(source, self.work_dir, self.role, self.problems, self._files)
        raise UserError(f"{source}: no such file or folder; check the path")

    def _file(self, path: Path) -> list[Utterance]:
        needs_text = self.role != "unlabelled"
        if path.name in kaldi.FILES:
            return kaldi.scan_dir(path.parent, self.encoding, self.problems)
        if folder.is_audio(path):
            beside = [text for text in (path.with_suffix(".txt"), path.with_suffix(".lab")) if text.is_file()]
            return folder.read_folder(path.parent, [path, *beside], self.encoding, self.problems)
        if _suffix(path) == ".parquet":
            return huggingface.read_parquet(path, [path], self.work_dir, self.role, self.problems)
        if _suffix(path) in JSON_SUFFIXES:
            return jsonl.read_jsonl(path, self.encoding, needs_text, self.problems)
        if _suffix(path) in (*TABLE_SUFFIXES, ".txt"):
            return tables.read_table(path, self.encoding, needs_text, self.problems)
        raise UserError(f"{path}: not a layout that can be read; give {LAYOUTS}")

    def _folder(self, root: Path) -> list[Utterance]:
        if (root / "wav.scp").exists():
            return kaldi.scan_dir(root, self.encoding, self.problems)
        if (root / "dataset_dict.json").exists() or ((root / "state.json").exists() and any(root.glob("*.arrow"))):
            return huggingface.read_saved(root, self.work_dir, self.role, self.problems)
        if (root / "clips").is_dir():
            for name in COMMON_VOICE.get(self.role or "", ("validated", "train")):
                if (table := root / f"{name}.tsv").exists():
                    say(f"{root}: taking Common Voice's {table.name}; for another, give its path")
                    return self._file(table)
        return self._files(root, folder.walk(root))

    def _files(self, root: Path, paths: list[Path]) -> list[Utterance]:
        if metadata := [path for path in paths if path.stem.lower() == "metadata" and _is_manifest(path, ".txt")]:
            return self._with_metadata(_only(root, metadata), paths)
        if any(path.name.endswith(".trans.txt") for path in paths):
            return folder.read_librispeech(paths, self.encoding, self.problems)
        if parquet := [path for path in paths if path.suffix == ".parquet"]:
            return huggingface.read_parquet(root, parquet, self.work_dir, self.role, self.problems)
        inner = [path.parent for path in paths if path.name == "wav.scp"]
        if manifests := inner or _manifests(root, paths):
            manifest = _only(root, manifests)
            say(f"{root}: taking the utterances of {manifest.relative_to(root)}")
            return self.read(str(manifest))
        return folder.read_folder(root, paths, self.encoding, self.problems)

    def _with_metadata(self, metadata: Path, paths: list[Path]) -> list[Utterance]:
        """Audio that the metadata leaves out is untranscribed."""
        utterances = self._file(metadata)
        listed = {os.path.realpath(audio) for audio in {utterance.audio for utterance in utterances}}
        rest = [str(path) for path in paths if folder.is_audio(path) and os.path.realpath(path) not in listed]
        if not rest or self.problems:
            return utterances
        say(f"{metadata}: it leaves out {counted(len(rest), 'audio file')}, taken as untranscribed: {rest[0]}, …")
        ids = UniqueIds()
        for utterance in utterances:
            ids.claim(utterance.id)
        return utterances + [Utterance(ids.claim(name), path) for path, name in folder.name_recordings(rest).items()]


def _only(root: Path, sets: list[Path]) -> Path:
    if len(sets) > 1:
        names = ", ".join(str(path.relative_to(root)) for path in sets[:8])
        raise UserError(f"{root}: holds several sets ({names}); give the path of one")
    return sets[0]


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _is_manifest(path: Path, *also: str) -> bool:
    return _suffix(path) in (*JSON_SUFFIXES, *TABLE_SUFFIXES, *also)


def _manifests(root: Path, paths: list[Path]) -> list[Path]:
    """The files at the top of a folder that list its audio, by their name or their first lines."""
    recordings = {path.stem for path in paths if folder.is_audio(path)}
    found = []
    for path in paths:
        if path.parent == root and _is_manifest(path) and path.stem not in recordings:
            with path.open("rb") as file:
                start = file.read(2**16).decode("ascii", "ignore").replace("\0", "")
            if re.search(
                "manifest|transcri|cuts|supervisions|recordings", path.name.lower()
            ) or tables.AUDIO_NAME.search(start):
                found.append(path)
            else:
                say(f"{path}: ignored, since it names no audio file; if it lists the utterances, give its path")
    # lhotse's cuts hold its supervisions, which lead to its recordings.
    for kind in ("cuts", "supervisions"):
        if preferred := [path for path in found if kind in path.name]:
            return preferred
    return found
