"""The forward algorithm for scoring on a CPU, where it stores no [candidates, frames, tokens] tensor."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import torch

_IMPOSSIBLE = np.float32(-1e30)  # finite, so that differences stay numbers
_FAST = {"nnan", "ninf", "contract", "arcp"}


@numba.njit(inline="always", fastmath=_FAST, error_model="numpy")
def _log_add(a: float, b: float) -> float:
    """log(exp a + exp b) to 1e-5, in arithmetic alone so that loops over it become SIMD."""
    f = np.float32
    x = min(abs(a - b), f(16)) * f(-1 / 8)
    ratio = f(1) + x * (f(1) + x * (f(1 / 2) + x * (f(1 / 6) + x * (f(1 / 24) + x * (f(1 / 120) + x * f(1 / 900))))))
    ratio *= ratio
    ratio *= ratio
    ratio *= ratio  # exp(-|a - b|)
    z = ratio / (f(2) + ratio)
    s = z * z  # log(1 + ratio) = 2 atanh z
    return max(a, b) + z * (f(2) + s * (f(2 / 3) + s * (f(2 / 5) + s * (f(2 / 7) + s * f(2 / 8)))))


@numba.njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy")
def _one(scores: np.ndarray, labels: np.ndarray, ctc: bool) -> float:
    frames, tokens = len(scores), len(labels)
    size = (tokens + 16) // 16 * 16  # whole SIMD registers; the positions past the end are never read back
    gap = np.full(size, _IMPOSSIBLE)  # gap[i]: in the gap before token i
    token = np.full(size + 1, _IMPOSSIBLE)  # token[i + 1]: in token i
    following, emitted, repeated = token.copy(), np.zeros(size, np.float32), np.zeros(size, np.float32)
    for i in range(1, tokens):
        repeated[i] = ctc and labels[i] == labels[i - 1]
    gap[0] = 0
    for t in range(frames):
        frame = scores[t]
        for i in range(tokens):
            emitted[i] = frame[np.uint64(labels[i])]
        blank = frame[0]
        for i in range(size):
            waited = gap[i]
            arrived = _log_add(waited, token[i])
            following[i + 1] = _log_add(token[i + 1], waited if repeated[i] > 0 else arrived) + emitted[i]
            gap[i] = arrived + blank
        token, following = following, token
    return _log_add(gap[tokens], token[tokens])


@numba.njit(cache=True, nogil=True)
def _every(
    scores: np.ndarray,
    frames: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    lengths: np.ndarray,
    ctc: bool,
    sums: np.ndarray,
    first: int,
    stride: int,
) -> None:
    for i in range(first, len(rows), stride):
        total = _one(scores[rows[i], : frames[rows[i]]], labels[i, : lengths[i]], ctc)
        sums[i] = total if total > _IMPOSSIBLE / 2 else -np.inf


def forward_algorithm(
    scores: np.ndarray, frames: np.ndarray, rows: np.ndarray, labels: np.ndarray, lengths: np.ndarray, ctc: bool
) -> np.ndarray:
    sums = np.empty(len(rows), np.float32)
    threads = torch.get_num_threads()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda i: _every(scores, frames, rows, labels, lengths, ctc, sums, i, threads), range(threads)))
    return sums
