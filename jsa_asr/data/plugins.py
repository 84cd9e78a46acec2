"""Corpora by name: local/<name>.py with a `prepare` function, or local/<name>.sh that writes Kaldi directories."""

import importlib.util
import os
import re
import subprocess
import sys
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from pydantic import ValidationError

from jsa_asr.data import kaldi
from jsa_asr.data.config import CorpusConfig
from jsa_asr.data.corpus import Corpus
from jsa_asr.data.lm_text import read_lines
from jsa_asr.errors import UserError, nearest
from jsa_asr.layout import SETS
from jsa_asr.resources import search_path
from jsa_asr.settings import Settings

NOT_CORPORA = ("decode.sh", "score.sh")


def find(name: str) -> Path:
    """The user's file wins over ours, and a .py over a .sh."""
    known: dict[str, Path] = {}
    for folder in search_path("local"):
        for path in [*folder.glob("*.py"), *folder.glob("*.sh")]:
            if path.name not in NOT_CORPORA:
                known.setdefault(path.stem, path)
    if name not in known:
        raise UserError(f"corpus.name: there is no local/{name}.py or local/{name}.sh; {_suggest(name, known)}")
    return known[name]


def check_options(config: CorpusConfig) -> None:
    """Refuse an unknown corpus, or an unknown or ill-typed option, without doing any work."""
    path = find(config.name)
    if path.suffix == ".sh":
        _refuse_unknown(config, [name.lower() for name in re.findall(r"\bOPTION_(\w+)", path.read_text())])
        return
    options = getattr(_load(path), "Options", Settings)
    _refuse_unknown(config, options.model_fields)
    try:
        options(**config.options)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(["corpus.options", *map(str, fault["loc"][:1])])
        raise UserError(f"{key}: {fault['msg']}, not {fault['input']!r}; see Options in {path}") from None


def run(config: CorpusConfig, work_dir: Path) -> Corpus:
    check_options(config)
    if config.dir is not None and not config.dir.is_dir():
        raise UserError(f"--corpus-dir {config.dir}: no such folder; check the path")
    path = find(config.name)
    work_dir.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".sh":
        return _run_script(path, config, work_dir)
    prepare = getattr(_load(path), "prepare", None)
    if prepare is None or not isinstance(corpus := prepare(config, work_dir), Corpus):
        raise UserError(f"{path}: it must define prepare(config, work_dir), returning a jsa_asr.data.corpus.Corpus")
    return corpus


def _load(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"jsa_asr_local_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)  # pydantic looks classes up there
    spec.loader.exec_module(module)
    return module


def _run_script(path: Path, config: CorpusConfig, work_dir: Path) -> Corpus:
    variables = {f"OPTION_{key.upper()}": str(value) for key, value in config.options.items()}
    variables |= {"DOWNLOADS": str(config.downloads.absolute()), "CORPUS_LANGUAGE": config.language or ""}
    arguments = [work_dir, config.dir.absolute()] if config.dir else [work_dir]
    if code := subprocess.run(["bash", path, *arguments], env=os.environ | variables, check=False).returncode:
        raise UserError(f"{path}: ended with exit status {code}; see its messages above")
    sets = {name: kaldi.read_dir(work_dir / name, config.encoding) for name in SETS if (work_dir / name).is_dir()}
    if not sets:
        raise UserError(f"{path}: it wrote no Kaldi directory; write $1/labelled, $1/unlabelled, $1/dev or $1/test")
    if "unlabelled" in sets and (work_dir / "oracle/text").exists():
        truth = kaldi.read_text(work_dir / "oracle/text", config.encoding)
        sets["unlabelled"] = [replace(utterance, text=truth.get(utterance.id)) for utterance in sets["unlabelled"]]
    text = read_lines([work_dir / "lm.txt"], config.encoding) if (work_dir / "lm.txt").exists() else None
    return Corpus(**sets, text=text)


def _refuse_unknown(config: CorpusConfig, known: Collection[str]) -> None:
    for key in config.options:
        if key not in known:
            remedy = _suggest(key, known) if known else "it has none"
            raise UserError(f"corpus.options.{key}: not an option of the corpus {config.name}; {remedy}")


def _suggest(word: str, known: Iterable[str]) -> str:
    known = sorted(set(known))
    return nearest(word, known) or f"choose from {', '.join(known)}"
