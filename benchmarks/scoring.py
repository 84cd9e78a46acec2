"""Scoring 24 candidates an utterance with the proposal, the prior and the channel: batched, beside a full forward pass
of the same models for each candidate.

    python benchmarks/scoring.py EXPDIR
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import torch
from experiment import Opened

from jsa_asr.decoding.candidates import Candidates

CANDIDATES = 24


def scores(models, batch, rows, states) -> list[float]:
    terms = models.generative_terms(batch, rows, states)
    return (
        terms["prior"] + models.proposal.score(models.proposal.encode(batch), rows, states) + terms["channel"] / 100
    ).tolist()


def one_at_a_time(models, batch, rows, states) -> list[float]:
    def alone(row):
        return replace(
            batch, ids=[""], features=batch.features[row, None, : batch.frames[row]], frames=batch.frames[row, None]
        )

    return [scores(models, alone(row), [0], [state])[0] for row, state in zip(rows, states, strict=True)]


@torch.no_grad()
def main() -> None:
    opened, results, seconds = Opened(Path(sys.argv[1])), [], []
    models, weights = opened.models, opened.config.decode.weights
    with opened.device.autocast():
        batches = opened.dev_batches()[:3]
        lists = [
            Candidates.search(models, batch, models.proposal.encode(batch), weights, 64, CANDIDATES)
            for batch in batches
        ]
        for side, passes in ((scores, lists), (one_at_a_time, lists[:1])):  # warm up
            [side(models, found.batch, found.rows, found.states) for found in passes]
        for side in (scores, one_at_a_time):
            started = time.perf_counter()
            results.append([score for found in lists for score in side(models, found.batch, found.rows, found.states)])
            seconds.append(time.perf_counter() - started)
    difference = (torch.tensor(results[0]) - torch.tensor(results[1])).abs().median()
    print(
        f"{len(results[0])} candidates on {opened.device.place}: batched {seconds[0]:.3f} s, one at a time "
        f"{seconds[1]:.2f} s, {seconds[1] / seconds[0]:.0f} times; the scores' median difference is {difference:.3f}"
    )


if __name__ == "__main__":
    main()
