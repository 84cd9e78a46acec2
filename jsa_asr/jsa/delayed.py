"""Delayed acceptance, for a target with a factor that is too costly to compute for every candidate."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

lazy from torch import Tensor

from jsa_asr.jsa.kernels import Kernel
from jsa_asr.jsa.posterior import State
from jsa_asr.jsa.walkers import IMPOSSIBLE, Walkers


@dataclass(frozen=True)
class Delayed:
    """Move by `kernel` under the posterior's target π, and keep the move with probability min(1, c(h')/c(h)).

    This leaves πc invariant if `kernel` is reversible under π, as `Mis`, `HeadTail` and `Span` each are. The correction
    c is computed only for the chains that moved.
    """

    kernel: Kernel
    log_correction: Callable[[Sequence[int], Sequence[State]], Tensor]  # finite, and called as `log_target` is

    def move(self, walkers: Walkers) -> None:
        before = [(walker.state, walker.accepted) for walker in walkers]
        self.kernel.move(walkers)
        moved = []
        for row, (walker, (state, accepted)) in enumerate(zip(walkers, before, strict=True)):
            walker.shares = ()  # its pool follows π alone
            if state is not None and walker.log_target.get(state) != IMPOSSIBLE and walker.state not in (None, state):
                moved.append((row, walker, state, accepted))
        if not moved:
            return
        rows = [row for row, *_ in moved for _ in range(2)]
        states = [state for _, walker, old, _ in moved for state in (old, *walker.held)]
        for (_, walker, old, accepted), (log_old, log_new) in zip(
            moved, self.log_correction(rows, states).view(-1, 2).tolist(), strict=True
        ):
            if not walker.rng.random() < math.exp(min(0.0, log_new - log_old)):
                walker.state, walker.accepted = old, accepted
