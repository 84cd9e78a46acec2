"""Whisper's decoder, scoring and proposing normalised text."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import batched

import numpy as np
import torch
from torch import Tensor

from jsa_asr.backbones.base import equal_parts
from jsa_asr.backbones.whisper import WINDOW
from jsa_asr.constants import FRAMES_PER_SECOND
from jsa_asr.experts.base import Candidates, Proposer, likeness
from jsa_asr.experts.batch import Batch
from jsa_asr.experts.layers.sampling import draw_stepwise, greedy_stepwise
from jsa_asr.experts.whisper.decoder import WhisperDecoder
from jsa_asr.jsa import State
from jsa_asr.search.hypothesis import Hypothesis
from jsa_asr.search.ngram import Ngram
from jsa_asr.search.segments import Segment
from jsa_asr.search.stepwise import Move, stepwise_search
from jsa_asr.store.features import WAVEFORM
from jsa_asr.weights import Weights
lazy from jsa_asr.experts.whisper.recogniser import WhisperRecogniser

_SPARE_TOKENS = 12  # of every length cap
_PRESELECT = 24  # tokens of each slot that the n-gram reads
_MUST_END = 3.0  # nats by which the end leads every other token
_MAY_END = -0.5
_PADDED_AT_ONCE = 12  # utterances, each with 30 seconds of keys and values


class _Ruled:
    """A stepper whose log-probabilities a rule changes in place. The rule is told whether this is the first step."""

    def __init__(self, decoder: WhisperDecoder, rule: Callable[[Tensor, bool], None]) -> None:
        self._stepper, self._rule, self.end = decoder.stepper(), rule, decoder.end

    def step(self, move: Move | None) -> Tensor:
        self._rule(log_probs := self._stepper.step(move), move is None)
        return log_probs


def _end_with_the_speech(log_probs: Tensor, first: bool) -> None:
    """A hypothesis ends only where the decoder wants to, and must where it much prefers to.

    Whisper rates stopping after any sentence, or at once, above any one spelling of much speech or of hard speech.
    A bonus for each letter can pay for invented words after the speech has ended.
    """
    going_on, ending = log_probs[..., :-1], log_probs[..., -1]
    lead = ending - going_on.amax(2)
    going_on[(lead > _MUST_END).nonzero(as_tuple=True)] = -torch.inf
    ending.masked_fill_(lead < _MAY_END, -torch.inf)


class WhisperExpert(Proposer):
    """An utterance of over 30 seconds has one hypothesis, made in parts, and a text scores by its likeness to that."""

    costly = True

    def __init__(self, recogniser: WhisperRecogniser, batch: Batch) -> None:
        self.recogniser, self.vocabulary, self.batch = recogniser, recogniser.vocabulary, batch
        self._frames: list[int] = batch.frames.tolist()
        lengths = (int(self.vocabulary.tokens_per_second * count / FRAMES_PER_SECOND) for count in self._frames)
        self._caps = [min(recogniser.most_tokens, _SPARE_TOKENS + length) for length in lengths]

    @cached_property
    def _decoder(self) -> WhisperDecoder:
        return self.recogniser.decoder(self.recogniser.outputs(self.batch))

    @cached_property
    def _too_long(self) -> dict[int, str]:
        rows = [row for row, count in enumerate(self._frames) if count > WINDOW]
        return dict(zip(rows, self._as_in_transformers(rows), strict=True))

    def text(self, tokens: State) -> str:
        return self.vocabulary.text(tokens)

    def score(self, candidates: Candidates) -> Tensor:
        """Of the text as it is. Whisper takes up its style at once, and capitals or a prompt did no better."""
        asked, places = np.unique(candidates.rows, return_inverse=True)
        if "_decoder" not in vars(self) and 2 * len(asked) <= len(self.batch):
            # An utterance's keys and values cost more than a few candidates, so the others' are not computed.
            few = WhisperExpert(self.recogniser, self.batch.select(asked.tolist()))
            return few.score(replace(candidates, rows=places.tolist()))
        most, end = self.recogniser.most_tokens, self.vocabulary.end
        targets = [(*self.vocabulary.tokens(text), end)[:most] for text in candidates.texts]
        scores = self._decoder.log_probs(candidates.rows, targets)
        for number, (row, text) in enumerate(zip(candidates.rows, candidates.texts, strict=True)):
            if row in self._too_long:
                scores[number] = likeness(text, self._too_long[row])
        return scores

    def greedy(self, rough: bool = False) -> list[str]:
        if not rough:
            return self._as_in_transformers(range(len(self.batch)))
        found = enumerate(self._greedy(self._decoder, self._caps))
        return [self._too_long.get(row, self.text(tokens)) for row, tokens in found]

    def _as_in_transformers(self, rows: Sequence[int]) -> list[str]:
        """With the whole padding, and up to the model's own limit of tokens."""
        parts = [(row, part) for row in rows for part in equal_parts(self.batch.streams[row](WAVEFORM), WINDOW)]
        texts: dict[int, list[str]] = {row: [] for row in rows}
        for chosen in batched(parts, _PADDED_AT_ONCE, strict=False):
            decoder = self.recogniser.padded_decoder([part for _, part in chosen])
            found = self._greedy(decoder, [self.recogniser.most_tokens] * len(chosen))
            for (row, _), tokens in zip(chosen, found, strict=True):
                texts[row] += self.text(tokens).split()
        return list(map(" ".join, texts.values()))

    def _greedy(self, decoder: WhisperDecoder, caps: Sequence[int]) -> list[State]:
        def begin_with_a_word(log_probs: Tensor, first: bool) -> None:
            if first:
                log_probs[..., self.vocabulary.never_first] = -torch.inf

        return greedy_stepwise(_Ruled(decoder, begin_with_a_word), caps)

    def search(self, ngram: Ngram, weights: Weights, beam: int, nbest: int, frames: int = 0) -> list[list[Segment]]:
        """The list always holds what Whisper says without the n-gram. A text may be listed in several spellings."""
        stepper, separator = _Ruled(self._decoder, _end_with_the_speech), self.recogniser.tokenizer.separator
        spelling = self.vocabulary.spelling
        found = stepwise_search(
            stepper,
            self._caps,
            ngram,
            weights,
            beam,
            nbest,
            separator,
            spelling,
            _PRESELECT,
            keep_greedy=True,
            recombine=True,
        )
        for row, text in self._too_long.items():
            found[row] = [Hypothesis(self.vocabulary.tokens(text), 0)]
        return [[Segment(0, end, own or [Hypothesis((), 0)])] for own, end in zip(found, self._frames, strict=True)]

    def draw(self, count: int, rngs: Sequence[random.Random]) -> list[list[State]]:
        return draw_stepwise(self._decoder.stepper(), self._caps, count, rngs)
