"""What a model offers the kernels, and what is kept of each example between visits."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

lazy from torch import Tensor

State = tuple[int, ...]


class Posterior(Protocol):
    """A batch of examples under the current parameters. No gradients; `rows[i]` is the example of `states[i]`."""

    def log_target(self, rows: Sequence[int], states: Sequence[State]) -> Tensor:
        """[n] log π, up to a constant for each example; -inf for an invalid state."""

    def log_proposal(self, rows: Sequence[int], states: Sequence[State]) -> Tensor:
        """[n] log q, of the very density that `draw` uses."""

    def draw(self, count: int, rngs: Sequence[random.Random]) -> list[list[State]]:
        """`count` independent draws from q for each example, invalid ones included."""

    def head(self) -> list[list[State]]:
        """The n-best list of each example, best first. It may be empty, and must not depend on the chain's state."""


@dataclass(frozen=True)
class Chain:
    """One example's Markov chain. Its scores only measure drift: no kernel reads them. -inf is "not measured"."""

    state: State | None = None  # None has not started; () is a valid state
    log_target: float = -math.inf  # log π(state) when last written
    visits: int = 0
    stays: int = 0  # consecutive visits that left the state unchanged
    log_head: float = -math.inf  # log Σ π over the head when last written
