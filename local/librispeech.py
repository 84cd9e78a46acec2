"""English: LibriSpeech (Panayotov, Chen, Povey and Khudanpur; CC BY 4.0), with the text of its language models.

--corpus-dir takes a folder of subsets. Folders there named labelled, unlabelled, dev and test are the default subsets,
and its .txt.gz files are the LM text. Whatever else is asked for is downloaded.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, zip_longest
from pathlib import Path

from pydantic import PositiveFloat, PositiveInt

from jsa_asr.data.audio import AudioError, AudioReader
from jsa_asr.data.config import CorpusConfig
from jsa_asr.data.corpus import Corpus
from jsa_asr.data.download import fetch, unpack
from jsa_asr.data.importers import read_corpus
from jsa_asr.data.lm_text import read_lines
from jsa_asr.data.splits import fixed_order
from jsa_asr.data.utterance import Utterance
from jsa_asr.errors import UserError
from jsa_asr.layout import SETS
from jsa_asr.settings import Settings

# Subset -> its OpenSLR resource; 31 is Mini LibriSpeech.
SUBSETS = dict.fromkeys(
    ["dev-clean", "dev-other", "test-clean", "test-other", "train-clean-100", "train-clean-360", "train-other-500"], 12
) | {"train-clean-5": 31, "dev-clean-2": 31}
DEFAULTS = {"labelled": "train-clean-100", "unlabelled": "train-clean-360", "dev": "dev-clean", "test": "test-clean"}
LM_TEXT = "librispeech-lm-norm.txt.gz"
LM_SENTENCES = 40_000_000  # about; they are in alphabetical order, so a sample must span the file


class Options(Settings):
    # Each is one subset or a list of them.
    labelled: str | list[str] | None = None
    unlabelled: str | list[str] | None = None
    dev: str | list[str] | None = None
    test: str | list[str] | None = None
    labelled_minutes: PositiveFloat | None = None  # keep this much of `labelled`; the rest joins `unlabelled`
    text_sentences: PositiveInt = 2_000_000  # of the corpus's own LM text, evenly spaced
    mirror: str = "https://www.openslr.org/resources"


def prepare(config: CorpusConfig, work_dir: Path) -> Corpus:
    options = Options(**config.options)
    if config.dir and not any((_root(config.dir) / name).is_dir() for name in (*SETS, *SUBSETS)):
        raise UserError(f"--corpus-dir {config.dir}: no subset there, such as dev-clean; check the path")
    subsets = {role: _subsets(role, config, options) for role in SETS}
    # What `labelled_minutes` leaves of a labelled subset is unlabelled already.
    subsets["unlabelled"] = [name for name in subsets["unlabelled"] if name not in subsets["labelled"]]
    sets = {
        role: [utterance for name in names for utterance in read_corpus(_folder(name, config, options), work_dir)]
        for role, names in subsets.items()
    }
    if options.labelled_minutes:
        sets["labelled"], rest = _take(sets["labelled"], 60 * options.labelled_minutes)
        sets["unlabelled"] += rest
    return Corpus(**sets, text=_text(config, options))


def _root(folder: Path) -> Path:
    return folder / "LibriSpeech" if (folder / "LibriSpeech").is_dir() else folder


def _subsets(role: str, config: CorpusConfig, options: Options) -> list[str]:
    if getattr(config, role):
        return []
    if (chosen := getattr(options, role)) is not None:
        names = [chosen] if isinstance(chosen, str) else chosen
    elif config.dir and any((config.dir / name).is_dir() for name in SETS):
        names = [role] if (config.dir / role).is_dir() else []
    else:
        names = [DEFAULTS[role]]
    for name in names:
        if name not in SUBSETS and not (config.dir and (_root(config.dir) / name).is_dir()):
            raise UserError(f"corpus.options.{role}: no subset {name!r}; choose from {', '.join(SUBSETS)}")
    return names


def _folder(subset: str, config: CorpusConfig, options: Options) -> Path:
    if config.dir and (_root(config.dir) / subset).is_dir():
        return _root(config.dir) / subset
    folder = config.downloads / "librispeech" / subset
    if not folder.exists():
        archive = fetch(f"{options.mirror}/{SUBSETS[subset]}/{subset}.tar.gz", folder.with_suffix(".tar.gz"))
        unpack(archive, folder)
    return folder / "LibriSpeech" / subset


def _take(utterances: list[Utterance], seconds: float) -> tuple[list[Utterance], list[Utterance]]:
    """One utterance of each speaker in turn, so that a larger sample contains every smaller one."""
    by_speaker = defaultdict(list)
    for utterance in sorted(utterances, key=lambda utterance: fixed_order(utterance.id)):
        by_speaker[utterance.speaker].append(utterance)
    order = [utterance for utterance in chain(*zip_longest(*by_speaker.values())) if utterance]
    taken = 0
    with AudioReader() as reader:
        while seconds > 0 and taken < len(order):
            with suppress(AudioError):  # stage 0 lists it and drops it
                seconds -= reader.measure(order[taken])[0].duration or 0
            taken += 1
    return order[:taken], order[taken:]


def _text(config: CorpusConfig, options: Options) -> Iterator[str]:
    """A generator, so that nothing is downloaded when --text takes its place."""
    paths = sorted(config.dir.glob("*.txt.gz")) if config.dir else []
    for path in paths or [fetch(f"{options.mirror}/11/{LM_TEXT}", config.downloads / "librispeech" / LM_TEXT)]:
        step = max(1, LM_SENTENCES // options.text_sentences) if path.name == LM_TEXT else 1
        yield from islice(read_lines([path]), 0, None, step)
