"""Folders of audio: bare, with a .txt beside each recording, or in LibriSpeech's layout."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from jsa_asr.console import say
from jsa_asr.data.kaldi import read_table
from jsa_asr.data.lines import numbered_lines
from jsa_asr.data.problems import Problems
from jsa_asr.data.utterance import UniqueIds, Utterance, as_id, counted

AUDIO_SUFFIXES = {
    ".aac", ".aif", ".aifc", ".aiff", ".amr", ".au", ".caf", ".flac", ".m4a", ".m4b", ".mka", ".mkv", ".mov", ".mp2",
    ".mp3", ".mp4", ".oga", ".ogg", ".opus", ".rf64", ".sph", ".w64", ".wav", ".wave", ".webm", ".wma", ".wv",
}  # fmt: skip
IMPORT_MARK = ".imported"  # in a folder that `jsa-asr import` wrote, which is no part of the corpus around it


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES


def walk(root: Path) -> list[Path]:
    """Every file under `root`, following links, but for hidden ones such as the `._a.wav` that macOS leaves."""
    found: list[Path] = []
    seen: set[str] = set()
    for folder, folders, names in os.walk(root, followlinks=True, onerror=_skipped):
        if (real := os.path.realpath(folder)) in seen or (seen and IMPORT_MARK in names):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        found += [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
    return found


def _skipped(error: OSError) -> None:
    say(f"{error.filename}: skipped: {error.strerror}")


def name_recordings(paths: Iterable[str]) -> dict[str, str]:
    """An id for each path, whatever their order: its stem, with its folders and suffix where stems clash."""
    stems = {path: _as_name(Path(path).stem) for path in sorted(set(paths))}
    uses = Counter(stems.values())
    if clashing := [path for path, stem in stems.items() if uses[stem] > 1]:
        root = os.path.commonpath([Path(path).parent for path in stems])
        long = {path: _as_name("-".join(Path(path).relative_to(root).with_suffix("").parts)) for path in clashing}
        uses = Counter(long.values())
        stems |= {path: name + (as_id(Path(path).suffix) if uses[name] > 1 else "") for path, name in long.items()}
    ids = UniqueIds()
    return {path: ids.claim(name) for path, name in stems.items()}


def _as_name(text: str) -> str:
    return as_id(unicodedata.normalize("NFC", text)) or "_"


def read_folder(root: Path, paths: list[Path], encoding: str, problems: Problems) -> list[Utterance]:
    """`a.txt` or `a.lab` transcribes `a.wav`. Where the audio lies in several folders, each is taken for a speaker."""
    audio = [path for path in paths if is_audio(path)]
    transcripts = {_key(path): path for suffix in (".lab", ".txt") for path in paths if path.suffix.lower() == suffix}
    # Corpora often keep wav/a.wav apart from txt/a.txt; a name that only one recording has is enough to pair them.
    audio_names, text_names = Counter(_key(path)[1] for path in audio), Counter(name for _, name in transcripts)
    by_name = {name: path for (_, name), path in transcripts.items() if audio_names[name] == text_names[name] == 1}
    ids = name_recordings(map(str, audio))
    several_folders = len({path.parent for path in audio}) > 1
    utterances, unused = [], set(transcripts.values())
    for path in audio:
        text = None
        if transcript := transcripts.get(_key(path)) or by_name.get(_key(path)[1]):
            unused.discard(transcript)
            lines = numbered_lines(transcript, encoding, problems=problems)
            text = " ".join(word for _, line in lines for word in line.split())
        speaker = _as_name("-".join(path.parent.relative_to(root).parts) or root.name) if several_folders else ""
        utterances.append(Utterance(ids[str(path)], str(path), speaker=speaker, text=text))
    if unused and audio:
        say(f"{root}: ignored {counted(len(unused), 'text file')} with no audio of that name, such as {min(unused)}")
    return utterances


def _key(path: Path) -> tuple[Path, str]:
    return path.parent, unicodedata.normalize("NFC", path.stem)


def read_librispeech(paths: list[Path], encoding: str, problems: Problems) -> list[Utterance]:
    """`<speaker>-<chapter>.trans.txt` transcribes the `<speaker>-<chapter>-<n>` files beside it."""
    audio = {(path.parent, path.stem): path for path in paths if is_audio(path)}
    texts = {}
    for path in paths:
        if path.name.endswith(".trans.txt"):
            for key, (number, text) in read_table(path, encoding, problems).items():
                texts[path.parent, key] = " ".join(text.split())
                if (path.parent, key) not in audio:
                    problems.add(path, f"line {number} {key!r}", "id without audio", "add the file or remove the line")
    ids = name_recordings(map(str, audio.values()))
    return [
        Utterance(ids[str(path)], str(path), speaker=as_id(path.stem.split("-")[0]), text=texts.get(key))
        for key, path in audio.items()
    ]
