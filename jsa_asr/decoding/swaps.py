"""New candidates from old: each phrase in which a list differs from its best, tried in the best."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from jsa_asr.data.text import spaced_words


class Swap(NamedTuple):
    start: int  # in the words of the best
    end: int
    phrase: tuple[str, ...]


def _differences(best: Sequence[str], other: Sequence[str]) -> Iterator[Swap]:
    for same, blocks in groupby(Levenshtein.opcodes(best, other), lambda block: block.tag == "equal"):
        if not same:
            edits = list(blocks)
            start, end, phrase = edits[0].src_start, edits[-1].src_end, other[edits[0].dest_start : edits[-1].dest_end]
            yield Swap(start, end, tuple(phrase))
            if len(phrase) == end - start > 1:
                yield from (Swap(place, place + 1, (word,)) for place, word in enumerate(phrase, start))


def _applied(words: Sequence[str], swaps: Iterable[Swap]) -> str:
    changed = list(words)
    for start, end, phrase in sorted(swaps, reverse=True):
        changed[start:end] = phrase
    return "".join(changed).strip()


class Swaps:
    """Of one utterance's list, which has its best first."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._best, *others = texts
        self._words = spaced_words(self._best)
        found = (swap for other in others for swap in _differences(self._words, spaced_words(other)))
        self.singles = {_applied(self._words, [swap]): swap for swap in found}

    def combined(self, totals: Mapping[str, float]) -> list[str]:
        """The best with the two swaps that gained most, the three, and so on, as far as they leave each other room."""
        gains = [text for text in totals if text in self.singles and totals[text] > totals[self._best]]
        taken: list[Swap] = []
        for swap in map(self.singles.__getitem__, gains):
            if all(swap.start >= other.end or swap.end <= other.start for other in taken):
                taken.append(swap)
        return [_applied(self._words, taken[:count]) for count in range(2, len(taken) + 1)]
