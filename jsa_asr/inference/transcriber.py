"""What `jsa_asr.load` returns: audio in, transcripts out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby
from numbers import Real
from os import PathLike
from typing import Any, overload

import numpy as np
import torch

from jsa_asr.backbones.frontend import Frontend
from jsa_asr.constants import FRAMES_PER_SECOND, SAMPLE_RATE
from jsa_asr.data.audio import BLOCK_FRAMES, AudioError, AudioReader
from jsa_asr.data.batching import pack, prefetched
from jsa_asr.data.text import split_words
from jsa_asr.data.utterance import Utterance
from jsa_asr.decoding.config import MODES, DecodeConfig, Mode, Tuning
from jsa_asr.decoding.modes import decode, nbest
from jsa_asr.decoding.panel import Panel
from jsa_asr.errors import UserError
from jsa_asr.evaluation.transcript import Transcript, Word, joined
from jsa_asr.experts.batch import Batch
from jsa_asr.experts.system import BACKBONE, System
from jsa_asr.inference.confidence import readings
from jsa_asr.inference.inputs import as_waveform, list_utterances
from jsa_asr.inference.segments import End, Segment, segments, windows
from jsa_asr.inference.word_times import word_times
from jsa_asr.store.features import FEATURES, WAVEFORM

# A path, samples, or (samples, rate) as soundfile.read gives them.
type Audio = str | PathLike[str] | np.ndarray | torch.Tensor | tuple[Any, int] | Utterance


@dataclass(frozen=True, repr=False)
class Transcriber:
    system: System
    frontend: Frontend
    tuning: Tuning
    config: DecodeConfig

    @overload
    def transcribe(self, audio: Audio, sample_rate: int | None = None, **options: Any) -> Transcript: ...
    @overload
    def transcribe(
        self, audio: Iterable[Audio], sample_rate: int | None = None, **options: Any
    ) -> list[Transcript]: ...

    def transcribe(self, audio: Any, sample_rate: int | None = None, **options: Any) -> Transcript | list[Transcript]:
        """One recording's transcript, or a list of them for many. The options are those of `stream`."""
        if not _is_one(audio):
            return list(self.stream(audio, sample_rate, **options))
        if _is_path(audio) and len(list_utterances([audio])) > 1:
            raise UserError(f"{audio}: holds several recordings; give it in a list, to get a list of transcripts")
        options["on_error"] = None  # there is no transcript to go on to
        (transcript,) = self.stream([audio], sample_rate, **options)
        return transcript

    def stream(
        self,
        audio: Iterable[Audio],
        sample_rate: int | None = None,
        *,
        mode: Mode = "joint",
        words: bool = True,
        allow_shell: bool = False,
        on_error: Callable[[AudioError], object] | None = None,
    ) -> Iterator[Transcript]:
        """Transcripts in the order of `audio`, of which a few minutes are in memory at a time.

        `sample_rate` is that of arrays. Without `words`, neither words nor confidences are computed. Audio that
        cannot be read raises an error, or is passed to `on_error` and left out.
        """
        if mode not in MODES:
            raise UserError(f"mode {mode}: choose one of {', '.join(MODES)}")
        parts: list[Transcript] = []
        items = _read([audio] if _is_one(audio) else audio, sample_rate, allow_shell)
        with closing(items), closing(prefetched(windows(items))) as ahead:  # type: ignore[type-var]
            for window in ahead:
                decoded = iter(self._decode([item for item in window if isinstance(item, Segment)], mode, words))
                for item in window:
                    if isinstance(item, Segment):
                        parts.append(next(decoded))
                        continue
                    if item.error is None:
                        yield _whole(item, parts, words)
                    elif on_error is None:
                        raise item.error
                    else:
                        on_error(item.error)
                    parts = []

    def _decode(self, window: Sequence[Segment], mode: Mode, words: bool) -> list[Transcript]:
        frontend = self.frontend
        if mode == "greedy" and self.system.leader == BACKBONE:
            # transformers gives these very transcripts, and bfloat16 would turn near ties.
            frontend = replace(frontend, device=replace(frontend.device, bfloat16=False))
        waveforms, device = [segment.samples for segment in window], frontend.device
        streams = [own | {WAVEFORM: waveform} for own, waveform in zip(frontend(waveforms), waveforms, strict=True)]
        frames = [len(own[FEATURES]) for own in streams]
        by_length = sorted(range(len(window)), key=frames.__getitem__)
        decoded: dict[int, Transcript] = {}
        for rows in pack(by_length, frames.__getitem__, self.config.batch_seconds * FRAMES_PER_SECOND):
            batch = Batch.collate(list(map(str, rows)), [streams[row].__getitem__ for row in rows]).to(device.place)
            with torch.no_grad(), device.autocast():
                found = (self._with_words if words else self._text_alone)(Panel(self.system, batch), mode)
            decoded.update(zip(rows, found, strict=True))
        return [_placed(decoded[row], segment) for row, segment in enumerate(window)]

    def _text_alone(self, panel: Panel, mode: Mode) -> list[Transcript]:
        return [Transcript("", (), text, np.nan, 0) for text in decode(panel, mode, self.tuning, self.config)]

    def _with_words(self, panel: Panel, mode: Mode) -> list[Transcript]:
        lists = nbest(panel, mode, self.tuning, self.config)
        texts = (
            decode(panel, mode, self.tuning, self.config) if mode == "greedy" else [next(iter(own)) for own in lists]
        )
        times, transcripts = word_times(self.system, panel.batch, texts), []
        for text, own_times, others in zip(texts, times, readings(panel, lists), strict=True):
            each, overall = others.confidences(text)
            words = map(Word, split_words(text), *own_times.T.tolist(), each.tolist(), strict=True)
            transcripts.append(Transcript("", tuple(words), text, overall, 0))
        return transcripts


