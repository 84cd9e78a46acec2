"""Distance to the exact posterior while the parameters move between visits, at several step sizes.

The channel's means take a random walk that keeps their scale, and the proposal follows them with its usual error.
Chains start at exact samples, so whatever distance builds up is lag.
"""

import argparse
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import mean

import torch
from toy import Copies, Utterances, print_table

from jsa_asr.jsa import Chain, HeadTail, Kernel, Mis, Span, Tally, visit
from jsa_asr.jsa.walkers import Walkers


@dataclass(frozen=True)
class ReuseScores:
    """The mistake that `visit` avoids: take each state's score from when it was stored."""

    chains: Sequence[Chain]

    def move(self, walkers: Walkers) -> None:
        for walker, chain in zip(walkers, self.chains, strict=True):
            if chain.visits:
                walker.log_target[chain.state] = chain.log_target


@dataclass(frozen=True)
class Sampler:
    kernels: Sequence[Kernel]
    keeps_chains: bool = True
    rescores: bool = True


SAMPLERS = {
    "`Mis(1)`": Sampler([Mis(1)]),
    "`Mis(8)`": Sampler([Mis(8)]),
    "`HeadTail(2)`": Sampler([HeadTail(2)]),
    "`HeadTail(2)`, `Span(32)`": Sampler([HeadTail(2), Span(32)]),
    "`HeadTail(2)`, chains restarted": Sampler([HeadTail(2)], keeps_chains=False),
    "`HeadTail(2)`, stored scores reused": Sampler([HeadTail(2)], rescores=False),
}


def trajectory(data: Utterances, step: float, visits: int) -> list[Utterances]:
    """The same noise at every step size, and for every sampler."""
    torch.manual_seed(1)
    path = [data]
    for _ in range(visits):
        path.append(replace(data, means=math.sqrt(1 - step**2) * path[-1].means + step * torch.randn_like(data.means)))
    return path


def follow(path: list[Utterances], sampler: Sampler, copies: int) -> tuple[float, float | None]:
    """The mean distance over the second half of the visits, and the drift that the chains report."""
    start = Copies(path[0], copies)
    chains, rngs, distances, tally = list(map(Chain, start.exact_states())), start.rngs(), [], Tally()
    for data in path[1:]:
        posterior = Copies(data, copies)
        stored = chains if sampler.keeps_chains else [Chain()] * len(chains)
        kernels = sampler.kernels if sampler.rescores else [ReuseScores(stored), *sampler.kernels]
        moved = visit(posterior, stored, kernels, rngs)
        chains, tally = moved.chains, tally + moved.tally
        distances.append(posterior.distance([chain.state for chain in chains]))
    return mean(distances[len(distances) // 2 :]), tally.summary()["drift"]


def main(steps: list[float], length: int, utterances: int, chains: int, visits: int) -> None:
    data = Utterances.random(utterances, length)
    paths = [trajectory(data, step, visits) for step in steps]
    results = {name: [follow(path, sampler, chains) for path in paths] for name, sampler in SAMPLERS.items()}
    late = [[Copies(data, chains) for data in path[1 + visits // 2 :]] for path in paths]
    rows = [
        ["Exact samples", *(mean(p.distance(p.exact_states()) for p in posteriors) for posteriors in late)],
        *([name, *(distance for distance, _ in row)] for name, row in results.items()),
        ["`drift` of `HeadTail(2)`, nats", *(drift for _, drift in results["`HeadTail(2)`"])],
    ]
    print_table(["Step size", *map(str, steps)], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=float, nargs="+", default=[0, 0.01, 0.03, 0.1, 0.3])
    parser.add_argument("--length", type=int, default=8)
    parser.add_argument("--utterances", type=int, default=8)
    parser.add_argument("--chains", type=int, default=200, help="on each utterance")
    parser.add_argument("--visits", type=int, default=30)
    torch.set_num_threads(1)
    main(**vars(parser.parse_args()))
