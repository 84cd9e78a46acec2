"""Audio of any format, rate and channel count, as mono float32 at 16 kHz."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np
import soundfile
import soxr
import xxhash

from jsa_asr.audio.recording import Recording, Unreadable, open_recording
from jsa_asr.constants import SAMPLE_RATE
from jsa_asr.data.utterance import Utterance
from jsa_asr.errors import UserError

MAX_OVERSHOOT = 0.5  # seconds by which a segment may pass the end of its recording, as in Kaldi
BLOCK_FRAMES = 2**18
UNKNOWN_FRAMES = 2**63 - 1  # what libsndfile gives for a stream that does not say its length


class AudioError(UserError):
    """One utterance's audio cannot be used. The others may be fine."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause or message


def resample(samples: np.ndarray, rate: int) -> np.ndarray:
    """Mono samples at `rate`, as float32 at 16 kHz."""
    samples = np.ascontiguousarray(samples, dtype=np.float32)
    return samples if rate == SAMPLE_RATE else soxr.resample(samples, rate, SAMPLE_RATE)


class AudioReader:
    """Keeps the last recording open, so that a converter runs once for consecutive segments. One per thread."""

    def __init__(self, allow_shell: bool = False) -> None:
        self.allow_shell = allow_shell
        self._audio: str | None = None
        self._sound: Recording | str = ""  # the open recording, or why it would not open

    def read(self, utterance: Utterance) -> np.ndarray:
        return np.concatenate(list(self.blocks(utterance)))

    def blocks(self, utterance: Utterance) -> Iterator[np.ndarray]:
        """The samples of `read`, a few seconds at a time. Finish one utterance before starting the next."""
        sound = self._open(utterance)
        if sound.samplerate == SAMPLE_RATE:
            yield from self._decode(sound, utterance)
            return
        resampler = soxr.ResampleStream(sound.samplerate, SAMPLE_RATE, num_channels=1)
        for block in self._decode(sound, utterance):
            yield resampler.resample_chunk(block)
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)

    def measure(self, utterance: Utterance) -> tuple[Utterance, str]:
        """The utterance with its decoded duration and its end clipped to the recording's; a digest of its samples."""
        sound, frames, digest = self._open(utterance), 0, xxhash.xxh3_128()
        for block in self._decode(sound, utterance):
            frames += len(block)
            digest.update(block.data)
        duration, end = round(frames / sound.samplerate, 6), utterance.end
        if end is not None and end - utterance.start - duration > 2 / sound.samplerate:
            end = round(utterance.start + duration, 6)
        return replace(utterance, end=end, duration=duration), digest.hexdigest()

    def close(self) -> None:
        if isinstance(self._sound, Recording):
            self._sound.close()
        self._audio, self._sound = None, ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, utterance: Utterance) -> Recording:
        if utterance.audio != self._audio:
            self.close()
            try:
                self._sound = open_recording(utterance.audio, self.allow_shell, SAMPLE_RATE)
            except Unreadable as error:
                self._sound = str(error)
            self._audio = utterance.audio
        if isinstance(self._sound, str):
            raise _fault(utterance, self._sound)
        return self._sound

    def _decode(self, sound: Recording, utterance: Utterance) -> Iterator[np.ndarray]:
        """Mono blocks at the recording's own rate. The decoded samples count, not the header's length."""
        rate, channel = sound.samplerate, utterance.channel
        if channel is not None and channel >= sound.channels:
            raise _fault(utterance, f"no channel {channel}: it has {sound.channels}, counted from 0")
        position = first = round(utterance.start * rate)
        last = sound.frames if utterance.end is None else min(round(utterance.end * rate), sound.frames)
        try:
            if first < last:
                sound.move_to(first)
            while position < last and len(block := sound.take(min(BLOCK_FRAMES, last - position))):
                position += len(block)
                if not np.isfinite(block).all():
                    raise _fault(utterance, "NaN or infinite samples")
                yield _mono(block, channel)
        except soundfile.LibsndfileError as error:
            sound.position = -1
            raise _fault(utterance, f"cut off or damaged ({error.error_string.rstrip('.')})") from None
        # FLAC's header is exact, and a file that stops between two of its frames decodes without an error.
        if sound.format == "FLAC" and position < last and sound.frames != UNKNOWN_FRAMES:
            raise _fault(utterance, "cut off or damaged")
        if position == first:
            raise _fault(utterance, f"no samples from {utterance.start:g} s on" if first else "no samples")
        if utterance.end is not None and utterance.end - position / rate >= MAX_OVERSHOOT:
            raise _fault(utterance, f"the segment ends at {utterance.end:g} s, the recording at {position / rate:g} s")


def _mono(block: np.ndarray, channel: int | None) -> np.ndarray:
    channels = block.shape[1]
    if channel is None and channels > 1:
        return block @ np.full(channels, 1 / channels, np.float32)  # much faster than mean over a short axis
    return np.ascontiguousarray(block[:, channel or 0])


def _fault(utterance: Utterance, cause: str) -> AudioError:
    return AudioError(f"{utterance.audio} ({utterance.id}): {cause}; mend the audio or leave it out", cause)
