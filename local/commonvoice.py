"""Mozilla Common Voice, in any language. Its terms must be accepted on its site, so you download it yourself.

--corpus-dir takes the language's folder, with clips/ and train.tsv; or the release's folder, with --language.
"""

from pathlib import Path

from pydantic import NonNegativeInt, PositiveInt

from jsa_asr.console import say
from jsa_asr.data.config import CorpusConfig
from jsa_asr.data.corpus import Corpus
from jsa_asr.data.importers import read_corpus
from jsa_asr.data.importers.tables import read_column
from jsa_asr.data.splits import fixed_order
from jsa_asr.data.text import normalise
from jsa_asr.data.utterance import Utterance, counted
from jsa_asr.errors import UserError
from jsa_asr.settings import Settings


class Options(Settings):
    labelled: PositiveInt | None = None  # utterances of train.tsv to keep; the rest join the unlabelled set
    unlabelled: NonNegativeInt | None = None  # at most this many
    unlabelled_tables: list[str] = ["validated.tsv", "other.tsv"]  # noqa: RUF012 (pydantic copies it)


def prepare(config: CorpusConfig, work_dir: Path) -> Corpus:
    options, folder = Options(**config.options), _language_folder(config)

    def read(table: str) -> list[Utterance]:
        rows = (folder / table).exists() and read_column(folder / table, "path", config.encoding)
        utterances = read_corpus(folder / table, work_dir, encoding=config.encoding) if rows else []
        return sorted(utterances, key=lambda utterance: fixed_order(utterance.id))

    train, dev, test = read("train.tsv"), read("dev.tsv"), read("test.tsv")
    labelled = train[: options.labelled]
    pool = {utterance.id: utterance for table in options.unlabelled_tables for utterance in read(table)}
    pool |= {utterance.id: utterance for utterance in train}
    taken = {utterance.id for utterance in labelled + dev + test}
    rest = [utterance for utterance in pool.values() if utterance.id not in taken]
    # The official split keeps speakers apart; validated.tsv holds further clips of the dev and test speakers.
    voices = {utterance.speaker for utterance in dev + test} - {utterance.speaker for utterance in train}
    unlabelled = [utterance for utterance in rest if utterance.speaker not in voices]
    if len(unlabelled) < len(rest):
        say(f"Left out {counted(len(rest) - len(unlabelled), 'unlabelled clip')} of dev and test speakers.")

    text = None
    if (sentences := folder / "validated_sentences.tsv").exists():
        hidden = {normalise(utterance.text or "") for utterance in unlabelled + dev + test}
        text = [line for line in read_column(sentences, "sentence", config.encoding) if normalise(line) not in hidden]
    return Corpus(labelled, unlabelled[: options.unlabelled], dev, test, text or None)


def _language_folder(config: CorpusConfig) -> Path:
    if config.dir is None:
        raise UserError("commonvoice: download and unpack a language of Common Voice, then pass it as --corpus-dir")
    tables = [table for depth in ("", "*/", "*/*/") for table in sorted(config.dir.glob(f"{depth}train.tsv"))]
    folders = [table.parent for table in tables if config.language in (None, table.parent.name) or len(tables) == 1]
    if len(folders) != 1:
        found = ", ".join(table.parent.name for table in tables) or "none"
        raise UserError(f"{config.dir}: one folder with a train.tsv is needed (found: {found}); give it, or --language")
    return folders[0]
