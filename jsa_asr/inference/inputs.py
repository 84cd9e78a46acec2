"""What is given to be transcribed: files, folders, Kaldi directories, manifests and arrays."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from jsa_asr.data import kaldi
from jsa_asr.data.audio import AudioError, resample
from jsa_asr.data.importers import detect, folder, read_corpus
from jsa_asr.data.utterance import UniqueIds, Utterance
from jsa_asr.errors import UserError

MAX_CHANNELS = 16
MAX_AMPLITUDE = 16  # floats lie within ±1, or overshoot a little
RATES = range(1000, 1_000_000)


def list_utterances(paths: Iterable[str | os.PathLike[str]], encoding: str = "utf-8") -> list[Utterance]:
    """In the order given, each with an id of its own and its recording's name. No audio is opened."""
    found = [utterance for path in paths for utterance in _listed(Path(path).expanduser(), encoding)]
    names, ids = folder.name_recordings(u.audio for u in found if not u.recording), UniqueIds()
    return [replace(u, id=ids.claim(u.id or names[u.audio]), recording=u.recording or names[u.audio]) for u in found]


def _listed(path: Path, encoding: str) -> list[Utterance]:
    """A bare audio file has no id yet: that depends on the names of the others."""
    if path.name == "wav.scp" or (path / "wav.scp").exists():
        found = kaldi.read_dir(path if path.is_dir() else path.parent, encoding)
    elif path.is_dir():
        found = [Utterance("", str(file)) for file in folder.walk(path.absolute()) if folder.is_audio(file)]
    elif path.is_file() and path.name.lower().removesuffix(".gz").endswith(
        detect.JSON_SUFFIXES + detect.TABLE_SUFFIXES
    ):
        found = read_corpus(path, path.parent, encoding=encoding, role="unlabelled")
    else:
        found = [Utterance("", str(path.absolute()))]
    if not found:
        raise UserError(f"{path}: holds no audio; give audio files, a folder of them, or a Kaldi directory")
    return found


def as_waveform(name: str, array: ArrayLike, rate: float | None) -> np.ndarray:
    """Mono float32 at 16 kHz, from [frames], [frames, channels] or [channels, frames] of floats or PCM integers."""
    samples = np.asarray(array)
    if rate is None or int(rate) not in RATES:
        raise UserError(f"array {name}: its sample rate is {rate}; give it in Hz, such as sample_rate=16000")
    if samples.ndim not in (1, 2) or (samples.ndim == 2 and min(samples.shape) > MAX_CHANNELS):
        raise AudioError(f"array {name}: has the shape {samples.shape}; give one recording, or a list of them")
    if not samples.size:
        return np.zeros(0, np.float32)
    if samples.dtype.kind in "iu" and samples.itemsize <= 4:
        half = np.float32(2 ** (8 * samples.itemsize - 1))
        samples = samples / half - (samples.dtype.kind == "u")
    elif samples.dtype.kind != "f":
        raise AudioError(f"array {name}: holds {samples.dtype}; give floats within ±1, int16 or int32")
    if not (peak := max(samples.max(), -samples.min())) <= MAX_AMPLITUDE:  # true of NaN too
        raise AudioError(f"array {name}: its samples reach {peak:g}; give floats within ±1, int16 or int32")
    if samples.ndim == 2:
        samples = samples.mean(int(samples.shape[1] <= samples.shape[0]), dtype=np.float32)
    return resample(samples, int(rate))
