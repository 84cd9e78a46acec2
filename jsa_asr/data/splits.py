"""Splitting off a dev set, and keeping the sets' audio apart."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import xxhash

from jsa_asr.data.inspection import Inspected
from jsa_asr.data.utterance import Utterance

MIN_SPEAKERS = 5  # with fewer, a dev speaker costs training too much of its variety
MAX_DEV_UTTERANCES = 1000
TOUCHING = 0.001  # seconds of overlap that come from rounding the times of neighbours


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


class ClaimedAudio:
    """Which set holds a stretch of audio, be it reached by another id, another path, a copy or a longer segment."""

    def __init__(self) -> None:
        self._by_samples: dict[str, str] = {}
        self._spans: dict[str, list[tuple[Utterance, str]]] = defaultdict(list)
        self._recording = cache(_content_name)

    def claim(self, item: Inspected, owner: str) -> None:
        if item.fault is None:
            self._by_samples.setdefault(item.digest, owner)
            self._spans[self._recording(item.utterance.audio)].append((item.utterance, owner))

    def owner(self, item: Inspected) -> str | None:
        if item.fault is not None:
            return None
        if item.digest in self._by_samples:
            return self._by_samples[item.digest]
        spans = self._spans.get(self._recording(item.utterance.audio), [])
        return next((owner for other, owner in spans if _overlap(item.utterance, other)), None)


def _content_name(audio: str) -> str:
    if audio.endswith("|"):
        return " ".join(audio.split())
    digest = xxhash.xxh3_128()
    with Path(audio).open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def _overlap(a: Utterance, b: Utterance) -> bool:
    same_channel = a.channel is None or b.channel is None or a.channel == b.channel
    return same_channel and min(a.end or math.inf, b.end or math.inf) - max(a.start, b.start) > TOUCHING
