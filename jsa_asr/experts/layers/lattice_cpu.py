"""The forward algorithm and its gradient on a CPU, ten times faster there than `ctc_loss`.

Candidates read their utterance's frame scores in place, so scoring stores no [candidates, frames, tokens] tensor.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from jsa_asr.search.compiled import compiled

_IMPOSSIBLE = np.float32(-1e30)  # finite, so that differences stay numbers
_NEGLIGIBLE = np.float32(1e-15)  # an occupancy; products of smaller ones would be slow denormals
_compiled = partial(compiled, error_model="numpy", fastmath={"nnan", "ninf", "contract", "arcp"})


@numba.njit(inline="always")
def _log_add(a: Any, b: Any) -> tuple[Any, Any]:
    """log(exp a + exp b) to 1e-5, and a's share of it. Arithmetic alone, so that loops over it become SIMD."""
    f = np.float32
    x = min(abs(a - b), f(16)) * f(-1 / 8)
    ratio = f(1) + x * (f(1) + x * (f(1 / 2) + x * (f(1 / 6) + x * (f(1 / 24) + x * (f(1 / 120) + x * f(1 / 900))))))
    ratio *= ratio
    ratio *= ratio
    ratio = ratio * ratio if x > f(-2) else f(0)  # exp(-|a - b|)
    z = ratio / (f(2) + ratio)
    s = z * z  # log(1 + ratio) = 2 atanh z
    total = max(a, b) + z * (f(2) + s * (f(2 / 3) + s * (f(2 / 5) + s * (f(2 / 7) + s * f(2 / 8)))))
    return total, (f(1) if a > b else ratio) / (f(1) + ratio)


@_compiled
def _forward(scores: np.ndarray, labels: np.ndarray, repeated: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    """The log sum, and the share of it that ends in the last gap. `shares` has a row a frame, or one to reuse."""
    tokens, size = len(labels), len(repeated)
    gap = np.full(size, _IMPOSSIBLE)  # gap[i]: in the gap before token i
    token = np.full(size + 1, _IMPOSSIBLE)  # token[i + 1]: in token i
    following, emitted = token.copy(), np.zeros(size, np.float32)
    gap[0] = 0
    for t in range(len(scores)):
        frame, waits, stays = scores[t], shares[t % len(shares), 0], shares[t % len(shares), 1]
        for i in range(tokens):
            emitted[i] = frame[np.uint64(labels[i])]
        blank = frame[0]
        for i in range(size):
            waited = gap[i]
            arrived, waits[i] = _log_add(waited, token[i])
            entered, stays[i] = _log_add(token[i + 1], waited if repeated[i] > 0 else arrived)
            following[i + 1], gap[i] = entered + emitted[i], arrived + blank
        token, following = following, token
    return _log_add(gap[tokens], token[tokens])


@_compiled
def _backward(labels: np.ndarray, repeated: np.ndarray, shares: np.ndarray, last: float, gradient: np.ndarray) -> None:
    """Hand the occupancy of each state back to those before it. Each frame's occupancies are the gradient."""
    tokens, size, one = len(labels), len(repeated), np.float32(1)
    gap, token, left = np.zeros(size, np.float32), np.zeros(size + 1, np.float32), np.zeros(size + 1, np.float32)
    gap[tokens], token[tokens] = last, 1 - last
    for t in range(len(shares) - 1, -1, -1):
        waits, stays = shares[t, 0], shares[t, 1]
        gradient[t, 0] = gap.sum()
        for i in range(tokens):
            gradient[t, np.uint64(labels[i])] += token[i + 1]
        for i in range(size):
            entered = token[i + 1] * (one - stays[i])
            arrived = gap[i] + entered * (one - repeated[i])
            waited = arrived * waits[i] + entered * repeated[i]
            gap[i], left[i] = waited if waited > _NEGLIGIBLE else 0, arrived * (one - waits[i])
        for i in range(size):
            held = token[i + 1] * stays[i] + left[i + 1]
            token[i + 1] = held if held > _NEGLIGIBLE else 0


@_compiled
def _candidates(
    chosen: np.ndarray,
    scores: np.ndarray,
    frames: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    lengths: np.ndarray,
    ctc: bool,
    sums: np.ndarray,
    gradients: np.ndarray,
) -> None:
    for n in chosen:
        own, steps = labels[n, : lengths[n]], frames[rows[n]]
        repeated = np.zeros((len(own) + 16) // 16 * 16, np.float32)  # whole SIMD registers
        for i in range(1, len(own)):
            repeated[i] = ctc and own[i] == own[i - 1]
        shares = np.empty((steps if len(gradients) else 1, 2, len(repeated)), np.float32)
        total, last = _forward(scores[rows[n], :steps], own, repeated, shares)
        if total > _IMPOSSIBLE / 2:
            sums[n] = total
            if len(gradients):
                _backward(own, repeated, shares, last, gradients[n])


class LogSumAlignments(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        scores: Tensor,
        frames: Tensor,
        rows: np.ndarray,
        labels: np.ndarray,
        lengths: np.ndarray,
        ctc: bool,
    ) -> Tensor:
        sums = np.full(len(rows), -np.inf, np.float32)
        gradients = np.zeros((len(rows) * context.needs_input_grad[0], *scores.shape[1:]), np.float32)
        arguments = (scores.detach().contiguous().numpy(), frames.numpy(), rows, labels, lengths, ctc, sums, gradients)
        threads = torch.get_num_threads()
        with ThreadPoolExecutor(threads) as pool:
            shares = (np.arange(first, len(rows), threads) for first in range(threads))
            list((pool.map if threads > 1 else map)(lambda chosen: _candidates(chosen, *arguments), shares))
        context.saved = torch.from_numpy(gradients), torch.from_numpy(rows), scores.shape
        return torch.from_numpy(sums)

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        gradients, rows, shape = context.saved
        return torch.zeros(shape).index_add_(0, rows, gradients * outer[0][:, None, None]), *[None] * 5
