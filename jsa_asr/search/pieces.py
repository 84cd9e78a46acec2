"""An n-best list for every second or two of an utterance.

A whole utterance's n-best list varies only its few most doubtful words, and the longer it is, the smaller their share.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from jsa_asr.constants import BOUNDARY
from jsa_asr.search.config import SearchWeights
from jsa_asr.search.ctc import divided_by_unigram, search_frames
from jsa_asr.search.hypothesis import Hypothesis
from jsa_asr.search.ngram import Ngram

_SURE = np.log(0.6)  # a frame at least this likely to be a separator may be a cut


class Piece(NamedTuple):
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


def piecewise_search(
    log_probs: np.ndarray,
    lengths: np.ndarray,
    ngram: Ngram,
    weights: SearchWeights,
    beam: int,
    nbest: int,
    separator: int,
    frames: int,
    threads: int = 1,
) -> list[list[Piece]]:
    """Each utterance's pieces. The n-gram reads each piece after the best hypotheses of those before it."""

    def search(utterance: np.ndarray, length: int) -> list[Piece]:
        scores = divided_by_unigram(utterance[:length], ngram, weights)
        pieces, start, state = [], 0, ngram.start
        for end in [*cuts(utterance[:length, separator], frames), length]:
            closing = separator if end < length else BOUNDARY
            found = search_frames(scores[start:end], ngram, weights, beam, nbest, separator, state, closing)
            pieces.append(Piece(start, end, found))
            if found[0].tokens:
                state = ngram.state_after(state, (*found[0].tokens, separator))
            start = end + 1
        return pieces

    with ThreadPoolExecutor(threads) as pool:
        return list((pool.map if threads > 1 else map)(search, log_probs, lengths.tolist()))
