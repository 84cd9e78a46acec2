import json
import shutil
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
import torch
from commands import jsa_asr, refusal
from corpora import audio, write

import jsa_asr as package
from jsa_asr.audio import pauses
from jsa_asr.data import kaldi
from jsa_asr.data.utterance import Utterance
from jsa_asr.decoding.config import MODES
from jsa_asr.errors import UserError
from jsa_asr.inference import segments
from jsa_asr.inference.confidence import matched


@pytest.fixture(scope="module")
def model(smoke):
    return package.load(smoke, device="cpu")


@pytest.fixture(scope="module")
def clips(smoke):
    """The test set, with what stage 4 made of it."""
    decoded = kaldi.read_text(smoke / "decode/jsa/joint/test/text")
    return [(utterance.audio, decoded[utterance.id]) for utterance in kaldi.read_dir(smoke / "data/test")]


@pytest.fixture
def any_sound_is_speech(monkeypatch):
    """The real detector takes no synthetic sound for speech."""
    monkeypatch.setattr(pauses, "VoiceDetector", lambda: lambda samples: samples.reshape(-1, 512).any(1) * 1.0)


def end_to_end(clips, gap):
    """One recording, and each clip's start and end in it."""
    sounds = [soundfile.read(path, dtype="float32")[0] for path, _ in clips]
    starts = np.cumsum([0] + [len(sound) + round(gap * 16000) for sound in sounds])
    samples = np.zeros(starts[-1], np.float32)
    for start, sound in zip(starts, sounds, strict=False):
        samples[start : start + len(sound)] = sound
    return samples, [
        (start / 16000, (start + len(sound)) / 16000) for start, sound in zip(starts, sounds, strict=False)
    ]


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_gives_what_stage_4_did_with_words_or_without(smoke, model, mode):
    expected = (smoke / f"decode/jsa/{mode}/test/text").read_text()
    assert jsa_asr("transcribe", smoke, smoke / "data/test", "--mode", mode, "--device", "cpu").out == expected
    detailed = model.transcribe([smoke / "data/test"], mode=mode)
    assert "".join(f"{t.id} {t.text}".strip() + "\n" for t in detailed) == expected


def test_results_keep_the_input_order_across_windows(model, clips, monkeypatch):
    monkeypatch.setattr(segments, "WINDOW_SECONDS", 4)
    backwards = clips[::-1]
    assert [t.text for t in model.transcribe(path for path, _ in backwards)] == [text for _, text in backwards]


def test_words_lie_where_they_were_synthesised(smoke, model, clips):
    # Every letter and space lasts about as long as any other, and a silence as long stands at each end.
    errors, truth = [], kaldi.read_text(smoke / "data/test/text")
    right = [t for t in model.transcribe([path for path, _ in clips]) if t.text == truth[t.id]]
    assert len(right) > len(clips) / 2
    for transcript in right:
        unit, position = transcript.duration / (len(transcript.text) + 2), 1
        assert [word.text for word in transcript.words] == transcript.text.split()
        for word in transcript.words:
            errors += [word.start - position * unit, word.end - (position + len(word.text)) * unit]
            position += len(word.text) + 1
            assert 0 <= word.start < word.end <= transcript.duration and 0 <= word.confidence <= 1
    assert np.abs(errors).mean() < 0.05


def test_wrong_words_are_less_confident(smoke):
    truth = kaldi.read_text(smoke / "data/oracle/text")
    transcripts = package.load(smoke, "supervised").transcribe([smoke / "data/unlabelled"])
    right = np.concatenate([matched(t.text.split(), truth[t.id].split()) for t in transcripts])
    confidences = np.array([word.confidence for t in transcripts for word in t.words])
    assert confidences[right == 0].mean() < confidences[right == 1].mean() - 0.1


def test_arrays_of_every_kind_give_the_files_transcript(model, clips):
    # Resampling changes the features a little, so take a clip that is not a near tie.
    confidences = [transcript.confidence for transcript in model.transcribe([path for path, _ in clips])]
    path, text = clips[int(np.argmax(confidences))]
    samples, pcm = soundfile.read(path)[0], soundfile.read(path, dtype="int16")[0]
    kinds = [samples, pcm, pcm.astype(np.int32) << 16, np.stack([pcm, pcm]), np.stack([samples, samples], 1)]
    kinds.append((soxr.resample(samples, 16000, 44100), 44100))
    assert [t.text for t in model.transcribe(kinds, 16000)] == [text] * 6
    assert model.transcribe(torch.tensor(samples).bfloat16(), 16000).duration == len(samples) / 16000
    assert model.transcribe(soundfile.read(path)).words == model.transcribe(path).words


@pytest.mark.parametrize(
    ("array", "rate", "cause"),
    [
        (np.zeros(9), None, "sample_rate="),
        (np.full(9, np.nan), 16000, "nan"),
        (np.full(9, 9000.0), 16000, "reach 9000"),
        (np.zeros((40, 900)), 16000, "shape"),
        (np.zeros(9, np.int64), 16000, "int64"),
    ],
)
def test_an_array_that_cannot_be_audio_is_refused(model, array, rate, cause):
    with pytest.raises(UserError, match=cause):
        model.transcribe(array, rate)


