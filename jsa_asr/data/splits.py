"""Splits that no seed changes."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from jsa_asr.data.utterance import Utterance

MIN_SPEAKERS = 5  # with fewer, a dev speaker costs training too much of its variety
MAX_DEV_UTTERANCES = 1000


def fixed_order(name: str) -> bytes:
    """A sort key that shuffles the same way for every seed, machine and order of input."""
    return hashlib.sha256(name.encode()).digest()


def choose_dev(utterances: Sequence[Utterance], share: float) -> set[str]:
    """The ids to hold out: whole speakers where there are enough of a fitting size, else single utterances."""
    wanted = min(max(1, round(share * len(utterances))), MAX_DEV_UTTERANCES, len(utterances) - 1)
    sizes = Counter(utterance.speaker for utterance in utterances)
    speakers, held = set(), 0
    if len(sizes) >= MIN_SPEAKERS:
        for speaker in sorted(sizes, key=fixed_order):
            if held < wanted and held + sizes[speaker] <= min(2 * wanted, len(utterances) - 1):
                speakers.add(speaker)
                held += sizes[speaker]
    if held >= wanted / 2:
        return {utterance.id for utterance in utterances if utterance.speaker in speakers}
    return set(sorted((utterance.id for utterance in utterances), key=fixed_order)[:wanted])
