"""Cutting a recording of any length into sentence-like segments, in bounded memory."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from jsa_asr.audio.vad import FRAME, VoiceDetector
from jsa_asr.constants import SAMPLE_RATE

# Speech starts above the first probability and lasts until it falls below the second.
ONSET, OFFSET = 0.4, 0.25
# In frames of 32 ms.
PADDING = 8  # kept on each side of the speech
SENTENCE_PAUSE = 12  # ends a segment that has SENTENCE frames
SENTENCE = 94
LONG_PAUSE = 25  # ends any segment
MIN_SPEECH = 4  # less is a click
CHUNK = 512  # given to the detector at once
# The RMS of a recording's loudest frame. The detector misses speech under FAINT, so it hears that raised to CLEAR.
CLEAR = 10 ** (-20 / 20)
FAINT = 10 ** (-40 / 20)
INAUDIBLE = 10 ** (-80 / 20)
_LEVEL_FRAME = 320  # samples


def cut_at_pauses(blocks: Iterable[np.ndarray], max_seconds: float) -> Iterator[tuple[float, np.ndarray]]:
    """(start in seconds, samples) of each stretch of speech in consecutive blocks of 16 kHz audio.

    The segments come in order, do not overlap, and last `max_seconds` at most. Silence gives none.
    """
    longest = max(2 * (PADDING + MIN_SPEECH), int(max_seconds * SAMPLE_RATE / FRAME))
    detect = VoiceDetector()
    samples, speech = np.zeros(0, np.float32), np.zeros(0, np.float32)  # what is not yet cut; its frames' probabilities
    origin = 0  # frames before them
    loudest = 0.0
    for chunk in chain(_chunks(blocks), [None]):
        if chunk is not None:
            samples = np.concatenate([samples, chunk])
            loudest = max(loudest, loudest_level(chunk))
            heard = (chunk - chunk.mean()) * (CLEAR / loudest) if INAUDIBLE <= loudest < FAINT else chunk
            speech = np.concatenate([speech, detect(np.pad(heard, (0, -len(heard) % FRAME)))])
        # A cut is chosen only with all the frames in view that could change it.
        while len(speech) > (0 if chunk is None else longest + LONG_PAUSE):
            view = speech[: longest + LONG_PAUSE]
            used, is_speech = _next_stretch(view, longest)
            if is_speech:
                yield origin * FRAME / SAMPLE_RATE, samples[: used * FRAME].copy()
            samples, speech, origin = samples[used * FRAME :], speech[used:], origin + used


def loudest_level(samples: np.ndarray) -> float:
    frames = samples[: len(samples) // _LEVEL_FRAME * _LEVEL_FRAME].reshape(-1, _LEVEL_FRAME)
    return float(frames.std(1).max(initial=0))


def _next_stretch(speech: np.ndarray, longest: int) -> tuple[int, bool]:
    """How many frames the first stretch has, and whether it is speech."""
    onsets = np.flatnonzero(speech >= ONSET)
    first = int(onsets[0]) if len(onsets) else len(speech)
    if first > PADDING:
        return first - PADDING, False
    if not len(onsets):
        return len(speech), False
    end = _end_of_segment(speech, first, longest)
    return end, bool(np.count_nonzero(speech[:end] >= OFFSET) >= MIN_SPEECH)


def _end_of_segment(speech: np.ndarray, first: int, longest: int) -> int:
    pauses = [(start, length) for start, length in _pauses(speech, first) if start < longest]
    for start, length in pauses:
        if start + length == len(speech):
            return min(start + PADDING, len(speech), longest)
        if length >= LONG_PAUSE or (length >= SENTENCE_PAUSE and start >= SENTENCE):
            return min(start + min(PADDING, length // 2), longest)
    if len(speech) <= longest:
        return len(speech)
    # No sentence ends in time: take the longest pause, or else the frame least like speech.
    if late := [(length, start) for start, length in pauses if start >= longest // 4]:
        length, start = max(late)
        return min(start + length // 2, longest)
    return longest // 2 + int(np.argmin(speech[longest // 2 : longest]))


def _pauses(speech: np.ndarray, first: int) -> Iterator[tuple[int, int]]:
    """(start, length) of each pause after frame `first`."""
    start = None
    for frame, probability in enumerate(speech[first:].tolist(), first):
        if start is None and probability < OFFSET:
            start = frame
        elif start is not None and probability >= ONSET:
            yield start, frame - start
            start = None
    if start is not None:
        yield start, len(speech) - start


def _chunks(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The same samples, CHUNK frames at a time, so that the cuts do not depend on the sizes of the blocks."""
    size, rest = CHUNK * FRAME, np.zeros(0, np.float32)
    for block in blocks:
        rest = np.concatenate([rest, block], dtype=np.float32)
        while len(rest) >= size:
            yield rest[:size]
            rest = rest[size:]
    if len(rest):
        yield rest
