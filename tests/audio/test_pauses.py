import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import torch
from corpora import LoudnessDetector, sound

from jsa_asr.audio import pauses
from jsa_asr.audio.pauses import cut_at_pauses
from jsa_asr.audio.vad import VoiceDetector


def vowels(seconds):
    """Harmonics under gliding formants, which the real detector takes for speech for a second or so."""
    random, time = np.random.default_rng(2), np.arange(round(seconds * 16000)) / 16000
    knots = np.arange(0, seconds + 0.2, 0.11)
    pitch, *formants = (
        np.interp(time, knots, random.uniform(*hertz, len(knots))) for hertz in [(105, 140), (280, 780), (900, 2100)]
    )
    phase = 2 * np.pi * np.cumsum(pitch) / 16000
    wave = sum(np.sin(k * phase) / (1 + ((k * pitch - hertz) / 70) ** 2) for k in range(1, 25) for hertz in formants)
    return (0.4 * wave / np.abs(wave).max()).astype(np.float32)


def recording(*seconds):
    """Silence and sound in turn."""
    return np.concatenate([sound(index, length) * (index % 2) for index, length in enumerate(seconds)])


def spans(samples, max_seconds=30, block=10**9):
    blocks = (samples[start : start + block] for start in range(0, len(samples), block))
    found = []
    for start, piece in cut_at_pauses(blocks, max_seconds):
        assert np.array_equal(piece, samples[round(start * 16000) :][: len(piece)])
        found.append((start, start + len(piece) / 16000))
    return found


@pytest.fixture
def by_loudness(monkeypatch):
    monkeypatch.setattr(pauses, "VoiceDetector", LoudnessDetector)


# What silero_vad.onnx of silero-vad 6.3 gives in onnxruntime, a frame at a time, for the samples below.
SILEROS_OWN = [
    0.9729, 0.9585, 0.8827, 0.8548, 0.6862, 0.5552, 0.4081, 0.2785, 0.1488, 0.0814, 0.0739, 0.0638, 0.1914, 0.2945,
    0.3128, 0.2021, 0.1215, 0.0792, 0.0637, 0.0711, 0.1981, 0.2839, 0.5633, 0.5680, 0.5642, 0.5678, 0.6503, 0.2769,
    0.1797, 0.1463, 0.1227, 0.0977, 0.1360, 0.0311, 0.0108, 0.0055, 0.0043, 0.0035, 0.0032, 0.0029, 0.0259, 0.0487,
    0.0388, 0.0332, 0.0459, 0.0282, 0.0593, 0.0378,
]  # fmt: skip


def test_the_detector_equals_sileros_own():
    samples = np.concatenate([vowels(1.024), np.zeros(512 * 8, np.float32), sound("noise", 0.256)])
    expected = np.array(SILEROS_OWN)
    detect = VoiceDetector()
    assert np.concatenate([detect(samples[:5120]), detect(samples[5120:])]) == pytest.approx(expected, abs=2e-4)
    assert expected.min() < 0.1 < 0.8 < expected.max()


def test_the_real_detector_finds_a_voice_and_ignores_silence_and_hiss():
    state = torch.get_rng_state()
    ((start, end),) = spans(np.concatenate([recording(3), vowels(0.6), recording(3)]))
    assert 2.5 < start < 3 and 3.3 < end < 4.2
    assert spans(recording(40)) == spans(0.1 * sound("hiss", 5)) == spans(recording(0.05)) == spans(recording(0)) == []
    assert torch.equal(state, torch.get_rng_state())


def test_faint_speech_is_found_and_faint_hiss_is_not():
    ((start, end),) = spans(np.pad(vowels(0.6), 48000) / 1000)
    assert 2.5 < start < 3 and 3.3 < end < 4.2
    assert spans(sound("hiss", 3) / 500) == []


def test_reading_a_corpus_imports_no_torch():
    code = "import sys, jsa_asr.data.validation, jsa_asr.data.selection, jsa_asr.data.prepare; print(*sys.modules)"
    assert not {"torch", "datasets"} & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_cuts_fall_in_pauses_with_padding_whatever_the_blocks(by_loudness):
    # The pause at 41 s follows too little speech to end a sentence; the one at 43.5 s is a breath.
    samples = recording(40, 1, 0.5, 2, 0.2, 2, 0.6, 4, 50, 1.01)
    expected = [(39.75, 45.95), (46.05, 50.55), (100.05, 101.31)]
    assert np.array(spans(samples)) == pytest.approx(np.array(expected), abs=0.06)
    assert spans(samples, block=777) == spans(samples)


def test_long_speech_is_cut_at_its_longest_breath(by_loudness):
    first, second = spans(recording(0, 4, 0.1, 3, 0.3, 2, 0.1, 4), max_seconds=10)
    assert 7.1 < first[1] == pytest.approx(second[0]) and second[0] < 7.4


def test_speech_without_pauses_is_kept_whole_within_the_limit(by_loudness):
    found = spans(recording(0, 47.3), max_seconds=5)
    assert max(end - start for start, end in found) <= 5
    assert sum(end - start for start, end in found) == pytest.approx(47.3)


def test_memory_does_not_grow_with_the_recording(by_loudness):
    block = recording(1, 9)
    tracemalloc.start()
    count = sum(1 for _ in cut_at_pauses((block for _ in range(360)), 30))  # an hour is 230 MB
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 360
    assert peak < 20e6
