"""The jobs that need no torch: the corpus, the tokenizer, the n-gram and the results."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from jsa_asr.console import say
from jsa_asr.data import kaldi
from jsa_asr.data.text import normalise
from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.decoding.config import MODES
from jsa_asr.errors import UserError
from jsa_asr.layout import Layout
from jsa_asr.pipeline.choices import systems
from jsa_asr.pipeline.config import Config
lazy from jsa_asr.data.prepare import prepare
lazy from jsa_asr.evaluation.results import write_results
lazy from jsa_asr.search.arpa import read_arpa
lazy from jsa_asr.search.kneser_ney import estimate

_TOKENIZER_SENTENCES = 1_000_000  # of the LM text; every transcript is used
_MEASURED_SENTENCES = 10_000  # from which the text's size in tokens is estimated


def data(config: Config, layout: Layout) -> None:
    prepare(config.corpus, layout.data)
    if not layout.has("labelled") and not layout.has("unlabelled"):
        raise UserError("there is no speech to train on; give --labelled, --unlabelled or both")


def _transcripts(layout: Layout) -> list[str]:
    return list(kaldi.read_text(layout.transcripts("labelled")).values()) if layout.has("labelled") else []


def _sentences(layout: Layout, share: float) -> Iterator[str]:
    """Evenly spaced, since a large text is often sorted or is one source after another."""
    with layout.lm_text.open(encoding="utf-8") as file:
        taken = 0
        for number, line in enumerate(file):
            if taken <= number * share:
                taken += 1
                yield line.rstrip("\n")


def _sentence_count(layout: Layout) -> int:
    with layout.lm_text.open("rb") as file:
        return max(1, sum(1 for _ in file))


def tokenizer(config: Config, layout: Layout) -> None:
    share = _TOKENIZER_SENTENCES / _sentence_count(layout)
    sentences = [*filter(None, _transcripts(layout)), *_sentences(layout, share)]
    if not sentences:
        raise UserError(f"{layout.lm_text}: there is no text to learn from; give --text")
    Tokenizer.train(sentences, config.model.tokenizer).save(layout.tokenizer)


def language_text(config: Config, layout: Layout, tokens: Tokenizer) -> np.ndarray:
    """What the n-gram and the prior learn from: the transcripts, then the text."""
    measured = min(1, _MEASURED_SENTENCES / _sentence_count(layout))
    size = max(1, len(tokens.stream(_sentences(layout, measured))) / measured)
    if (share := config.model.ngram.max_tokens / size) < 1:
        say(f"The language models read {share:.1%} of the text; raise model.ngram.max_tokens for more.")
    transcripts = _transcripts(layout)
    known = set(transcripts)
    return tokens.stream(chain(transcripts, (text for text in _sentences(layout, share) if text not in known)))


def ngram(config: Config, layout: Layout) -> None:
    tokens, settings = Tokenizer.load(layout.tokenizer), config.model.ngram
    text = language_text(config, layout, tokens)
    if settings.arpa:
        model = read_arpa(settings.arpa, tokens.pieces, lambda word: tokens.encode(normalise(word)), tokens.separator)
    else:
        model = estimate(text, tokens.size, settings, tokens.separator)
    model.with_frequencies(text).save(layout.ngram)


def results(config: Config, layout: Layout) -> None:
    write_results(layout.root, systems(config, layout), MODES)
