"""A recognised utterance or recording, and the formats that it is written in."""

import html
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from jsa_asr.errors import UserError

Format = Literal["text", "json", "srt", "vtt", "ctm"]

LINE_CHARACTERS = 42  # a subtitle has one or two such lines
CUE_SECONDS = 7.0
SHORTEST_CUE_SECONDS = 1.0
PAUSE_SECONDS = 0.7  # a silence this long always ends a cue


@dataclass(frozen=True)
class Word:
    text: str
    start: float  # seconds from the start of the transcript's audio
    end: float
    confidence: float  # 0 to 1


@dataclass(frozen=True)
class Transcript:
    id: str
    words: tuple[Word, ...]
    text: str
    confidence: float  # 0 to 1
    duration: float  # seconds
    recording: str | None = None  # the recording that a Kaldi segment was cut from
    offset: float = 0.0  # where in that recording it starts; CTM and subtitles count from the recording's start
    channel: int = 0  # of that recording, from 0


def joined(parts: Sequence[Transcript]) -> Transcript:
    """Consecutive parts as one transcript, timed from where their offsets count. No parts are certain silence."""
    words = tuple(replace(w, start=p.offset + w.start, end=p.offset + w.end) for p in parts for w in p.words)
    confidences = [word.confidence for word in words] or [part.confidence for part in parts] or [1.0]
    text = " ".join(part.text for part in parts if part.text)
    duration = max((part.offset + part.duration for part in parts), default=0.0)
    return Transcript("", words, text, sum(confidences) / len(confidences), duration)


def render(transcript: Transcript, format: str) -> str:
    """Text, JSON and CTM are lines, which may be joined across transcripts. SRT and VTT are a whole file each."""
    if format not in _WRITERS:
        raise UserError(f"unknown format '{format}': choose one of {', '.join(_WRITERS)}")
    if format not in ("text", "json") and transcript.text and not transcript.words:
        raise UserError(f"{transcript.id}: has no word times, which {format} needs; transcribe it with words=True")
    return _WRITERS[format](transcript)


def _text(transcript: Transcript) -> str:
    return " ".join([_field(transcript.id), *transcript.text.split()]) + "\n"


def _json(transcript: Transcript) -> str:
    def rounded(value: float) -> float | None:
        return None if math.isnan(value) else round(float(value), 3)  # JSON has no NaN

    record = {
        "id": transcript.id,
        "text": transcript.text,
        "confidence": rounded(transcript.confidence),
        "duration": rounded(transcript.duration),
        "recording": transcript.recording or transcript.id,
        "offset": rounded(transcript.offset),
        "words": [
            {"text": w.text, "start": rounded(w.start), "end": rounded(w.end), "confidence": rounded(w.confidence)}
            for w in transcript.words
        ],
    }
    return json.dumps(record, ensure_ascii=False) + "\n"


def _ctm(transcript: Transcript) -> str:
    source = f"{_field(transcript.recording or transcript.id)} {transcript.channel + 1}"
    return "".join(
        f"{source} {transcript.offset + w.start:.2f} {w.end - w.start:.2f} {_field(w.text)} {w.confidence:.3f}\n"
        for w in transcript.words
    )


def _srt(transcript: Transcript) -> str:
    # SRT has no escapes, and players obey <tags> and {\codes}. Full-width brackets look alike and stay text.
    inert = str.maketrans("<>{}", "＜＞｛｝")
    return "".join(
        f"{number}\n{_clock(start, ',')} --> {_clock(end, ',')}\n{text.translate(inert)}\n\n"
        for number, (start, end, text) in enumerate(_cues(transcript), 1)
    )


def _vtt(transcript: Transcript) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_clock(start, '.')} --> {_clock(end, '.')}\n{html.escape(text, quote=False)}\n\n"
        for start, end, text in _cues(transcript)
    )


_WRITERS: dict[str, Callable[[Transcript], str]] = {"text": _text, "json": _json, "srt": _srt, "vtt": _vtt, "ctm": _ctm}


def _field(name: str) -> str:
    """Blanks separate the columns of Kaldi text and CTM, but file names have them."""
    return "_".join(name.split())


def _clock(seconds: float, decimal_mark: str) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal_mark}{milliseconds:03}"


def _cues(transcript: Transcript) -> Iterator[tuple[float, float, str]]:
    """Start, end and text. A brief cue lingers so that it can be read, but never into the next."""
    groups = list(_group(_spaced(transcript)))
    for index, words in enumerate(groups):
        limit = groups[index + 1][0].start if index + 1 < len(groups) else max(transcript.duration, words[-1].end)
        end = min(max(words[-1].end, words[0].start + SHORTEST_CUE_SECONDS), limit)
        yield transcript.offset + words[0].start, transcript.offset + end, "\n".join(_lines(words))


def _spaced(transcript: Transcript) -> Iterator[Word]:
    """Each word with a space after it, unless the text runs straight on, as Chinese does."""
    position = 0
    for word in transcript.words:
        runs_on = False
        if (found := transcript.text.find(word.text, position)) >= 0:
            position = found + len(word.text)
            runs_on = transcript.text[position : position + 1].isalnum()
        yield replace(word, text=" ".join(word.text.split()) + ("" if runs_on else " "))


def _group(words: Iterable[Word]) -> Iterator[list[Word]]:
    cue: list[Word] = []
    for word in words:
        if cue and word.start - cue[-1].end >= PAUSE_SECONDS:
            yield cue
            cue = []
        cue.append(word)
        while len(cue) > 1 and not _fits(cue):
            # Break at the longest pause that leaves no stub behind; the latest, among equals.
            cuts = range(max(1, len(cue) // 3), len(cue))
            cut = max(cuts, key=lambda i: (round(cue[i].start - cue[i - 1].end, 2), i))
            yield cue[:cut]
            cue = cue[cut:]
    if cue:
        yield cue


def _fits(cue: Sequence[Word]) -> bool:
    return cue[-1].end - cue[0].start <= CUE_SECONDS and max(map(len, _lines(cue))) <= LINE_CHARACTERS


def _lines(cue: Sequence[Word]) -> list[str]:
    """One line if that fits, or else the two most even."""
    words = [word.text for word in cue]
    whole = "".join(words).strip()
    if len(whole) <= LINE_CHARACTERS or len(words) == 1:
        return [whole]
    pairs = (["".join(words[:i]).strip(), "".join(words[i:]).strip()] for i in range(1, len(words)))
    return min(pairs, key=lambda pair: max(map(len, pair)))