def _is_path(audio: object) -> bool:
    return isinstance(audio, str | PathLike)


def _has_rate(audio: object) -> bool:
    return isinstance(audio, tuple) and len(audio) == 2 and isinstance(audio[1], Real)


def _is_one(audio: object) -> bool:
    return _is_path(audio) or _has_rate(audio) or isinstance(audio, np.ndarray | torch.Tensor | Utterance)


def _read(audio: Iterable[Any], sample_rate: int | None, allow_shell: bool) -> Iterator[Segment | End]:
    """An array's id is its place among the utterances, from 0."""
    # Paths that stand together are named together, so that equal stems get different ids.
    runs = (list_utterances(run) if are_paths else run for are_paths, run in groupby(audio, _is_path))
    with AudioReader(allow_shell) as reader:
        for number, one in enumerate(one for run in runs for one in run):
            if isinstance(one, Utterance):
                yield from segments(one, reader.blocks(one))
            else:
                array, rate = one if _has_rate(one) else (one, sample_rate)
                yield from segments(Utterance(str(number), ""), _blocks(str(number), array, rate))


def _blocks(name: str, array: Any, rate: int | None) -> Iterator[np.ndarray]:
    if isinstance(array, torch.Tensor):
        array = (array.float() if array.dtype == torch.bfloat16 else array).numpy(force=True)  # NumPy has no bfloat16
    samples = as_waveform(name, array, rate)
    yield from np.split(samples, range(BLOCK_FRAMES, len(samples), BLOCK_FRAMES))


def _placed(transcript: Transcript, segment: Segment) -> Transcript:
    """The last frame reaches past the samples, and no word may."""
    seconds = len(segment.samples) / SAMPLE_RATE
    words = tuple(replace(w, start=min(w.start, seconds), end=min(w.end, seconds)) for w in transcript.words)
    return replace(transcript, words=words, duration=seconds, offset=segment.start)


def _whole(end: End, parts: Sequence[Transcript], words: bool) -> Transcript:
    utterance, whole = end.utterance, joined(parts)
    return replace(
        whole,
        id=utterance.id,
        confidence=whole.confidence if words else np.nan,
        duration=end.seconds,
        recording=utterance.recording or None,
        offset=utterance.start,
        channel=utterance.channel or 0,
    )
