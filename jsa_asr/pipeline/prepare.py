"""The jobs that need no torch: the corpus, the tokenizer, the n-gram and the results."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from jsa_asr.data import kaldi
from jsa_asr.data.text import normalise
from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.errors import UserError
from jsa_asr.evaluation.config import MODES
from jsa_asr.layout import Layout
from jsa_asr.pipeline.config import Config
from jsa_asr.pipeline.steps import systems

_TOKENIZER_SENTENCES = 1_000_000  # of the LM text; every transcript is used


def data(config: Config, layout: Layout) -> None:
    from jsa_asr.data.prepare import prepare

    prepare(config.corpus, layout.data)
    if not layout.has("labelled") and not config.model.proposal.recognises_as_it_comes:
        raise UserError("there is no transcribed speech to start from; give --labelled, or use --recipe whisper")
    if not layout.has("labelled") and not layout.has("unlabelled"):
        raise UserError("there is no speech to train on; give --labelled, --unlabelled or both")


def _transcripts(layout: Layout) -> list[str]:
    return list(kaldi.read_text(layout.transcripts("labelled")).values()) if layout.has("labelled") else []


def _sentences(layout: Layout) -> Iterator[str]:
    with layout.lm_text.open(encoding="utf-8") as file:
        yield from (line.rstrip("\n") for line in file)


def tokenizer(config: Config, layout: Layout) -> None:
    sentences = [*filter(None, _transcripts(layout)), *islice(_sentences(layout), _TOKENIZER_SENTENCES)]
    if not sentences:
        raise UserError(f"{layout.lm_text}: there is no text to learn from; give --text")
    Tokenizer.train(sentences, config.model.tokenizer).save(layout.tokenizer)


def language_text(config: Config, layout: Layout, tokens: Tokenizer) -> np.ndarray:
    """What the n-gram and the prior learn from: the transcripts, then the text."""
    transcripts = _transcripts(layout)
    known = set(transcripts)
    sentences = chain(transcripts, (sentence for sentence in _sentences(layout) if sentence not in known))
    return tokens.stream(sentences, config.model.ngram.max_tokens)


def ngram(config: Config, layout: Layout) -> None:
    from jsa_asr.search.arpa import read_arpa
    from jsa_asr.search.kneser_ney import estimate

    tokens, settings = Tokenizer.load(layout.tokenizer), config.model.ngram
    text = language_text(config, layout, tokens)
    if settings.arpa:
        model = read_arpa(settings.arpa, tokens.pieces, lambda word: tokens.encode(normalise(word)), tokens.separator)
    else:
        model = estimate(text, tokens.size, settings, tokens.separator)
    model.with_frequencies(text).save(layout.ngram)


def results(config: Config, layout: Layout) -> None:
    from jsa_asr.evaluation.results import write_results

    write_results(layout.root, systems(config, layout), MODES)
