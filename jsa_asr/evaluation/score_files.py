"""Read references and hypotheses from Kaldi files, pair them by id and count their errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jsa_asr.console import say
from jsa_asr.data.kaldi import read_text
from jsa_asr.data.text import normalise
from jsa_asr.errors import UserError
from jsa_asr.evaluation.scoring import ErrorCounts, Unit, count_errors, leading_unit

MEASURES: dict[Unit, str] = {"word": "WER", "char": "CER"}
MAX_CHARACTERS = 500_000  # of one transcript, some nine hours of speech: alignment takes quadratic time


@dataclass(frozen=True)
class References:
    """Normalised, and sorted by id."""

    path: Path
    ids: list[str]
    speakers: list[str]
    texts: list[str]
    unit: Unit  # the one that leads: characters where words have no spaces


@dataclass(frozen=True)
class Scored:
    references: References
    hypotheses: list[str]
    counts: dict[Unit, ErrorCounts]  # the leading unit first

    @property
    def leading(self) -> ErrorCounts:
        return self.counts[self.references.unit]

    def kaldi_lines(self) -> str:
        return "".join(counts.kaldi_line(MEASURES[unit]) + "\n" for unit, counts in self.counts.items())


def read_references(path: Path, encoding: str = "utf-8") -> References:
    """From a Kaldi directory or a `text` file, with the speakers of an `utt2spk` beside it. No audio is opened."""
    path = _text_file(path)
    utt2spk = path.with_name("utt2spk")
    speakers = read_text(utt2spk, encoding) if utt2spk.is_file() else {}
    references = references_from(path, _read_transcripts(path, encoding), speakers)
    if not any(references.texts):
        raise UserError(f"{path}: no words to score against; each line should be an id, a space and its transcript")
    return references


def references_from(path: Path, texts: Mapping[str, str], speakers: Mapping[str, str] | None = None) -> References:
    ids = sorted(texts)
    normalised = [normalise(texts[id]) for id in ids]
    speaker_names = [(speakers or {}).get(id) or "unknown" for id in ids]
    return References(path, ids, speaker_names, normalised, leading_unit(normalised))


def score_file(references: References, path: Path, encoding: str = "utf-8") -> Scored:
    """Score a Kaldi `text` file that has a line for every reference."""
    path = _text_file(path)
    texts = _read_transcripts(path, encoding)
    if missing := [id for id in references.ids if id not in texts]:
        raise UserError(
            f"{path}: no hypothesis for {len(missing)} of the {len(references.ids)} ids in {references.path} "
            f"({_first_few(missing)}); decode them, or add a line with the id alone to count its words as deleted"
        )
    if extra := sorted(texts.keys() - references.ids):
        say(f"{path}: {len(extra)} not scored, for lack of a reference in {references.path} ({_first_few(extra)})")
    return score_texts(references, texts)


def score_texts(references: References, texts: Mapping[str, str]) -> Scored:
    hypotheses = [normalise(texts[id]) for id in references.ids]
    units = sorted(MEASURES, key=lambda unit: unit != references.unit)
    return Scored(references, hypotheses, {unit: count_errors(references.texts, hypotheses, unit) for unit in units})


def _text_file(path: Path) -> Path:
    text = path / "text" if path.is_dir() else path
    if not text.exists():
        raise UserError(
            f"{text}: no such file; give a file of `id transcript` lines, or a directory with a `text` file"
        )
    return text


def _read_transcripts(path: Path, encoding: str) -> dict[str, str]:
    texts = read_text(path, encoding)
    if long := [id for id, text in texts.items() if len(text) > MAX_CHARACTERS]:
        raise UserError(
            f"{path}: {_first_few(long)} longer than the limit of {MAX_CHARACTERS:,} characters; split it into segments"
        )
    return texts


def _first_few(ids: Sequence[str]) -> str:
    return ", ".join(repr(id[:80]) for id in ids[:3]) + (", ..." if len(ids) > 3 else "")
