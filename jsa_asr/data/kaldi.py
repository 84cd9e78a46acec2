"""Kaldi data directories: wav.scp, and optionally text, segments, utt2spk and utt2dur."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from jsa_asr import files
from jsa_asr.data.fields import locate, seconds
from jsa_asr.data.lines import numbered_lines
from jsa_asr.data.problems import Problems
from jsa_asr.data.utterance import UniqueIds, Utterance, as_id
from jsa_asr.errors import UserError

FILES = ("wav.scp", "segments", "text", "utt2spk", "spk2utt", "utt2dur")

Table = dict[str, tuple[int, str]]  # id -> (line number, the rest of the line)


def read_text(path: Path, encoding: str = "utf-8") -> dict[str, str]:
    """`id text` lines. An id alone has the empty text."""
    problems = Problems()
    table = read_table(Path(path), encoding, problems)
    problems.refuse_if_any()
    return {key: " ".join(value.split()) for key, (_, value) in table.items()}


def write_text(path: Path, mapping: Mapping[str, str]) -> None:
    """`id text` lines, sorted as `LC_ALL=C sort` does."""
    _write_table(Path(path), {key: " ".join(text.split()) for key, text in mapping.items()})


def read_dir(path: Path, encoding: str = "utf-8") -> list[Utterance]:
    """The utterances, sorted by id. No audio is opened."""
    problems = Problems()
    utterances = scan_dir(Path(path), encoding, problems)
    problems.refuse_if_any()
    return utterances


def scan_dir(path: Path, encoding: str, problems: Problems) -> list[Utterance]:
    """As `read_dir`, but a faulty entry is added to `problems` and left out."""
    if not (path / "wav.scp").is_file():
        raise UserError(f"{path}: no wav.scp, so not a Kaldi data directory; `jsa-asr import` makes one")
    tables = {
        name: read_table(path / name, encoding, problems)
        for name in FILES
        if name != "spk2utt" and (path / name).exists()
    }
    audio = _recordings(path / "wav.scp", tables["wav.scp"], problems)
    listing = "segments" if "segments" in tables else "wav.scp"
    texts, speakers, durations = (tables.get(name, {}) for name in ("text", "utt2spk", "utt2dur"))
    for key, (number, _) in texts.items():
        if key not in tables[listing]:
            problems.add(
                path / "text", f"line {number} {key!r}", "id without audio", f"add it to {listing} or remove it"
            )

    if listing == "segments":
        spans = _segments(path / "segments", tables["segments"], audio, problems)
    else:
        spans = [Utterance(key, source, recording=key) for key, source in audio.items()]
    utterances = []
    for span in sorted(spans, key=lambda span: span.id):
        duration = span.duration
        if span.id in durations:
            number, value = durations[span.id]
            try:
                duration = seconds(value)
            except ValueError:
                case = f"line {number} {value!r}"
                problems.add(path / "utt2dur", case, "not a number of seconds", "mend it or delete the file")
        text = " ".join(texts[span.id][1].split()) if span.id in texts else None
        speaker = as_id(speakers[span.id][1]) if span.id in speakers else ""
        utterances.append(replace(span, speaker=speaker, text=text, duration=duration))
    return utterances


def read_table(path: Path, encoding: str, problems: Problems) -> Table:
    table: Table = {}
    for number, line in numbered_lines(path, encoding, problems=problems):
        if not (fields := line.split(maxsplit=1)):
            continue
        if fields[0] in table:
            problems.add(path, f"line {number} {fields[0]!r}", "duplicate id", "give each line an id of its own")
        else:
            table[fields[0]] = number, fields[1].strip() if len(fields) > 1 else ""
    return table


def _recordings(path: Path, table: Table, problems: Problems) -> dict[str, str]:
    audio = {}
    for key, (number, value) in table.items():
        if not value:
            problems.add(path, f"line {number} {key!r}", "id without a path", "write `id path`, with a space between")
        elif value.endswith("|"):
            audio[key] = value
        else:
            quoted = value[0] in "\"'" and value[0] == value[-1]
            audio[key] = locate(value[1:-1] if quoted else value, path)
    return audio


def _segments(path: Path, table: Table, audio: dict[str, str], problems: Problems) -> list[Utterance]:
    spans = []
    for key, (number, value) in table.items():
        case = f"line {number} {key!r}"
        try:
            recording, first, last, *rest = value.split()
            start, end = seconds(first), None if float(last) == -1 else seconds(last)
            channel = _channel(" ".join(rest)) if rest else None
        except ValueError:
            problems.add(path, case, "malformed segment", "write `id recording start end [channel]`, in seconds as 1.5")
            continue
        if recording not in audio:
            problems.add(path, case, "segment of an unknown recording", "add the recording to wav.scp")
        elif end is not None and end <= start:
            problems.add(path, case, "segment that does not end after its start", "mend the times")
        else:
            duration = None if end is None else round(end - start, 6)
            spans.append(Utterance(key, audio[recording], start, end, channel, duration=duration, recording=recording))
    return spans


def _channel(name: str) -> int:
    if name in ("A", "B"):
        return "AB".index(name)
    if not name.isdecimal():
        raise ValueError(name)
    return int(name)


def write_dir(path: Path, utterances: Iterable[Utterance]) -> None:
    """Write the directory anew. `text` holds the transcribed utterances and `utt2dur` the measured ones."""
    path, utterances = Path(path), sorted(utterances, key=lambda utterance: utterance.id)
    tables: dict[str, dict[str, str]] = {name: {} for name in FILES}
    segmented = not all(utterance.is_whole_recording for utterance in utterances)
    recordings: dict[str, str] = {}
    recording_ids = UniqueIds()
    by_speaker = defaultdict(list)
    for utterance in utterances:
        key, audio = utterance.id, utterance.audio
        if key in tables["utt2spk"]:
            raise UserError(f"{path}: duplicate id {key!r}; give each utterance an id of its own")
        if segmented:
            if audio not in recordings:
                name = utterance.recording or (key if audio.endswith("|") else Path(audio).stem)
                recordings[audio] = recording_ids.claim(as_id(name))
            end = -1 if utterance.end is None else _decimal(utterance.end)
            channel = "" if utterance.channel is None else f" {utterance.channel}"
            tables["segments"][key] = f"{recordings[audio]} {_decimal(utterance.start)} {end}{channel}"
        tables["wav.scp"][recordings.get(audio, key)] = audio
        tables["utt2spk"][key] = as_id(utterance.speaker)
        by_speaker[as_id(utterance.speaker)].append(key)
        if utterance.text is not None:
            tables["text"][key] = " ".join(utterance.text.split())
        if utterance.duration is not None:
            tables["utt2dur"][key] = _decimal(utterance.duration)
    tables["spk2utt"] = {speaker: " ".join(keys) for speaker, keys in by_speaker.items()}

    # wav.scp goes first and comes last, so that a write that is cut short leaves no directory that reads.
    for name in FILES:
        (path / name).unlink(missing_ok=True)
    for name in reversed(FILES):
        if tables[name] or name == "wav.scp":
            _write_table(path / name, tables[name])


def _decimal(time: float) -> str:
    return f"{time:.6f}".rstrip("0").rstrip(".")


def _write_table(path: Path, table: Mapping[str, str]) -> None:
    with files.replacing(path) as scratch, scratch.open("wb") as file:
        for key in sorted(table):  # code point order is the byte order of UTF-8
            line = f"{key} {table[key]}".rstrip(" ")
            if key.split() != [key] or "\n" in line or "\r" in line:
                raise UserError(f"{path}: {line[:200]!r} has a space in its id, or a line break; rename it")
            try:
                file.write(line.encode() + b"\n")
            except UnicodeEncodeError:
                raise UserError(f"{path}: {line[:200]!r} is not valid UTF-8; rename it") from None
