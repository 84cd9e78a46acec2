"""The chains of a batch during one visit, and the scores that they share between kernels.

Scores last no longer than the visit, so a stored state is always rescored under the current parameters.
"""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

lazy from torch import Tensor

from jsa_asr.jsa.posterior import Posterior, State

IMPOSSIBLE = -math.inf


def log_sum(log_weights: Sequence[float]) -> float:
    top = max(log_weights, default=IMPOSSIBLE)
    if top == IMPOSSIBLE:
        return IMPOSSIBLE
    return top + math.log(sum(math.exp(w - top) for w in log_weights))


def normalise(log_weights: Sequence[float]) -> list[float]:
    """Probabilities in proportion to the weights; none if every weight is 0."""
    total = log_sum(log_weights)
    return [] if total == IMPOSSIBLE else [math.exp(w - total) for w in log_weights]


@dataclass(slots=True)
class Walker:
    """One chain while kernels move it."""

    state: State | None
    rng: random.Random
    log_target: dict[State, float] = field(default_factory=dict)
    log_proposal: dict[State, float] = field(default_factory=dict)
    pool: Sequence[State] = ()  # where samples beyond the first come from,
    shares: Sequence[float] = ()  # and with what probabilities

    # The rest is for diagnostics.
    offered: Sequence[State] = ()  # candidates that did not come from the chain itself
    steps: int = 0
    accepted: int = 0
    restarted: bool = False
    log_head: float = IMPOSSIBLE
    log_normaliser: float = IMPOSSIBLE
    ess: float | None = None
    tail_mass: float | None = None

    @property
    def held(self) -> list[State]:
        """The current state, if there is one."""
        return [] if self.state is None else [self.state]

    def log_weight(self, state: State) -> float:
        """log π/q, taken as -inf where either is 0."""
        if self.log_target[state] == IMPOSSIBLE or self.log_proposal[state] == IMPOSSIBLE:
            return IMPOSSIBLE
        return self.log_target[state] - self.log_proposal[state]

    def restart_unless_possible(self, log_score: Callable[[State], float]) -> None:
        if self.state is not None and log_score(self.state) == IMPOSSIBLE:
            self.state, self.restarted = None, True

    def start_in(self, head: Sequence[State]) -> None:
        """Give a chain that has no state one from the head, drawn by π."""
        if self.state is None and (shares := normalise([self.log_target[h] for h in head])):
            self.state = self.rng.choices(head, shares)[0]

    def accept(self, proposal: State, log_ratio: float) -> bool:
        """The Metropolis-Hastings test: move with probability min(1, ratio)."""
        accepted = self.rng.random() < math.exp(min(0.0, log_ratio))
        self.steps += 1
        if accepted:
            self.state = proposal
            self.accepted += 1
        return accepted

    def resample(self, candidates: Sequence[State], log_weights: Sequence[float]) -> None:
        """Move to a candidate drawn by weight, or to no state if every weight is 0."""
        before = self.state
        self.pool, self.shares = candidates, normalise(log_weights)
        self.state = self.rng.choices(candidates, self.shares)[0] if self.shares else None
        if before is not None:
            self.steps += 1
            self.accepted += self.state != before

    def samples(self, count: int) -> list[State]:
        """The state, and `count - 1` more from the last kernel that had several to offer."""
        if self.state is None or count == 1 or not self.shares:
            return self.held * count
        return [self.state, *self.rng.choices(self.pool, self.shares, k=count - 1)]


class Walkers:
    """The walkers of a batch. Each method makes at most one call to the model, and no state is scored twice."""

    def __init__(self, posterior: Posterior, states: Sequence[State | None], rngs: Sequence[random.Random]) -> None:
        self._posterior = posterior
        self._walkers = [Walker(state, rng) for state, rng in zip(states, rngs, strict=True)]

    def __iter__(self) -> Iterator[Walker]:
        return iter(self._walkers)

    @cached_property
    def heads(self) -> list[list[State]]:
        # A state listed twice would weigh double.
        return [list(dict.fromkeys(head)) for head in self._posterior.head()]

    def starts(self) -> list[list[State]]:
        """The head of each chain that has no state. There is no search if all have one."""
        return [self.heads[row] if walker.state is None else [] for row, walker in enumerate(self)]

    def draw(self, count: int) -> list[list[State]]:
        return self._posterior.draw(count, [walker.rng for walker in self])

    def score_target(self, wanted: Iterable[Iterable[State]]) -> None:
        """Fill in each walker's `log_target` for its list of states."""
        _fill([walker.log_target for walker in self], wanted, self._posterior.log_target)

    def score_proposal(self, wanted: Iterable[Iterable[State]]) -> None:
        """The same for `log_proposal`, leaving out the states that π has already ruled out."""
        possible = (
            [h for h in states if walker.log_target[h] > IMPOSSIBLE]
            for walker, states in zip(self, wanted, strict=True)
        )
        _fill([walker.log_proposal for walker in self], possible, self._posterior.log_proposal)


def _fill(
    known: Sequence[dict[State, float]],
    wanted: Iterable[Iterable[State]],
    score: Callable[[Sequence[int], Sequence[State]], Tensor],
) -> None:
    rows: list[int] = []
    states: list[State] = []
    for row, (scores, candidates) in enumerate(zip(known, wanted, strict=True)):
        missing = [h for h in dict.fromkeys(candidates) if h not in scores]
        rows += [row] * len(missing)
        states += missing
    if not states:
        return
    for row, state, value in zip(rows, states, score(rows, states).tolist(), strict=True):
        if not value < math.inf:
            raise FloatingPointError(f"{score.__name__} gave {value} in row {row}: scores must be finite or -inf")
        known[row][state] = value
