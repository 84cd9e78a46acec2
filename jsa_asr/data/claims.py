"""Keeping the sets' audio apart."""

import hashlib
import math
from collections import defaultdict
from functools import cache
from pathlib import Path

import xxhash

from jsa_asr.data.inspection import Inspected
from jsa_asr.data.utterance import Utterance

TOUCHING = 0.001  # seconds of overlap that come from rounding the times of neighbours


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
    with Path(audio).open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def _overlap(a: Utterance, b: Utterance) -> bool:
    same_channel = a.channel is None or b.channel is None or a.channel == b.channel
    return same_channel and min(a.end or math.inf, b.end or math.inf) - max(a.start, b.start) > TOUCHING
