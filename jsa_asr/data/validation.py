"""Everything that is wrong with a corpus, found in one pass. Nothing is repaired."""

import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from jsa_asr.audio import converters
from jsa_asr.data import kaldi
from jsa_asr.data.audio import MAX_OVERSHOOT
from jsa_asr.data.config import CorpusConfig
from jsa_asr.data.importers import read_corpus
from jsa_asr.data.inspection import inspect
from jsa_asr.data.problems import SHOWN, Problems
from jsa_asr.data.text import normalise
from jsa_asr.data.utterance import Utterance, counted
from jsa_asr.errors import UserError

LONG_SECONDS = CorpusConfig().max_seconds
FASTEST_SPEECH = 35  # characters a second


@dataclass(frozen=True)
class Findings:
    utterances: list[Utterance]  # the usable ones
    problems: Problems
    notes: list[str]  # allowed, but worth a look


def validate(source: str, encoding: str = "utf-8", allow_shell: bool = False, read_audio: bool = True) -> Findings:
    problems, path = Problems(), Path(source)
    with tempfile.TemporaryDirectory() as work_dir:
        utterances = read_corpus(source, Path(work_dir), encoding=encoding, problems=problems)
        if (path / "wav.scp").exists():
            _check_speakers(path, encoding, problems)
        if read_audio:
            utterances = _check_audio(path, _runnable(path, utterances, allow_shell, problems), allow_shell, problems)
    return Findings(utterances, problems, _notes(utterances))


def _check_speakers(path: Path, encoding: str, problems: Problems) -> None:
    """Reading forgives a utt2spk that does not match the audio, but it is a sign of mixed-up files."""
    if not (path / "utt2spk").exists():
        return
    listing = "segments" if (path / "segments").exists() else "wav.scp"
    listed, speakers = (kaldi.read_table(path / name, encoding, Problems()) for name in (listing, "utt2spk"))
    for key, (number, _) in speakers.items():
        if key not in listed:
            problems.add(path / "utt2spk", f"line {number} {key!r}", "id without audio", "remove the line")
    for key in listed:
        if not speakers.get(key, (0, ""))[1]:
            problems.add(path / "utt2spk", repr(key), "id without a speaker", "add one, or delete the file")


def _runnable(path: Path, utterances: list[Utterance], allow_shell: bool, problems: Problems) -> list[Utterance]:
    refused = set()
    for pipe in sorted({utterance.audio for utterance in utterances if utterance.audio.endswith("|")}):
        try:
            converters.pipe_commands(pipe, allow_shell)
        except UserError as error:
            cause, _, remedy = str(error).rpartition("; ")
            problems.add(path, "a command", cause, remedy)
            refused.add(pipe)
    return [utterance for utterance in utterances if utterance.audio not in refused]


def _check_audio(path: Path, utterances: list[Utterance], allow_shell: bool, problems: Problems) -> list[Utterance]:
    usable = []
    for stated, item in zip(utterances, inspect(utterances, allow_shell), strict=True):
        if item.fault:
            problems.add(path, f"{stated.id!r} ({stated.audio})", item.fault, "mend the audio or leave it out")
            continue
        usable.append(item.utterance)
        found = item.utterance.duration or 0
        if stated.duration is not None and abs(stated.duration - found) >= MAX_OVERSHOOT:
            case = f"{stated.id!r} ({stated.duration:g} s stated, {found:g} s decoded)"
            problems.add(path, case, "wrong duration", "check that the audio is complete, then mend the duration")
    return usable


def _notes(utterances: list[Utterance]) -> list[str]:
    ids = defaultdict(list)
    transcribed = any(utterance.text is not None for utterance in utterances)
    for utterance in utterances:
        text, duration = normalise(utterance.text or ""), utterance.duration
        if utterance.text is None and transcribed:
            ids["without a transcript"].append(utterance.id)
        elif transcribed and not text:
            ids["with an empty transcript"].append(utterance.id)
        if duration and duration > LONG_SECONDS:
            ids[f"over {LONG_SECONDS:g} s, which training takes only as unlabelled audio"].append(utterance.id)
        if duration and len(text) > FASTEST_SPEECH * duration:
            ids["with more text than can be said in the time"].append(utterance.id)
    notes = [
        f"{counted(len(keys), 'utterance')} {what}: {', '.join(keys[:SHOWN])}{', …' * (len(keys) > SHOWN)}"
        for what, keys in ids.items()
    ]
    return notes if transcribed or not utterances else ["no transcripts: an untranscribed set", *notes]
