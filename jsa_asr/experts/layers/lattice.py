"""The sum over monotonic alignments of tokens to frames, which CTC and the channel both need.

Each token takes one frame or more, in order, and class 0 (the blank, or silence) may fill any gap.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from jsa_asr.device import upload
from jsa_asr.experts.batch import within
from jsa_asr.experts.layers.lattice_cpu import LogSumAlignments


def log_sum_alignments(
    scores: Tensor, frames: Tensor, rows: Sequence[int], labels: np.ndarray, lengths: np.ndarray, *, ctc: bool
) -> Tensor:
    """log Σ over alignments of exp(Σ_t scores[row, t, class at t]), for each candidate; -inf if there is none.

    scores: [utterances, frames, classes], float32. labels: [candidates, tokens], the class of each token, padded.
    With `ctc`, the scores are log-probabilities and equal neighbours need a blank between them.
    """
    if scores.device.type == "cpu":
        return LogSumAlignments.apply(scores, frames, np.array(rows), labels, lengths, ctc)
    return by_ctc_loss(scores, frames, rows, labels, lengths, ctc=ctc)


def by_ctc_loss(
    scores: Tensor, frames: Tensor, rows: Sequence[int], labels: np.ndarray, lengths: np.ndarray, *, ctc: bool
) -> Tensor:
    """The same through torch's kernel, which is the fast way on a GPU."""
    device = scores.device
    frames, targets, sizes = frames[list(rows)], torch.from_numpy(labels), torch.from_numpy(lengths)
    scores = scores.index_select(0, upload(rows, device))
    needed, normaliser = sizes, torch.zeros((), device=device)
    if ctc:
        needed = sizes + ((targets[:, 1:] == targets[:, :-1]) & within(sizes - 1, targets.shape[1] - 1)).sum(1)
    else:
        # One class per position, so that no neighbours are equal. The gradient of ctc_loss assumes normalised
        # frames: normalise them, and add the normaliser back.
        classes = upload(torch.nn.functional.pad(targets, (1, 0)), device)
        raw = scores.gather(2, classes[:, None].expand(-1, scores.shape[1], -1))
        scores = raw.log_softmax(2)
        normaliser = ((raw[..., 0] - scores[..., 0]) * upload(within(frames, raw.shape[1]), device)).sum(1)
        targets = torch.arange(1, targets.shape[1] + 1).expand_as(targets)
    # zero_infinity keeps the gradient finite; the value that it gives is replaced below.
    losses = torch.nn.functional.ctc_loss(
        scores.transpose(0, 1), upload(targets, device), frames, sizes, reduction="none", zero_infinity=True
    )
    return (normaliser - losses).masked_fill(upload(needed > frames, device), -torch.inf)
