"""Hugging Face datasets, from the hub, Parquet files or `save_to_disk`. `datasets` never decodes the audio."""

import glob
import io
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import xxhash
lazy import datasets
lazy import pyarrow

from jsa_asr.console import progress, say
from jsa_asr.data.importers.folder import is_audio
from jsa_asr.data.importers.records import choose_columns, match_columns, to_utterances
from jsa_asr.data.problems import Problems
from jsa_asr.data.utterance import UniqueIds, Utterance, as_id
from jsa_asr.errors import UserError

HUB_NAME = re.compile(r"(?P<name>\w[\w.-]*/\w[\w.-]*)(?::(?P<subset>[\w.-]+))?(?:@(?P<split>.+))?")
SPLITS = {"dev": ("validation", "dev", "valid"), "test": ("test",)}  # any other role takes "train"


def read_hub(
    source: str,
    work_dir: Path,
    role: str | None,
    problems: Problems,
    read_files: Callable[[Path, list[Path]], list[Utterance]],
) -> list[Utterance]:
    """`owner/name[:subset][@split]`. A dataset of loose audio files is downloaded and handed to `read_files`."""
    parts = HUB_NAME.fullmatch(source)
    assert parts
    try:
        builder = datasets.load_dataset_builder(parts["name"], parts["subset"])
        files = {str(split): urls for split, urls in builder.config.data_files.items()}
        split = parts["split"] or _choose_split(source, list(files), role, "add @split to the name")
        if split not in files:
            raise UserError(f"{source}: no split {split!r}; choose from {', '.join(files)}")
        if builder.name == "audiofolder":  # building that one would need torchcodec
            # Only this split's files: the hub's cache keeps those of other splits in the same folders.
            paths = sorted(map(Path, datasets.DownloadManager().download(list(files[split]))))
            return read_files(Path(os.path.commonpath([path.parent for path in paths])), paths)
        dataset = datasets.load_dataset(parts["name"], parts["subset"], split=split)
    except UserError:
        raise
    except Exception as error:  # of the network, the hub or the dataset's own files
        raise UserError(
            f"{source}: no such file or folder, and not a dataset that the hub would give "
            f"({_first_line(error.__cause__ or error)}); check the path, or write owner/name[:subset][@split]"
        ) from None
    return _read(Path(source), dataset, work_dir, role, problems)


def read_parquet(
    source: Path, paths: list[Path], work_dir: Path, role: str | None, problems: Problems
) -> list[Utterance]:
    by_split: dict[str, list[str]] = {}
    for path in paths:
        named = re.search(r"\b(train|validation|valid|dev|test)\b", str(path.relative_to(source)).replace("_", " "))
        by_split.setdefault(named[0] if named else "other", []).append(str(path))
    # As in `datasets`, files beside a named training split, such as Common Voice's `invalidated`, are no part of it.
    if "other" in by_split and "train" not in by_split:
        by_split["train"] = by_split.pop("other")
    chosen = by_split[_choose_split(str(source), list(by_split), role, "give one split's file or folder")]
    try:
        dataset = datasets.load_dataset(
            "parquet", data_files=list(map(glob.escape, chosen)), split="train", streaming=True
        )
        return _read(source, dataset, work_dir, role, problems)
    except (pyarrow.ArrowException, ValueError) as error:
        raise UserError(f"{source}: not readable as Parquet ({_first_line(error)}); copy it again") from None


def read_saved(source: Path, work_dir: Path, role: str | None, problems: Problems) -> list[Utterance]:
    dataset = datasets.load_from_disk(str(source))
    if isinstance(dataset, Mapping):
        dataset = dataset[_choose_split(str(source), list(dataset), role, "give one split's folder")]
    return _read(source, dataset, work_dir, role, problems)


def _choose_split(source: str, splits: list[str], role: str | None, remedy: str) -> str:
    if len(splits) == 1:
        return splits[0]
    for split in SPLITS.get(role or "", ("train",)):
        if split in splits:
            say(f"{source}: taking the split {split!r} of {', '.join(splits)}; for another, {remedy}")
            return split
    raise UserError(f"{source}: it has the splits {', '.join(splits)}; {remedy}")


def _read(source: Path, dataset: Any, work_dir: Path, role: str | None, problems: Problems) -> list[Utterance]:
    typed = [name for name, kind in dataset.features.items() if isinstance(kind, datasets.Audio)]
    column = typed[0] if typed else match_columns(dataset.features).get("audio")
    rows, stems = [], []
    # In Arrow's format the audio column stays {"bytes", "path"}.
    batches = dataset.with_format("arrow").iter(batch_size=16)
    for number, row in enumerate(progress((row for batch in batches for row in batch.to_pylist()), "Rows"), 1):
        audio = row.get(column)
        stems.append(Path(audio["path"]).stem if isinstance(audio, dict) and audio.get("path") else f"{number:08d}")
        if isinstance(audio, dict | bytes):
            row[column] = _save(audio if isinstance(audio, dict) else {"bytes": audio}, work_dir)
            typed = [column]
        rows.append((number, row))
    if not rows:
        return []
    columns = choose_columns(source, rows, needs_text=role != "unlabelled", audio=column)
    if typed:
        # Each row holds its own audio, so any times refer to a recording that is not here.
        columns = {role: name for role, name in columns.items() if role in ("audio", "id", "text", "speaker")}
        given = [row.get(columns.get("id")) for _, row in rows]
        usable = None not in given and len(set(map(str, given))) == len(rows)  # in FLEURS `id` numbers the sentences
        columns["id"], ids = "id", UniqueIds()
        for (_, row), name in zip(rows, given if usable else stems, strict=True):
            row["id"] = ids.claim(as_id(str(name)))
    return to_utterances(source / "data" if source.is_dir() else source, rows, columns, problems)


def _save(audio: dict[str, Any], work_dir: Path) -> str | None:
    content, name = audio.get("bytes"), Path(audio.get("path") or "")
    if "array" in audio:  # decoded before the dataset was saved
        wav = io.BytesIO()
        soundfile.write(wav, np.array(audio["array"]), audio["sampling_rate"], "FLOAT", format="WAV")
        content, name = wav.getvalue(), Path()
    if content is None:
        return audio.get("path")
    # Named by content: nothing in the dataset becomes part of a path.
    digest = xxhash.xxh3_128_hexdigest(content)
    path = work_dir.absolute() / "audio" / digest[:2] / (digest + (name.suffix.lower() if is_audio(name) else ".wav"))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return str(path)


def _first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]
