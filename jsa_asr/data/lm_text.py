"""Unpaired text for the language model, streamed from the user's files to lm.txt."""

import re
import textwrap
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from jsa_asr import files
from jsa_asr.console import progress, say
from jsa_asr.data.lines import numbered_lines
from jsa_asr.data.text import normalise
from jsa_asr.data.utterance import counted
from jsa_asr.errors import UserError

MAX_FILE_BYTES = 64 * 2**30
MAX_SENTENCE_CHARACTERS = 500  # about 30 s of speech
TELLING_CHARACTERS = 30  # a shorter sentence can equal a transcript by chance

_SENTENCE_END = re.compile(r"(?<=[.!?…।؟])\s|(?<=[。！？])")


def read_lines(paths: Iterable[Path], encoding: str = "utf-8") -> Iterator[str]:
    """The lines of files, plain or gzipped. A folder stands for the .txt and .gz files under it."""
    found = []
    for path in paths:
        inside = [path]
        if path.is_dir():
            inside = sorted(file for file in path.rglob("[!.]*") if file.suffix.lower() in (".txt", ".gz"))
        if not inside or not inside[0].exists():
            raise UserError(f"{path}: no text file there; check the path given to --text")
        found += inside
    return (line for path in found for _, line in numbered_lines(path, encoding, MAX_FILE_BYTES))


def sentences(line: str) -> Iterator[str]:
    """A line, normalised. A paragraph is cut at the ends of its sentences, and failing that between words."""
    for part in _SENTENCE_END.split(line) if len(line) > MAX_SENTENCE_CHARACTERS else [line]:
        sentence = normalise(part)
        if len(sentence) > MAX_SENTENCE_CHARACTERS:
            yield from textwrap.wrap(sentence, MAX_SENTENCE_CHARACTERS)
        elif sentence:
            yield sentence


def write(path: Path, lines: Iterable[str], held_out: Collection[str], keep_held_out: bool = False) -> int:
    """Write one normalised sentence a line and return how many. Warns of those that are in `held_out`."""
    count = words = 0
    leaked = set()
    with files.replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        for line in progress(lines, "LM text"):
            for sentence in sentences(line):
                if len(sentence) >= TELLING_CHARACTERS and sentence in held_out:
                    leaked.add(sentence)
                    if not keep_held_out:
                        continue
                file.write(sentence + "\n")
                count, words = count + 1, words + sentence.count(" ") + 1
    say(f"{path.name}: {counted(count, 'sentence')}, {counted(words, 'word')}")
    if leaked:
        outcome = "Such lines are left out."
        if keep_held_out:
            outcome = "Error rates will look too good; given as --text, it would lose such lines."
        say(
            f"Warning: the LM text holds {counted(len(leaked), 'transcript')} of dev or test, such as "
            f"{min(leaked)!r}. {outcome}"
        )
    return count
