"""Your own corpus: everything comes from --labelled, --unlabelled, --dev, --test and --text."""

from pathlib import Path

from jsa_asr.data.config import CorpusConfig
from jsa_asr.data.corpus import Corpus
from jsa_asr.errors import UserError


def prepare(config: CorpusConfig, work_dir: Path) -> Corpus:
    if config.dir:
        raise UserError(f"--corpus-dir {config.dir}: a custom corpus has none; pass --labelled and --unlabelled")
    return Corpus()
