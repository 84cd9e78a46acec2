"""The one interface: an expert scores transcripts of a batch's utterances, and a proposer also suggests them."""

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from rapidfuzz.distance import Levenshtein
from torch import Tensor

from jsa_asr.data.text import split_words
from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.experts.batch import Span
from jsa_asr.jsa import State
from jsa_asr.search.ngram import Ngram
from jsa_asr.search.segments import Segment
from jsa_asr.weights import Weights

_NATS_A_WORD = 4.0  # about what a recogniser's log-probability falls when one word of its best is changed


def likeness(text: str, best: str) -> float:
    """A guess at how far a recogniser would score `text` under its `best`."""
    return -_NATS_A_WORD * Levenshtein.distance(split_words(text), split_words(best))


@dataclass(frozen=True)
class Candidates:
    """Transcripts to score, end to end."""

    rows: Sequence[int]  # each one's utterance
    texts: Sequence[str]  # normalised
    tokens: Sequence[State]  # with the unknown token for what the tokenizer lacks

    @classmethod
    def of_texts(cls, rows: Sequence[int], texts: Sequence[str], tokenizer: Tokenizer) -> Self:
        return cls(rows, texts, list(map(tokenizer.encode, texts)))

    @classmethod
    def of_states(cls, rows: Sequence[int], states: Sequence[State], tokenizer: Tokenizer) -> Self:
        return cls(rows, list(map(tokenizer.decode, states)), states)


@dataclass(frozen=True)
class SegmentCandidates:
    """Transcripts of segments of the utterances."""

    spans: Sequence[Span]  # each segment, with the frames of the separators around it
    alone: Candidates  # whose rows are places in `spans`; with those separators
    in_context: Candidates  # the same, between the words of the neighbouring segments


class Expert(ABC):
    """Bound to one batch. A score depends only on the utterance and the transcript, which keeps the kernels exact."""

    costly: ClassVar[bool] = False  # if so, it is asked about a shortlist alone

    @abstractmethod
    def score(self, candidates: Candidates) -> Tensor:
        """[candidates]: higher is better, and -inf rules one out."""

    def score_segments(self, candidates: SegmentCandidates) -> Tensor | None:
        """Scores whose differences are about those of the whole utterances, if this expert can give them cheaply."""
        return None


class Proposer(Expert):
    """A recogniser. It searches and draws in tokens of its own, which `text` reads."""

    @abstractmethod
    def text(self, tokens: State) -> str:
        """Normalised."""

    @abstractmethod
    def greedy(self, rough: bool = False) -> list[str]:
        """The likeliest token at each step. With `rough`, Whisper is spared the encoding of its whole padding."""

    @abstractmethod
    def search(self, ngram: Ngram, weights: Weights, beam: int, nbest: int, frames: int = 0) -> list[list[Segment]]:
        """An n-best list for each utterance or, where the search can be cut, for each stretch of about `frames`."""

    @abstractmethod
    def draw(self, count: int, rngs: Sequence[random.Random]) -> list[list[State]]:
        """`count` independent draws for each utterance."""
