"""An n-best list for every few seconds of an utterance.

A whole utterance's n-best list varies only its few most doubtful words, and the longer it is, the smaller their share.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from jsa_asr.constants import BOUNDARY
from jsa_asr.search.ctc import divided_by_frequency, search_frames
from jsa_asr.search.hypothesis import Hypothesis
from jsa_asr.search.ngram import Ngram
from jsa_asr.weights import Weights

_SURE = np.log(0.6)  # a frame at least this likely to be a separator may be a cut


class Segment(NamedTuple):
    """The frames between two cuts. Each cut is one frame, which stands for a separator."""

    start: int
    end: int
    hypotheses: list[Hypothesis]  # best first


def cuts(separator_log_probs: np.ndarray, frames: int) -> list[int]:
    """The surest separators about `frames` apart, none within half that of another or of an end."""
    chosen = [-1]
    sure = np.flatnonzero(separator_log_probs[: max(0, len(separator_log_probs) - frames // 2)] > _SURE)
    while len(later := sure[sure > chosen[-1] + frames // 2]):
        near = later[later <= max(later[0], chosen[-1] + frames * 3 // 2)]
        chosen.append(int(near[separator_log_probs[near].argmax()]))
    return chosen[1:]


def search_by_segments(
    log_probs: np.ndarray,
    lengths: np.ndarray,
    ngram: Ngram,
    weights: Weights,
    beam: int,
    nbest: int,
    separator: int | None,
    frames: int,
    threads: int = 1,
) -> list[list[Segment]]:
    """Each utterance's segments of about `frames`; with 0, or no separator, it is one segment.

    The n-gram reads each segment after the best hypotheses of those before it. No hypothesis holds the unknown token.
    """
    if log_probs.shape[2] != ngram.vocab_size or beam < 1:
        raise ValueError(f"cannot search {log_probs.shape[2]} tokens with an n-gram of {ngram.vocab_size}, beam {beam}")

    def search(utterance: np.ndarray, length: int) -> list[Segment]:
        scores = divided_by_frequency(utterance[:length], ngram, weights)
        segments, start, state = [], 0, ngram.start
        ends = cuts(utterance[:length, separator], frames) if frames and separator is not None else []
        for end in [*ends, length]:
            closing = separator if separator and end < length else BOUNDARY
            found = search_frames(scores[start:end], ngram, weights, beam, nbest, separator, state, closing)
            segments.append(Segment(start, end, found))
            if found[0].tokens:
                state = ngram.state_after(state, (*found[0].tokens, closing))
            start = end + 1
        return segments

    with ThreadPoolExecutor(threads) as pool:
        return list((pool.map if threads > 1 else map)(search, log_probs, lengths.tolist()))
