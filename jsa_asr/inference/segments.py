"""Recordings of any length as the segments that are decoded, a bounded window at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from jsa_asr.audio.pauses import CLEAR, INAUDIBLE, cut_at_pauses, loudest_level
from jsa_asr.constants import SAMPLE_RATE
from jsa_asr.data.audio import AudioError
from jsa_asr.data.utterance import Utterance

WHOLE_SECONDS = 30  # audio up to this long is decoded as it is
SEGMENT_SECONDS = 20  # the longest segment of anything longer
WINDOW_SECONDS = 300  # read ahead, and sorted into batches
WINDOW_ITEMS = 1000

_QUIET = 10 ** (-30 / 20)  # RMS of the loudest frame; between INAUDIBLE and this, the voice detector decides


@dataclass(frozen=True, eq=False)
class Segment:
    start: float  # seconds into its utterance
    samples: np.ndarray


@dataclass(frozen=True)
class End:
    """Follows an utterance's segments, of which silence has none."""

    utterance: Utterance
    seconds: float
    error: AudioError | None = None


def is_silent(samples: np.ndarray) -> bool:
    """Nothing, or only a noise floor. Speech that was recorded at a low level is not silence."""
    level = loudest_level(samples)
    if level < INAUDIBLE:
        return True
    return level < _QUIET and not any(cut_at_pauses([(samples - samples.mean()) * (CLEAR / level)], WHOLE_SECONDS))


def segments(utterance: Utterance, blocks: Iterator[np.ndarray]) -> Iterator[Segment | End]:
    heard = 0

    def counted() -> Iterator[np.ndarray]:
        nonlocal heard
        for block in blocks:
            heard += len(block)
            yield block

    rest, beginning = counted(), [np.zeros(0, np.float32)]
    try:
        for block in rest:
            beginning.append(block)
            if heard > WHOLE_SECONDS * SAMPLE_RATE:
                yield from (Segment(*cut) for cut in cut_at_pauses(chain(beginning, rest), SEGMENT_SECONDS))
                break
        else:
            if not is_silent(samples := np.concatenate(beginning)):
                yield Segment(0.0, samples)
    except AudioError as error:
        yield End(utterance, heard / SAMPLE_RATE, error)
    else:
        yield End(utterance, heard / SAMPLE_RATE)


def windows(items: Iterable[Segment | End]) -> Iterator[list[Segment | End]]:
    window: list[Segment | End] = []
    samples = 0
    for item in items:
        if isinstance(item, Segment):
            if samples >= WINDOW_SECONDS * SAMPLE_RATE:
                yield window
                window, samples = [], 0
            samples += len(item.samples)
        window.append(item)
        if len(window) >= WINDOW_ITEMS:
            yield window
            window, samples = [], 0
    if window:
        yield window
