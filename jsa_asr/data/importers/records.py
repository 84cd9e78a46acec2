"""Rows with named columns, from CSV, JSON lines or Parquet, as utterances."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from jsa_asr.console import say
from jsa_asr.data.fields import locate, seconds
from jsa_asr.data.importers.folder import is_audio, name_recordings, walk
from jsa_asr.data.problems import Problems
from jsa_asr.data.utterance import Utterance, as_id
from jsa_asr.errors import UserError

# The names of each column, the preferred first, as `column_key` spells them.
COLUMNS = {
    "audio": "audiofilepath filename audio audiopath audiofile wavfilename wavpath wav path filepath file clip",
    "id": "id uttid utteranceid segmentid utt key",
    "text": "text sentence transcription transcript normalizedtext normalisedtext rawtranscription rawtext",
    "speaker": "speaker speakerid clientid spk spkid speakername",
    "start": "offset start starttime",
    "end": "end endtime stop",
    "duration": "duration",
    "channel": "channel channelselector",
}
NEVER_TEXT = "accent accents age date gender lang language locale samplerate samplingrate sex source split"

Row = tuple[int, Mapping[str, Any]]  # with its line number


def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def match_columns(names: Iterable[str]) -> dict[str, str]:
    """Such as {"audio": "File Name", "text": "sentence"}."""
    keys = {column_key(name): name for name in names}
    matches = {role: [keys[key] for key in known.split() if key in keys] for role, known in COLUMNS.items()}
    return {role: found[0] for role, found in matches.items() if found}


def choose_columns(manifest: Path, rows: Collection[Row], needs_text: bool, audio: str | None = None) -> dict[str, str]:
    """As `match_columns`. Where no column has a name for text, the only other one that holds words is taken."""
    names = list(dict.fromkeys(name for _, row in rows for name in row))
    columns = match_columns(names) | ({"audio": audio} if audio else {})
    found = f"among the columns {', '.join(map(repr, names))[:500]}"
    if "audio" not in columns and "id" not in columns:
        raise UserError(f"{manifest}: no audio {found}; name one `file_name`")
    if "text" not in columns and needs_text:
        known = {column_key(audio or ""), *NEVER_TEXT.split(), *" ".join(COLUMNS.values()).split()}
        wordy = [
            name for name in names if column_key(name) not in known and any(_has_words(r.get(name)) for _, r in rows)
        ]
        if len(wordy) > 1:
            raise UserError(f"{manifest}: cannot tell the transcripts {found}; name that column `text`")
        if wordy:
            say(f"{manifest}: taking the column {wordy[0]!r} for the transcripts")
            columns["text"] = wordy[0]
    return columns


def _has_words(value: object) -> bool:
    return isinstance(value, str) and any(map(str.isalpha, value))


class AudioFinder:
    """Finds the audio that a row names by a path, or by a bare name that one file under the manifest's folder has."""

    def __init__(self, manifest: Path) -> None:
        self._manifest = manifest
        self.find = cache(self._find)

    def exists(self, name: str) -> bool:
        return os.path.isfile(self.find(name))  # noqa: PTH113

    def _find(self, name: str) -> str:
        path = locate(name, self._manifest, self._manifest.parent / "clips")
        if ("/" in name and is_audio(Path(name))) or os.path.isfile(path):  # noqa: PTH113 (never raises)
            return path
        matches = self._by_name.get(unicodedata.normalize("NFC", name), [])
        return str(matches[0]) if len(matches) == 1 else path

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        root, index = self._manifest.parent, defaultdict(list)
        for path in filter(is_audio, walk(root)):
            for name in {path.name, path.stem, path.relative_to(root).with_suffix("").as_posix()}:
                index[unicodedata.normalize("NFC", name)].append(path)
        return index


def to_utterances(
    manifest: Path, rows: Iterable[Row], columns: Mapping[str, str], problems: Problems
) -> list[Utterance]:
    """A row with a start or an end is a segment. Without ids, the file's name and the segment's start make one."""
    finder, parsed = AudioFinder(manifest), []
    for number, row in rows:
        cells = {role: row.get(name) for role, name in columns.items()}
        try:
            parsed.append((number, _parse(cells, finder)))
        except ValueError as error:
            problems.add(manifest, f"line {number} ({error})", "malformed entry", "mend or remove it")

    names = name_recordings(utterance.audio for _, utterance in parsed)
    uses = Counter(utterance.audio for _, utterance in parsed)
    utterances: dict[str, Utterance] = {}
    for number, utterance in parsed:
        key, end = utterance.id, utterance.end
        if uses[utterance.audio] > 1 and end is None and utterance.duration:
            end = utterance.duration  # the first of a file's segments may leave out its offset of 0
        if not key:
            key = names[utterance.audio] + ("" if utterance.channel is None else f"-{utterance.channel}")
            if utterance.start or (uses[utterance.audio] > 1 and end is not None):
                key += f"-{round(1000 * utterance.start):09d}"
        if key in utterances:
            problems.add(manifest, f"line {number} {key!r}", "duplicate id", "keep one line for each utterance")
        else:
            speaker = "" if utterance.speaker == utterance.id else utterance.speaker
            utterances[key] = replace(utterance, id=key, end=end, speaker=speaker)
    if not any(utterance.text for utterance in utterances.values()):  # as NeMo writes an untranscribed set
        return [replace(utterance, text=None) for utterance in utterances.values()]
    return list(utterances.values())


def _parse(cells: Mapping[str, Any], finder: AudioFinder) -> Utterance:
    key, audio, speaker, channel = (_word(cells.get(role)) for role in ("id", "audio", "speaker", "channel"))
    if not (name := audio if "audio" in cells else key) or "\0" in name or name.endswith("|"):
        raise ValueError("no audio file is named")
    start, end, duration = (
        seconds(cells[role]) if _word(cells.get(role)) else None for role in ("start", "end", "duration")
    )
    if start is not None and end is None and duration:
        end = round(start + duration, 6)
    if end is not None:
        if start is None and "start" in cells:
            raise ValueError("it has an end but no start")
        if end <= (start or 0):
            raise ValueError("it does not end after its start")
        duration = round(end - (start or 0), 6)
    if channel not in ("", "average") and not channel.isdecimal():
        raise ValueError(f"{channel!r} is not a channel number")
    return Utterance(
        id=as_id(key) if "audio" in cells else "",
        audio=finder.find(name),
        start=start or 0.0,
        end=end,
        channel=int(channel) if channel.isdecimal() else None,
        speaker=as_id(speaker),
        text=None if cells.get("text") is None else " ".join(_word(cells["text"]).split()),
        duration=duration,
    )


def _word(value: object) -> str:
    if isinstance(value, list | dict):
        raise ValueError(f"{str(value)[:40]} is not a single value")
    return "" if value is None else str(value).strip()
