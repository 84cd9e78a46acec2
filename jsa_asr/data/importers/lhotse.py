"""lhotse's cuts, or its recordings with their supervisions, read without lhotse."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from jsa_asr.data.fields import locate, seconds
from jsa_asr.data.importers.records import Row
from jsa_asr.data.problems import Problems
from jsa_asr.data.utterance import Utterance, as_id

Entry = Mapping[str, Any]

SAME_TIME = 0.001  # seconds


class _NotPlain(Exception):
    """Audio that only lhotse can compute."""


def from_cuts(path: Path, cuts: Iterable[Row], problems: Problems) -> list[Utterance]:
    """An utterance for each supervision, and an untranscribed one for a cut that has none."""

    def convert(cut: Entry) -> Iterator[Utterance]:
        if cut["type"] not in ("MonoCut", "MultiCut", "Cut"):
            raise _NotPlain(cut["type"])
        if not cut.get("recording"):
            raise _NotPlain("features without a recording")
        for supervision in cut.get("supervisions") or [{"id": cut["id"], "start": 0, "duration": cut["duration"]}]:
            # Relative to its cut, and negative if it began before.
            start = seconds(cut["start"]) + float(supervision["start"])
            channel = cut.get("channel")
            if cut["type"] == "MultiCut":
                channel = supervision.get("channel", channel)
            yield _utterance(path, {**supervision, "start": start, "channel": channel}, cut["recording"])

    return _convert_all(path, cuts, convert, problems)


def from_supervisions(
    path: Path, rows: Iterable[Row], recordings: Iterable[Row], problems: Problems
) -> list[Utterance]:
    by_id = {str(recording.get("id")): recording for _, recording in recordings}
    return _convert_all(path, rows, lambda row: [_utterance(path, row, by_id[str(row["recording_id"])])], problems)


def from_recordings(path: Path, rows: Iterable[Row], problems: Problems) -> list[Utterance]:
    return _convert_all(path, rows, lambda row: [_utterance(path, {**row, "start": 0}, row)], problems)


def _convert_all(
    path: Path, rows: Iterable[Row], convert: Callable[[Entry], Iterable[Utterance]], problems: Problems
) -> list[Utterance]:
    utterances: dict[str, Utterance] = {}
    for number, row in rows:
        case = f"line {number} {row.get('id')!r}"
        try:
            for utterance in convert(row):
                # Neighbouring windows of a recording repeat the supervision that spans both.
                if utterances.setdefault(utterance.id, utterance) != utterance:
                    problems.add(path, f"line {number} {utterance.id!r}", "duplicate id", "give each an id of its own")
        except _NotPlain as error:
            remedy = "write its audio out with lhotse's CutSet.save_audios first"
            problems.add(path, f"{case} ({error})", "mixed or transformed cut", remedy)
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            detail = f"no {error}" if isinstance(error, KeyError) else error
            problems.add(path, f"{case} ({detail})", "malformed lhotse entry", "mend or remove it")
    return list(utterances.values())


def _utterance(path: Path, supervision: Entry, recording: Entry) -> Utterance:
    if recording.get("transforms"):
        raise _NotPlain(", ".join(transform["name"] for transform in recording["transforms"]))
    audio, channel = _source(path, recording["sources"], supervision.get("channel"))
    start, duration = seconds(round(supervision["start"], 6)), seconds(supervision["duration"])
    if not duration:
        raise ValueError("a duration of 0")
    whole = start == 0 and abs(duration - recording["duration"]) < SAME_TIME
    text, speaker = supervision.get("text"), supervision.get("speaker")
    return Utterance(
        id=as_id(str(supervision["id"])),
        audio=audio,
        start=start,
        end=None if whole else round(start + duration, 6),
        channel=channel,
        speaker="" if speaker is None else as_id(str(speaker)),
        text=None if text is None else " ".join(text.split()),
        duration=duration,
        recording=as_id(str(recording["id"])),
    )


def _source(path: Path, sources: list[Entry], channel: int | list[int] | None) -> tuple[str, int | None]:
    """The file or command that holds the channels, and the channel's place in it."""
    if channel is None:
        channel = [number for source in sources for number in source["channels"]]
    wanted = channel if isinstance(channel, list) else [channel]
    for source in sources:
        held = source["channels"]
        if sorted(held) == sorted(wanted) or (len(wanted) == 1 and wanted[0] in held):
            if source["type"] not in ("file", "command"):
                raise _NotPlain(f"a source of type {source['type']}")
            audio = locate(source["source"], path) if source["type"] == "file" else f"{source['source']} |"
            return audio, None if len(held) == len(wanted) else held.index(wanted[0])
    raise _NotPlain(f"channels {wanted} are not those of one file")
