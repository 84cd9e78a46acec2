"""Scoring 24 candidates an utterance with the proposal, the prior and the channel: batched, beside a full forward pass
of the same models for each candidate.

    python benchmarks/scoring.py EXPDIR
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from experiment import opened

from jsa_asr.decoding.candidates import searched
from jsa_asr.decoding.config import Tuning
from jsa_asr.decoding.panel import Panel
from jsa_asr.decoding.rank import Lists, total

CANDIDATES = 24
WEIGHTS = {"prior": 1, "ctc": 1, "channel": 0.01}


def batched(panel: Panel, lists: Lists) -> np.ndarray:
    return total(Panel(panel.system, panel.batch).scores(lists, WEIGHTS), WEIGHTS)


def one_at_a_time(panel: Panel, lists: Lists) -> np.ndarray:
    ends = panel.batch.frames.tolist()
    alone = [Panel(panel.system, panel.batch.cut([(row, 0, end)])) for row, end in enumerate(ends)]
    return np.concatenate([batched(own, [[text]]) for own, texts in zip(alone, lists, strict=True) for text in texts])


@torch.no_grad()
def main() -> None:
    job, results, seconds = opened(Path(sys.argv[1])), [], []
    with job.device.autocast():
        panels = job.dev().panels(job.system)[:3]
        work = [(panel, searched(panel, "ctc", Tuning().search, 64, CANDIDATES)) for panel in panels]
        for side, passes in ((batched, work), (one_at_a_time, work[:1])):  # warm up
            [side(*one) for one in passes]
        for side in (batched, one_at_a_time):
            started = time.perf_counter()
            results.append(np.concatenate([side(*one) for one in work]))
            seconds.append(time.perf_counter() - started)
    difference = np.median(abs(results[0] - results[1]))
    print(
        f"{len(results[0])} candidates on {job.device.place}: batched {seconds[0]:.3f} s, one at a time "
        f"{seconds[1]:.2f} s, {seconds[1] / seconds[0]:.0f} times; the scores' median difference is {difference:.3f}"
    )


if __name__ == "__main__":
    main()
