"""Diagnostics of the chains, kept as sums so that batches and ranks add up."""

from dataclasses import dataclass

from jsa_asr.jsa.posterior import Chain
from jsa_asr.jsa.walkers import IMPOSSIBLE, Walker

STUCK_AFTER = 3  # visits without a change


@dataclass
class Tally:
    visits: int = 0
    restarted: int = 0
    skipped: int = 0
    revisits: int = 0  # visits that began and ended with a state
    changed: int = 0
    stuck: int = 0
    steps: int = 0
    accepted: int = 0
    ess: float = 0.0
    ess_count: int = 0
    tail_mass: float = 0.0
    tail_mass_count: int = 0
    drift: float = 0.0
    drift_count: int = 0
    objective: float = 0.0
    objective_count: int = 0

    def __add__(self, other: Tally) -> Tally:
        return Tally(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def record(self, before: Chain, after: Chain, walker: Walker) -> None:
        self.visits += 1
        self.restarted += walker.restarted
        self.steps += walker.steps
        self.accepted += walker.accepted
        if after.state is None:
            self.skipped += 1
        elif before.state is not None:
            self.revisits += 1
            self.changed += after.state != before.state
            # A state that the search or q keeps offering is a confident chain, not a stuck one.
            self.stuck += after.stays >= STUCK_AFTER and after.state not in walker.offered
        if walker.ess is not None:
            self.ess += walker.ess
            self.ess_count += 1
        if walker.tail_mass is not None:
            self.tail_mass += walker.tail_mass
            self.tail_mass_count += 1
        if (drift := _drift(before, walker)) is not None:
            self.drift += drift
            self.drift_count += 1
        if walker.log_normaliser > IMPOSSIBLE:
            self.objective += walker.log_normaliser
            self.objective_count += 1

    def summary(self) -> dict[str, float | None]:
        """Shares and means for each example; None where the kernels measured nothing."""
        ratios = {
            "acceptance": (self.accepted, self.steps),
            "changed": (self.changed, self.revisits),
            "stuck": (self.stuck, self.revisits),
            "ess": (self.ess, self.ess_count),
            "tail_mass": (self.tail_mass, self.tail_mass_count),
            "drift": (self.drift, self.drift_count),
            "objective": (self.objective, self.objective_count),
            "restarted": (self.restarted, self.visits),
            "skipped": (self.skipped, self.visits),
        }
        return {name: total / count if count else None for name, (total, count) in ratios.items()}


def _drift(chain: Chain, walker: Walker) -> float | None:
    """How far the stored state's score has moved, in nats, against the head's mass where both visits weighed a head.

    That cancels a shift of all the example's scores, which leaves its posterior alone. An estimate of Σπ would do so
    too, but its noise would show as drift under fixed parameters.
    """
    now = IMPOSSIBLE if chain.state is None else walker.log_target.get(chain.state, IMPOSSIBLE)
    if IMPOSSIBLE in (now, chain.log_target):
        return None
    shift = 0.0 if IMPOSSIBLE in (walker.log_head, chain.log_head) else walker.log_head - chain.log_head
    return abs(now - chain.log_target - shift)
