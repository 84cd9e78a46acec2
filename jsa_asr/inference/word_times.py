"""When each word is said. The channel aligns the text, whoever proposed it."""

from collections.abc import Sequence

import numpy as np

from jsa_asr.constants import FRAMES_PER_SECOND
from jsa_asr.data.text import split_words
from jsa_asr.experts.batch import Batch
from jsa_asr.experts.system import System

_ROUNDING = 0.01  # occupancy below this may be rounding error, which far from a token would drag its centre
_LONGEST_AT_AN_END = 3  # times the median token


def word_times(system: System, batch: Batch, texts: Sequence[str]) -> list[np.ndarray]:
    """For each utterance, [words, 2]: the start and end in seconds of each of `split_words(text)`."""
    spelt = [system.tokenizer.encode(text) for text in texts]
    occupancy = system.channel.occupancy(batch, spelt).cpu().numpy()
    return [
        spread(token_edges(own[:frames, : len(tokens)]), system.tokenizer.widths(text), text) / FRAMES_PER_SECOND
        for own, frames, tokens, text in zip(occupancy, batch.frames.tolist(), spelt, texts, strict=True)
    ]


def token_edges(occupancy: np.ndarray) -> np.ndarray:
    """[frames, tokens] to [tokens, 2]: each token's expected length about its expected centre, in frames."""
    frames, tokens = occupancy.shape
    occupancy = np.where(occupancy > _ROUNDING, occupancy, 0)
    lengths = occupancy.sum(0)
    if lengths.all():
        centres = (np.arange(frames) + 0.5) @ occupancy / lengths
    else:  # more tokens than frames: there is no alignment
        centres, lengths = (np.arange(tokens) + 0.5) * frames / tokens, np.full(tokens, frames / tokens)
    edges = centres[:, None] + lengths[:, None] * [-0.5, 0.5]
    if tokens:
        # The channel learns that silence surrounds a sentence, and lets its first and last tokens stand for it.
        longest = _LONGEST_AT_AN_END * np.median(lengths)
        edges[0, 0], edges[-1, 1] = max(edges[0, 0], edges[0, 1] - longest), min(edges[-1, 1], edges[-1, 0] + longest)
    return np.maximum.accumulate(edges.ravel()).clip(0, frames).reshape(-1, 2)


def spread(edges: np.ndarray, widths: Sequence[int], text: str) -> np.ndarray:
    """Tokens' edges to words' edges. A token's `width` characters, which may be several words, share it equally."""
    sizes = np.array([len(word) for word in split_words(text)], int)
    counts = np.array(widths, int)
    owner = np.repeat(np.arange(len(counts)), counts)  # of each character
    step = (edges[owner, 1] - edges[owner, 0]) / counts[owner]
    starts = edges[owner, 0] + step * (np.arange(len(owner)) - (counts.cumsum() - counts)[owner])
    return np.stack([starts[sizes.cumsum() - sizes], (starts + step)[sizes.cumsum() - 1]], 1)
