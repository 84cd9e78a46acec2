"""`jsa-asr import`: a corpus in any supported layout, written as a Kaldi directory."""

from pathlib import Path

import xxhash

from jsa_asr import files
from jsa_asr.console import say
from jsa_asr.data import kaldi
from jsa_asr.data.importers import read_corpus
from jsa_asr.data.importers.folder import IMPORT_MARK
from jsa_asr.data.inspection import inspect
from jsa_asr.data.utterance import Utterance
from jsa_asr.errors import UserError


def import_corpus(source: str, out: Path, encoding: str = "utf-8", allow_shell: bool = False) -> list[Utterance]:
    """Text is kept as written. Audio stays where it is; what Parquet embeds goes to `out`/audio."""
    if Path(source).resolve().is_relative_to(out.resolve()):
        raise UserError(f"{out}: it holds the source, which is never overwritten; choose a new folder")
    if out.exists() and not (out.is_dir() and _is_ours(out)):
        raise UserError(f"{out}: it holds files that no import wrote; choose a new or empty folder")
    try:
        kept = _readable(source, read_corpus(source, out, encoding=encoding), allow_shell)
        kaldi.write_dir(out, kept)
    finally:
        if out.is_dir():
            files.write_text(out / IMPORT_MARK, _fingerprint(out))
    return kept


def _readable(source: str, utterances: list[Utterance], allow_shell: bool) -> list[Utterance]:
    items = inspect(utterances, allow_shell)
    if all(item.fault for item in items):
        raise UserError(f"{source}: no audio can be read ({utterances[0].audio}: {items[0].fault}); check the paths")
    for item in items:
        if item.fault:
            say(f"{item.utterance.id} dropped: {item.utterance.audio}: {item.fault}")
    return [item.utterance for item in items if not item.fault]


def _is_ours(out: Path) -> bool:
    """Empty, or as an import left it: not made or corrected by hand."""
    if not (names := {path.name for path in out.iterdir()}):
        return True
    return (
        IMPORT_MARK in names
        and names <= {IMPORT_MARK, "audio", *kaldi.FILES}
        and (out / IMPORT_MARK).read_text() == _fingerprint(out)
    )


def _fingerprint(out: Path) -> str:
    return "".join(xxhash.xxh3_64_hexdigest((out / name).read_bytes()) for name in kaldi.FILES if (out / name).exists())
