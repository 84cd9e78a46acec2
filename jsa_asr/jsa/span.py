"""Local moves, for states so long that no whole-state proposal is right everywhere at once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from jsa_asr.jsa.kernels import require_positive
from jsa_asr.jsa.posterior import State
from jsa_asr.jsa.walkers import Walker, Walkers

Phrase = tuple[int | State, ...]  # tokens, or words where there is a separator


@dataclass(frozen=True)
class Span:
    """Swap one phrase for another where the head's members differ. Exact, but it reaches only part of the space, so
    compose it with `HeadTail` or `Mis`.

    Choose a swap u→v uniformly, then one of the n_u(h) occurrences of u, and accept with π(h')n_u(h) / (π(h)n_v(h')).
    The swap v→u at the same place undoes the move, so the ratio holds even if several moves lead from h to h'.
    """

    steps: int = 8  # a step whose phrase does not occur is spent, and costs no scoring
    separator: int | None = None  # the token between words; with it, phrases are whole words
    longest: int = 6  # the longest difference to look for, in words or else in tokens

    def __post_init__(self) -> None:
        require_positive(steps=self.steps, longest=self.longest)

    def move(self, walkers: Walkers) -> None:
        starts = walkers.starts()
        walkers.score_target(w.held + head for w, head in zip(walkers, starts, strict=True))
        for walker, head in zip(walkers, starts, strict=True):
            walker.restart_unless_possible(walker.log_target.__getitem__)
            walker.start_in(head)
        walks = [self._walk(walker, head) for walker, head in zip(walkers, walkers.heads, strict=True)]
        for proposals in zip_longest(*walks):
            walkers.score_target([] if h is None else [h] for h in proposals)

    def _walk(self, walker: Walker, head: list[State]) -> Iterator[State]:
        """Step one chain, pausing at each proposal that has no score yet so that the batch is scored together."""
        if walker.state is None or not (swaps := self.swaps(head)):
            return
        units = self._split(walker.state)
        for _ in range(self.steps):
            old, new = walker.rng.choice(swaps)
            if not (places := occurrences(old, units)):
                continue
            place = walker.rng.choice(places)
            swapped = units[:place] + new + units[place + len(old) :]
            proposal = self._join(swapped)
            if proposal not in walker.log_target:
                yield proposal
            log_ratio = walker.log_target[proposal] - walker.log_target[walker.state]
            if walker.accept(proposal, log_ratio + math.log(len(places) / len(occurrences(new, swapped)))):
                units = swapped

    def swaps(self, head: Sequence[State]) -> list[tuple[Phrase, Phrase]]:
        """How the head's first differs from the others: distinct pairs of non-empty phrases, each in both orders."""
        members = [self._split(state) for state in head]
        anchor = 2 if self.separator is None else 1  # single tokens agree by chance too often
        found = (pair for other in members[1:] for pair in differences(members[0], other, self.longest, anchor))
        return list(dict.fromkeys(swap for u, v in found if u and v and u != v for swap in ((u, v), (v, u))))

    def _split(self, state: State) -> Phrase:
        """Empty words are kept, so that states and lists of words correspond one to one."""
        if self.separator is None:
            return state
        words, start = [], 0
        for _ in range(state.count(self.separator)):
            end = state.index(self.separator, start)
            words.append(state[start:end])
            start = end + 1
        return (*words, state[start:])

    def _join(self, units: tuple) -> State:
        if self.separator is None:
            return units
        return tuple(chain.from_iterable((self.separator, *word) for word in units))[1:]


def occurrences(phrase: Phrase, units: Phrase) -> list[int]:
    """Where the phrase starts, overlaps included."""
    first, size = phrase[0], len(phrase)
    return [i for i, unit in enumerate(units) if unit == first and units[i : i + size] == phrase]


def differences(a: Phrase, b: Phrase, longest: int, anchor: int) -> Iterator[tuple[Phrase, Phrase]]:
    """The stretches where two sequences differ, in one pass: after a mismatch, skip as little as makes `anchor` units
    agree again. An edit distance would take quadratic time, and any list of swaps keeps the kernel exact."""
    i = j = 0
    while a[i:] != b[j:]:
        for x, y in zip(a[i:], b[j:], strict=False):
            if x != y:
                break
            i, j = i + 1, j + 1
        for m, n in _skips(longest):
            if i + m <= len(a) and j + n <= len(b) and a[i + m : i + m + anchor] == b[j + n : j + n + anchor]:
                break
        else:
            return
        # An insertion takes in a neighbour, so that neither phrase is empty.
        before, after = (0, 0) if m and n else (1, 0) if i and j else (0, 1)
        yield a[i - before : i + m + after], b[j - before : j + n + after]
        i, j = i + m, j + n


def _skips(longest: int) -> Iterator[tuple[int, int]]:
    """Pairs of lengths, the smallest and most even first."""
    for size in range(1, longest + 1):
        yield size, size
        for shorter in reversed(range(size)):
            yield size, shorter
            yield shorter, size
