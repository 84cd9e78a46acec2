"""Whole-state moves. `Mis` and `HeadTail` leave the target invariant; the other three are their inexact relatives.

Each `move` gathers the candidates of the whole batch, has them scored together, and then steps one chain at a time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from jsa_asr.jsa.posterior import State
from jsa_asr.jsa.walkers import IMPOSSIBLE, Walker, Walkers, log_sum, normalise


class Kernel(Protocol):
    def move(self, walkers: Walkers) -> None: ...


def require_positive(**counts: int) -> None:
    for name, count in counts.items():
        if count < 1:
            raise ValueError(f"{name} must be at least 1, not {count}")


@dataclass(frozen=True)
class Mis:
    """The Metropolis independence sampler: draw h' from q, accept with min(1, w(h')/w(h)), w = π/q. Exact."""

    steps: int = 1

    def __post_init__(self) -> None:
        require_positive(steps=self.steps)

    def move(self, walkers: Walkers) -> None:
        starts, draws = walkers.starts(), walkers.draw(self.steps)
        walkers.score_target(w.held + s + d for w, s, d in zip(walkers, starts, draws, strict=True))
        for walker, head in zip(walkers, starts, strict=True):
            walker.start_in(head)
        walkers.score_proposal(w.held + d for w, d in zip(walkers, draws, strict=True))
        for walker, proposals in zip(walkers, draws, strict=True):
            self._walk(walker, proposals)

    def _walk(self, walker: Walker, proposals: list[State]) -> None:
        walker.restart_unless_possible(walker.log_weight)
        log_weights = [walker.log_weight(h) for h in proposals]
        held = [walker.log_weight(h) for h in walker.held]
        path: list[State] = []
        for proposal, log_weight in zip(proposals, log_weights, strict=True):
            if walker.state is not None:
                walker.accept(proposal, log_weight - walker.log_weight(walker.state))
            elif log_weight > IMPOSSIBLE:
                walker.state = proposal
            path += walker.held
        walker.pool, walker.shares = path, [1.0] * len(path)
        walker.offered = proposals
        walker.ess = _effective_size(normalise(held + log_weights))
        walker.log_normaliser = log_sum(log_weights) - math.log(self.steps)


@dataclass(frozen=True)
class HeadTail:
    """Sum over the head, and sample the rest of the space with `tail` draws from q. Exact.

    A head member weighs π; a tail slot weighs π/(tail·q), or 0 if its state is in the head. A current state outside
    the head takes the first slot. With an empty head this is iterated sampling-importance-resampling.
    """

    tail: int = 2
    steps: int = 1

    def __post_init__(self) -> None:
        require_positive(tail=self.tail, steps=self.steps)

    def move(self, walkers: Walkers) -> None:
        heads, draws = walkers.heads, walkers.draw(self.tail * self.steps)
        # Seating the stored state now saves scoring the draw that it displaces.
        slots = [_seat(w.state, head, d) for w, head, d in zip(walkers, heads, draws, strict=True)]
        walkers.score_target(head + s for head, s in zip(heads, slots, strict=True))
        walkers.score_proposal([h for h in s if h not in head] for head, s in zip(heads, slots, strict=True))
        for walker, head, seated in zip(walkers, heads, slots, strict=True):
            self._walk(walker, head, seated)

    def _walk(self, walker: Walker, head: list[State], slots: list[State]) -> None:
        outside = any(h not in head for h in walker.held)
        fresh = slots[1:] if outside else slots
        walker.restart_unless_possible(walker.log_weight if outside else walker.log_target.__getitem__)
        head_weights = [walker.log_target[h] for h in head]
        for first in range(0, len(slots), self.tail):
            # Every state in the head has the same successors, so a chain that starts there needs no draw of its own.
            tail = _seat(walker.state, head, slots[first : first + self.tail])
            walker.resample(head + tail, head_weights + self._tail_weights(walker, head, tail))
        _measure(walker, head, fresh, self._tail_weights(walker, head, fresh))

    def _tail_weights(self, walker: Walker, head: list[State], tail: list[State]) -> list[float]:
        return [IMPOSSIBLE if h in head else walker.log_weight(h) - math.log(len(tail)) for h in tail]


@dataclass(frozen=True)
class HeadState:
    """Draw from the head and the current state by π alone. Inexact: nothing leads out of the head."""

    def move(self, walkers: Walkers) -> None:
        heads = walkers.heads
        pools = [list(dict.fromkeys(head + w.held)) for w, head in zip(walkers, heads, strict=True)]
        walkers.score_target(pools)
        for walker, head, pool in zip(walkers, heads, pools, strict=True):
            walker.restart_unless_possible(walker.log_target.__getitem__)
            walker.resample(pool, [walker.log_target[h] for h in pool])
            _measure(walker, head)


@dataclass(frozen=True)
class HardEm:
    """Take the head's best under π, whatever the current state. Inexact: it maximises where JSA samples."""

    def move(self, walkers: Walkers) -> None:
        walkers.score_target(walkers.heads)
        for walker, head in zip(walkers, walkers.heads, strict=True):
            possible = [h for h in head if walker.log_target[h] > IMPOSSIBLE]
            walker.state = max(possible, key=walker.log_target.__getitem__, default=None)
            walker.shares = ()
            _measure(walker, head)


@dataclass(frozen=True)
class Top:
    """Pseudo-labelling: take the head's first, and never ask the target. Inexact."""

    def move(self, walkers: Walkers) -> None:
        for walker, head in zip(walkers, walkers.heads, strict=True):
            walker.state = head[0] if head else None
            walker.shares, walker.offered = (), head


def _seat(state: State | None, head: list[State], draws: list[State]) -> list[State]:
    return draws if state is None or state in head else [state, *draws[1:]]


def _effective_size(shares: Sequence[float]) -> float | None:
    return 1 / sum(share * share for share in shares) if shares else None


def _measure(walker: Walker, head: list[State], draws: Sequence[State] = (), log_weights: Sequence[float] = ()) -> None:
    """Record the diagnostics of a step over the head. Σπ is estimated without the stored state, which would bias it."""
    walker.offered = [*head, *draws]
    walker.log_head = log_sum([walker.log_target[h] for h in head])
    walker.log_normaliser = log_sum([walker.log_head, *log_weights])
    walker.ess = _effective_size(walker.shares)
    walker.tail_mass = sum(walker.shares[len(head) :]) if walker.shares else None
