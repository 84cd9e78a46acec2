"""What `jsa_asr.load` returns: audio in, transcripts out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby
from numbers import Real
from os import PathLike
from typing import Any, TypeAlias, overload

import numpy as np
import torch

from jsa_asr.constants import FRAMES_PER_SECOND, SAMPLE_RATE
from jsa_asr.data.audio import BLOCK_FRAMES, AudioError, AudioReader
from jsa_asr.data.batching import pack, prefetched
from jsa_asr.data.inputs import as_waveform, list_utterances
from jsa_asr.data.pieces import End, Piece, pieces, windows
from jsa_asr.data.text import split_words
from jsa_asr.data.utterance import Utterance
from jsa_asr.errors import UserError
from jsa_asr.evaluation.confidence import readings
from jsa_asr.evaluation.config import MODES, DecodeConfig, DecodingWeights, Mode
from jsa_asr.evaluation.decoding import candidates_of, decode
from jsa_asr.evaluation.transcript import Transcript, Word, joined
from jsa_asr.evaluation.word_times import word_times
from jsa_asr.models.batch import Batch
from jsa_asr.models.bundle import Models
from jsa_asr.models.features import Extractor
from jsa_asr.models.proposals.whisper import WhisperProposal
from jsa_asr.store.features import FEATURES

# A path, samples, or (samples, rate) as soundfile.read gives them.
Audio: TypeAlias = str | PathLike[str] | np.ndarray | torch.Tensor | tuple[Any, int] | Utterance


@dataclass(frozen=True, repr=False)
class Recogniser:
    models: Models
    extractor: Extractor
    weights: DecodingWeights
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

        `sample_rate` is that of arrays. `joint` is the best mode on dev, since tuning makes it `lm` unless it does
        better. Without `words`, neither words nor confidences are computed. Audio that cannot be read raises an
        error, or is passed to `on_error` and left out.
        """
        if mode not in MODES:
            raise UserError(f"mode {mode}: choose one of {', '.join(MODES)}")
        parts: list[Transcript] = []
        items = _read([audio] if _is_one(audio) else audio, sample_rate, allow_shell)
        with closing(items), closing(prefetched(windows(items))) as ahead:  # type: ignore[type-var]
            for window in ahead:
                decoded = iter(self._decode([item for item in window if isinstance(item, Piece)], mode, words))
                for item in window:
                    if isinstance(item, Piece):
                        parts.append(next(decoded))
                        continue
                    if item.error is None:
                        yield _whole(item, parts, words)
                    elif on_error is None:
                        raise item.error
                    else:
                        on_error(item.error)
                    parts = []

    def _decode(self, window: Sequence[Piece], mode: Mode, words: bool) -> list[Transcript]:
        extractor = self.extractor
        if mode == "greedy" and isinstance(self.models.proposal, WhisperProposal):
            # An export gives these very transcripts in transformers, and bfloat16 would turn near ties.
            extractor = replace(extractor, device=replace(extractor.device, bfloat16=False))
        streams, device = extractor([piece.samples for piece in window]), extractor.device
        frames = [len(stream[FEATURES]) for stream in streams]
        by_length = sorted(range(len(window)), key=frames.__getitem__)
        decoded: dict[int, Transcript] = {}
        for rows in pack(by_length, frames.__getitem__, self.config.batch_seconds * FRAMES_PER_SECOND):
            batch = Batch.collate(list(map(str, rows)), [streams[row] for row in rows]).to(device.place)
            with torch.no_grad(), device.autocast():
                found = self._with_words(batch, mode) if words else self._text_alone(batch, mode)
            decoded.update(zip(rows, found, strict=True))
        return [_placed(decoded[row], piece) for row, piece in enumerate(window)]

    def _text_alone(self, batch: Batch, mode: Mode) -> list[Transcript]:
        states = decode(self.models, batch, [mode], self.weights, self.config)[mode]
        return [Transcript("", (), self.models.proposal.text(state), np.nan, 0) for state in states]

    def _with_words(self, batch: Batch, mode: Mode) -> list[Transcript]:
        models, searched = self.models, self.weights.searched_as(mode)
        encoded = models.proposal.encode(batch)
        candidates = candidates_of(searched, models, batch, encoded, self.weights, self.config)
        rescoring = self.weights.rescoring.get(searched, {})
        terms = candidates.terms(models, rescoring)
        states = models.proposal.greedy(encoded) if mode == "greedy" else candidates.best(terms, rescoring)
        texts = list(map(models.proposal.text, states))
        transcripts = []
        for text, times, others in zip(
            texts, word_times(models, batch, texts), readings(models, candidates, terms, rescoring), strict=True
        ):
            each, overall = others.confidences(text)
            words = map(Word, split_words(text), *times.T.tolist(), each.tolist())
            transcripts.append(Transcript("", tuple(words), text, overall, 0))
        return transcripts


def _is_path(audio: object) -> bool:
    return isinstance(audio, str | PathLike)


def _has_rate(audio: object) -> bool:
    return isinstance(audio, tuple) and len(audio) == 2 and isinstance(audio[1], Real)


def _is_one(audio: object) -> bool:
    return _is_path(audio) or _has_rate(audio) or isinstance(audio, np.ndarray | torch.Tensor | Utterance)


def _read(audio: Iterable[Any], sample_rate: int | None, allow_shell: bool) -> Iterator[Piece | End]:
    """An array's id is its place among the utterances, from 0."""
    # Paths that stand together are named together, so that equal stems get different ids.
    runs = (list_utterances(run) if are_paths else run for are_paths, run in groupby(audio, _is_path))
    with AudioReader(allow_shell) as reader:
        for number, one in enumerate(one for run in runs for one in run):
            if isinstance(one, Utterance):
                yield from pieces(one, reader.blocks(one))
            else:
                array, rate = one if _has_rate(one) else (one, sample_rate)
                yield from pieces(Utterance(str(number), ""), _blocks(str(number), array, rate))


def _blocks(name: str, array: Any, rate: int | None) -> Iterator[np.ndarray]:
    if isinstance(array, torch.Tensor):
        array = (array.float() if array.dtype == torch.bfloat16 else array).numpy(force=True)  # NumPy has no bfloat16
    samples = as_waveform(name, array, rate)
    yield from np.split(samples, range(BLOCK_FRAMES, len(samples), BLOCK_FRAMES))


def _placed(transcript: Transcript, piece: Piece) -> Transcript:
    """The last frame reaches past the samples, and no word may."""
    seconds = len(piece.samples) / SAMPLE_RATE
    words = tuple(replace(w, start=min(w.start, seconds), end=min(w.end, seconds)) for w in transcript.words)
    return replace(transcript, words=words, duration=seconds, offset=piece.start)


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
