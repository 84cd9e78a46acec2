"""Tiny corpora for the tests of jsa_asr.data."""

import json
import zlib

import numpy as np
import soundfile

# id -> (text, seconds)
CORPUS = {
    "19-198-0000": ("Příliš žluťoučký kůň", 0.5),
    "19-198-0001": ('He said, "stop; now', 0.75),
    "26-495-0000": ("=1+1 <script>", 1.0),
}


def sound(name, seconds=0.5, rate=16000):
    """Noise that differs with `name` and survives 16 bits exactly."""
    random = np.random.default_rng(zlib.crc32(str(name).encode()))
    return (random.integers(-8000, 8000, round(seconds * rate)) / 32768).astype(np.float32)


def audio(path, seconds=0.5, samples=None, rate=16000, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, sound(path.stem, seconds, rate) if samples is None else samples, rate, **options)
    return path


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def jsonl(path, rows):
    return write(path, "".join(json.dumps(row) + "\n" for row in rows))


def folder(root, texts, seconds=0.5):
    """Audio with a .txt beside it, unless the text is None."""
    for name, text in texts.items():
        audio(root / f"{name}.wav", seconds)
        if text is not None:
            write(root / f"{name}.txt", text)
    return str(root)


def texts(utterances):
    return {utterance.id: utterance.text for utterance in utterances}


class LoudnessDetector:
    """Stands in for the voice detector, which takes no synthetic sound for long speech."""

    def __call__(self, samples):
        return np.minimum(1, 10 * samples.reshape(-1, 512).std(axis=1))
