"""Prefix scores from the speech's frames, which keep an attention decoder's search to what was said.

Each token takes one frame or more, and silence (class 0) may fill any gap, as in the channel. A prefix's score is the
mass of its alignments, each followed by a free loop of tokens to the last frame, so that prefixes that have got
unequally far can be compared. Frames are scaled so that this loop has a mass of 1 wherever it starts.
"""

from typing import NamedTuple, Self

import numpy as np

from jsa_asr.search.compiled import compiled

# What the loop pays for a token. It picks the best fitting ones, unlike any text, so at a language model's price a
# prefix would lose with each token, and the search would favour those that lag.
_ENTRY = 0.003
_NEGLIGIBLE = 1e-100  # of a prefix's mass
_IN_TOKEN, _IN_GAP = 0, 1


class Guide(NamedTuple):
    masses: np.ndarray  # [utterances, tokens, frames]
    frames: np.ndarray  # [utterances]

    @classmethod
    def of(cls, posteriors: np.ndarray, frames: np.ndarray) -> Self:
        """From [utterances, frames, tokens]."""
        masses = np.zeros_like(posteriors.transpose(0, 2, 1), np.float64, order="C")
        for scaled, own, count in zip(masses, posteriors, frames, strict=True):
            scaled[:, :count] = _scaled(np.maximum(own[:count], 1e-20, dtype=np.float64)).T
        return cls(masses, frames)

    @classmethod
    def none(cls, utterances: int) -> Self:
        return cls(np.zeros((utterances, 1, 0)), np.zeros(utterances, np.int64))

    def start(self, slots: int) -> np.ndarray:
        """The empty prefix's paths, [utterances, slots, 2, frames + 1]: its mass after t frames, by how it ends."""
        paths = np.zeros((len(self.masses), slots, 2, self.masses.shape[2] + 1))
        paths[:, :, _IN_GAP, 0] = 1
        paths[:, :, _IN_GAP, 1:] = self.masses[:, None, 0].cumprod(2)
        return paths / paths.sum((2, 3), keepdims=True)


@compiled
def _scaled(probs: np.ndarray) -> np.ndarray:
    ahead = np.zeros(probs.shape[1])  # the loop's mass from the next frame on, if that frame has this class
    for t in range(len(probs) - 1, -1, -1):
        silence = ahead[0]
        ahead[1:] += silence
        ahead[:] = probs[t] * (ahead + 1)
        entering = _ENTRY * ahead[1:].sum()
        ahead /= entering
        probs[t] /= entering
    return probs


@compiled
def extend(paths: np.ndarray, masses: np.ndarray, frames: int, token: int) -> float:
    """Add `token` to one prefix's `paths`, in place. Returns the change in the prefix's log score."""
    own, silence = masses[token], masses[0]
    entering = paths[_IN_TOKEN, 0] + paths[_IN_GAP, 0]
    paths[:, 0] = in_token = in_gap = total = 0.0
    for t in range(frames):
        following = paths[_IN_TOKEN, t + 1] + paths[_IN_GAP, t + 1]
        if entering + in_token + in_gap > _NEGLIGIBLE:
            in_token, in_gap = (in_token + entering) * own[t], (in_token + in_gap) * silence[t]
            total += in_token + in_gap
        else:
            in_token = in_gap = 0.0
        paths[_IN_TOKEN, t + 1], paths[_IN_GAP, t + 1], entering = in_token, in_gap, following
    total = max(total, _NEGLIGIBLE)
    paths *= 1 / total
    return np.log(total)


@compiled
def finish(paths: np.ndarray, frames: int) -> float:
    """The change in a prefix's log score if no token follows it."""
    return np.log(max(paths[_IN_TOKEN, frames] + paths[_IN_GAP, frames], _NEGLIGIBLE))