def test_silence_is_empty_and_a_brief_clip_is_no_trouble(model, clips):
    hiss = np.random.default_rng(0).normal(0, 1e-3, 16000 * 40)
    silences = [np.zeros(0), np.zeros(1), np.zeros(16000), np.full(16000, 0.2), hiss[:32000], hiss]
    assert [(t.text, t.words, t.duration) for t in model.transcribe(silences, 16000)] == [
        ("", (), len(samples) / 16000) for samples in silences
    ]
    assert model.transcribe(soundfile.read(clips[0][0])[0][4000:4800], 16000).duration == 0.05


def test_a_quiet_recording_is_silence_only_if_it_has_no_voice(clips, any_sound_is_speech):
    assert not segments.is_silent(soundfile.read(clips[0][0], dtype="float32")[0] / 100)


def test_a_long_recording_is_cut_at_pauses_and_timed_from_its_start(model, clips, any_sound_is_speech, monkeypatch):
    monkeypatch.setattr(pauses, "PADDING", 0)  # the tiny model has never heard digital silence
    monkeypatch.setattr(segments, "WINDOW_SECONDS", 10)
    samples, spans = end_to_end(clips, 1)
    whole = model.transcribe(samples, 16000)
    assert whole.duration == len(samples) / 16000 > 60
    heard = [
        " ".join(w.text for w in whole.words if start - 0.1 < w.start and w.end < end + 0.1) for start, end in spans
    ]
    assert " ".join(heard).split() == whole.text.split()
    assert np.mean([own == text for own, (_, text) in zip(heard, clips, strict=True)]) > 0.6


def test_reading_a_long_recording_holds_only_a_window(any_sound_is_speech):
    second = np.full(16000, 0.1, np.float32)
    blocks = (second * (number % 10 < 9) for number in range(3600))  # 230 MB
    tracemalloc.start()
    for window in segments.windows(segments.segments(Utterance("a", ""), blocks)):
        last = window[-1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert last.seconds == 3600 and peak < 60e6


def test_unreadable_files_are_reported_and_the_rest_transcribed(smoke, model, clips, tmp_path):
    paths = [clips[0][0], write(tmp_path / "empty.wav", ""), tmp_path / "absent.wav", clips[1][0]]
    result = jsa_asr("transcribe", smoke, *paths)
    assert result.failed
    assert [line.partition(" ")[2] for line in result.out.splitlines()] == [clips[0][1], clips[1][1]]
    assert "empty file" in result.err and "absent.wav" in result.err and "2 of 4" in result.err
    assert "no such file" in refusal("transcribe", smoke, paths[2])
    with pytest.raises(UserError, match="empty file"):
        model.transcribe(paths)


def test_equal_stems_get_files_of_their_own_and_nothing_is_overwritten(smoke, clips, tmp_path):
    for name, (path, _) in zip(["x/a.wav", "y/a.wav", "y/B.wav", "y/b.wav"], clips, strict=False):
        shutil.copy(path, write(tmp_path / "in" / name, ""))
    command = "transcribe", smoke, tmp_path / "in/x", tmp_path / "in/y", "--format", "json", "--out-dir", tmp_path / "o"
    assert not jsa_asr(*command).failed
    written = {path.name: json.loads(path.read_text())["text"] for path in (tmp_path / "o").iterdir()}
    assert written == dict(zip(["x-a.jsonl", "y-a.jsonl", "B.jsonl", "b-2.jsonl"], [t for _, t in clips], strict=False))
    assert "--force" in refusal(*command)
    assert not jsa_asr(*command, "--force").failed


def test_segments_make_one_subtitle_file_inside_the_folder(smoke, clips, tmp_path):
    samples, spans = end_to_end(clips[:2], 5)
    write(tmp_path / "data/wav.scp", f"../../talk {audio(tmp_path / 'talk.wav', samples=samples)}\n")
    write(tmp_path / "data/segments", "z ../../talk {} {}\na ../../talk {} {}\n".format(*spans[0], *spans[1]))
    assert not jsa_asr(
        "transcribe", smoke, tmp_path / "data", "--format", "srt", "--out-dir", tmp_path / "a/b/c"
    ).failed
    (path,) = tmp_path.rglob("*.srt")
    assert path.parent == tmp_path / "a/b/c"
    cues = [cue.split("\n") for cue in path.read_text().strip().split("\n\n")]
    assert [(number, text) for number, _, text in cues] == [("1", clips[0][1]), ("2", clips[1][1])]
    ctm = jsa_asr("transcribe", smoke, tmp_path / "data", "--format", "ctm").out.split()
    assert ctm[0] == "../../talk" and spans[1][0] <= float(ctm[2]) < spans[1][0] + 0.3


def test_what_cannot_work_is_refused_before_decoding(smoke, tmp_path):
    assert "--out-dir" in refusal("transcribe", smoke, smoke / "data/test", "--format", "vtt")
    assert "holds no audio" in refusal("transcribe", smoke, tmp_path)
    assert "jsa_asr.json" in refusal("transcribe", tmp_path, "a.wav")
    assert "choose from jsa, supervised" in refusal("transcribe", smoke, "a.wav", "--system", "oracle")
