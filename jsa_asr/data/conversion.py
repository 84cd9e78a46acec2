"""`jsa-asr import`: a corpus in any supported layout, written as a Kaldi directory."""

from pathlib import Path

from jsa_asr import files
from jsa_asr.console import say
from jsa_asr.data import kaldi
from jsa_asr.data.importers import read_corpus
from jsa_asr.data.inspection import inspect
from jsa_asr.data.utterance import Utterance
from jsa_asr.errors import UserError

MARK = ".imported"  # tells our own output, which may be replaced, from a directory that someone made by hand


def import_corpus(source: str, out: Path, encoding: str = "utf-8", allow_shell: bool = False) -> list[Utterance]:
    """Text is kept as written. Audio stays where it is; what Parquet embeds goes to `out`/audio."""
    if Path(source).resolve().is_relative_to(out.resolve()):
        raise UserError(f"{out}: it holds the source, which is never overwritten; choose a new folder")
    if out.exists() and not (out.is_dir() and _is_ours(out)):
        raise UserError(f"{out}: it holds files that no import wrote; choose a new or empty folder")
    try:
        read = read_corpus(source, out, encoding=encoding)
        kept = []
        items = inspect(read, allow_shell)
        if all(item.fault for item in items):
            first = items[0]
            raise UserError(f"{source}: no audio can be read ({first.utterance.audio}: {first.fault}); check the paths")
        for item in items:
            if item.fault:
                say(f"{item.utterance.id} dropped: {item.utterance.audio}: {item.fault}")
            else:
                kept.append(item.utterance)
        kaldi.write_dir(out, kept)
    finally:
        if out.is_dir():
            files.write_text(out / MARK, "")
    return kept


def _is_ours(out: Path) -> bool:
    names = {path.name for path in out.iterdir()}
    return not names or (MARK in names and names <= {MARK, "audio", *kaldi.FILES})
