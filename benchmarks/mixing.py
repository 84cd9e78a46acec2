"""Distance to the exact posterior against scoring cost, for each kernel, with the parameters fixed."""

import argparse
from collections.abc import Sequence
from dataclasses import replace

import torch
from toy import Copies, Utterances, print_table

from jsa_asr.jsa import Chain, HardEm, HeadState, HeadTail, Kernel, Mis, Span, visit

TEXTBOOK = "`Mis(1)`, started from q"  # the others start in the head
KERNELS: dict[str, list[Kernel]] = {
    TEXTBOOK: [Mis(1)],
    "`Mis(1)`": [Mis(1)],
    "`Mis(8)`": [Mis(8)],
    "`HeadTail(2)`": [HeadTail(2)],
    "`HeadTail(16)`": [HeadTail(16)],
    "`HeadTail(2)`, `Span(32)`": [HeadTail(2), Span(32)],
    "`HeadState()`": [HeadState()],
    "`HardEm()`": [HardEm()],
}


def trace(posterior: Copies, kernels: Sequence[Kernel], budget: int, from_q: bool) -> list[tuple[float, float]]:
    """The cost so far and the distance after each visit."""
    rngs, points = posterior.rngs(), []
    chains = [Chain(state) for (state,) in posterior.draw(1, rngs)] if from_q else [Chain()] * len(rngs)
    while posterior.cost < budget:
        chains = visit(posterior, chains, kernels, rngs).chains
        points.append((posterior.cost, posterior.distance([chain.state for chain in chains])))
    return points


def main(lengths: list[int], utterances: int, chains: int, budget: int, levels: list[float]) -> None:
    for length in lengths:
        pool = Utterances.random(10 * utterances, length)
        data = replace(pool, frames=pool.frames[Copies(pool, 1).head_mass() < 0.5][:utterances])
        exact = Copies(data, chains)
        mass = exact.head_mass()
        print(
            f"Length {length}: {len(data.means) ** length:.1e} states, head mass {mass.min():.1e} to {mass.max():.1e}."
        )
        print(f"Exact samples are at distance {exact.distance(exact.exact_states()):.3f}.\n")

        rows = []
        for name, kernels in KERNELS.items():
            points = trace(Copies(data, chains), kernels, budget, from_q=name == TEXTBOOK)
            reached = [next((round(cost) for cost, d in points if d <= level), "never") for level in levels]
            rows.append([name, round(points[-1][0] / len(points)), points[0][1], points[-1][1], *reached])
        header = ["Kernel", "Cost of a visit", "Distance after 1 visit", f"At cost {budget}"]
        print_table([*header, *(f"Cost to reach {level}" for level in levels)], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lengths", type=int, nargs="+", default=[8, 32])
    parser.add_argument("--utterances", type=int, default=8)
    parser.add_argument("--chains", type=int, default=200, help="on each utterance")
    parser.add_argument("--budget", type=int, default=1200, help="model passes for each chain")
    parser.add_argument("--levels", type=float, nargs="+", default=[0.15, 0.1, 0.05], help="distances to reach")
    torch.set_num_threads(1)
    main(**vars(parser.parse_args()))
