"""The sampling half of JSA: one visit to a batch of persistent chains."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from jsa_asr.jsa.kernels import Kernel, require_positive
from jsa_asr.jsa.posterior import Chain, Posterior, State
from jsa_asr.jsa.tally import Tally
from jsa_asr.jsa.walkers import IMPOSSIBLE, Walker, Walkers


@dataclass(frozen=True)
class Visit:
    chains: list[Chain]  # to store for the next visit
    samples: list[list[State]]  # each example's states for the gradient, equally weighted; none if it was skipped
    tally: Tally


def visit(
    posterior: Posterior,
    chains: Sequence[Chain],
    kernels: Sequence[Kernel],
    rngs: Sequence[random.Random],
    samples: int = 1,
) -> Visit:
    """Rescore each chain's state under the current parameters, and move it with each kernel in turn.

    An example's randomness comes from its own rng alone, so its result does not depend on the rest of the batch.
    """
    require_positive(samples=samples, kernels=len(kernels))
    walkers = Walkers(posterior, [chain.state for chain in chains], rngs)  # the states alone: their scores are stale
    for kernel in kernels:
        kernel.move(walkers)

    moved, tally = [], Tally()
    for chain, walker in zip(chains, walkers, strict=True):
        moved.append(_advance(chain, walker))
        tally.record(chain, moved[-1], walker)
    return Visit(moved, [walker.samples(samples) for walker in walkers], tally)


def _advance(chain: Chain, walker: Walker) -> Chain:
    if walker.state is None:
        return Chain(visits=chain.visits + 1)
    return Chain(
        state=walker.state,
        log_target=walker.log_target.get(walker.state, IMPOSSIBLE),
        visits=chain.visits + 1,
        stays=chain.stays + 1 if walker.state == chain.state else 0,
        log_head=walker.log_head,
    )
