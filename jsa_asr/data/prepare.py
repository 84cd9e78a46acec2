"""Stage 0: from a corpus in any layout to Kaldi directories and lm.txt."""

import shutil
from dataclasses import replace
from pathlib import Path

from jsa_asr import files
from jsa_asr.console import say
from jsa_asr.data import kaldi, lm_text, plugins
from jsa_asr.data.config import CorpusConfig
from jsa_asr.data.corpus import Corpus
from jsa_asr.data.utterance import Utterance, describe
from jsa_asr.errors import UserError
from jsa_asr.layout import SETS
lazy from jsa_asr.data.importers import read_corpus
lazy from jsa_asr.data.selection import Selection

PRINTED_REMARKS = 50  # per set; remarks.txt has them all
WORK = "source"  # audio that a corpus generates, or that is taken out of Parquet
_WRITTEN = (*SETS, "oracle", "lm.txt")


def prepare(config: CorpusConfig, out: Path) -> None:
    """Write `out`/{labelled,unlabelled,dev,test}/, lm.txt, oracle/text and remarks.txt."""
    out = out.absolute()
    plugins.check_options(config)
    _claim(config, out)
    _remove(out / WORK)
    corpus = _gather(config, out / WORK)
    selection = Selection(corpus, config)
    sets = selection.sets
    for name in ("dev", "test"):
        if sets[name] and not any(utterance.text for utterance in sets[name]):
            raise UserError(f"the {name} set has no words, so it can measure nothing; give it transcripts")
    for name in _WRITTEN:  # only now, so that input which is refused loses nothing
        _remove(out / name)
    for name in SETS:
        _report(name, sets[name], selection.remarks[name], out)
    _write_lm_text(config, corpus, sets, out / "lm.txt")
    if truth := {utterance.id: utterance.text for utterance in sets["unlabelled"] if utterance.text is not None}:
        kaldi.write_text(out / "oracle" / "text", truth)
    for name, utterances in sets.items():
        if utterances:
            kaldi.write_dir(out / name, [replace(u, text=None) if name == "unlabelled" else u for u in utterances])


def input_files(config: CorpusConfig) -> list[Path]:
    """The files and folders that stage 0 reads, but for downloads and for audio that a manifest names."""
    sources = [Path(source).expanduser() for name in SETS if (source := getattr(config, name))]
    given = [*([config.dir] if config.dir else []), *sources, *config.text]
    return [plugins.find(config.name), *(path for path in given if path.exists())]


def _gather(config: CorpusConfig, work_dir: Path) -> Corpus:
    """The named corpus, with the sets and the text that the config gives in place of its own."""
    text = lm_text.read_lines(config.text, config.encoding) if config.text else None
    given = {
        name: read_corpus(source, work_dir, encoding=config.encoding, role=name)
        for name in SETS
        if (source := getattr(config, name))
    }
    corpus = plugins.run(config, work_dir)
    sets = {name: [] if name in config.without else given.get(name, getattr(corpus, name)) for name in SETS}
    if not sets["labelled"] and not sets["unlabelled"]:
        raise UserError(f"corpus {config.name}: no speech to train on; pass --labelled PATH and --unlabelled PATH")
    return Corpus(**sets, text=text or corpus.text)


def _claim(config: CorpusConfig, out: Path) -> None:
    """Make sure that what will be replaced is an earlier run's, and never what the user brought."""
    ours = [out / name for name in (*_WRITTEN, WORK)]
    for path in input_files(config):
        if any(path.resolve().is_relative_to(output.resolve()) for output in ours):
            raise UserError(f"{path}: stage 0 would write over this input; choose another --expdir")
    # remarks.txt is written before anything else, so it marks the folder as ours.
    if not (out / "remarks.txt").exists() and (foreign := [path for path in ours if path.exists()]):
        raise UserError(f"{foreign[0]}: not written by stage 0, which would replace it; choose another --expdir")
    files.write_text(out / "remarks.txt", "")


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _report(name: str, utterances: list[Utterance], remarks: list[str], out: Path) -> None:
    if utterances or remarks:
        say(f"{name}: {describe(utterances)}")
    for remark in remarks[:PRINTED_REMARKS]:
        say(f"  {remark}")
    if len(remarks) > PRINTED_REMARKS:
        say(f"  and {len(remarks) - PRINTED_REMARKS:,} more, listed in {out / 'remarks.txt'}")
    with (out / "remarks.txt").open("a", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(f"{name} {remark}\n" for remark in remarks)


def _write_lm_text(config: CorpusConfig, corpus: Corpus, sets: dict[str, list[Utterance]], path: Path) -> None:
    if corpus.text is None:
        say(
            "No --text was given, so the language model learns from the labelled transcripts alone. It will know no "
            "other words, and can correct the recogniser far less: add any text that you have in this language."
        )
        lm_text.write(path, (utterance.text or "" for utterance in sets["labelled"]), held_out=())
        return
    held_out = {utterance.text for utterance in sets["dev"] + sets["test"] if utterance.text}
    # A corpus's own text is part of a benchmark, which others must be able to repeat.
    if not lm_text.write(path, corpus.text, held_out, keep_held_out=not config.text):
        raise UserError(
            "--text: the files hold no words but for dev and test transcripts; give other text in the corpus's "
            "language, or leave the flag out"
        )
