import os
import shutil
import struct
import subprocess

import numpy as np
import pytest
from corpora import audio, sound, write

from jsa_asr.data.audio import BLOCK_FRAMES, AudioError, AudioReader, resample
from jsa_asr.data.utterance import Utterance
from jsa_asr.errors import UserError

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")


def tone(rate, seconds=1.0):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(round(seconds * rate)) / rate)


def read(source, allow_shell=False, **span):
    with AudioReader(allow_shell) as reader:
        return reader.read(Utterance("u", str(source), **span))


def assert_is_tone(samples, seconds=1.0):
    assert samples.dtype == np.float32
    assert len(samples) == pytest.approx(16000 * seconds, abs=1)
    assert np.abs(samples - tone(16000, seconds))[2000:-2000].max() < 0.05


@pytest.mark.parametrize(
    ("name", "rate", "options"),
    [
        ("a.WAV", 8000, {"subtype": "PCM_U8"}),
        ("a.wav", 44100, {"subtype": "PCM_24"}),
        ("a.wav", 96000, {"subtype": "PCM_32"}),
        ("a.wav", 16000, {"subtype": "FLOAT"}),
        ("a.flac", 22050, {}),
        ("a.mp3", 44100, {}),
        ("a.ogg", 32000, {}),
        ("a.opus", 48000, {"format": "OGG", "subtype": "OPUS"}),
        ("a.sph", 8000, {"format": "NIST", "subtype": "ULAW"}),
    ],
)
def test_every_format_gives_the_same_mono_samples(tmp_path, name, rate, options):
    stereo = np.stack([1.5 * tone(rate), 0.5 * tone(rate)], axis=1)
    assert_is_tone(read(audio(tmp_path / name, samples=stereo, rate=rate, **options)))


@needs_ffmpeg
def test_m4a_goes_through_ffmpeg(tmp_path):
    source = audio(tmp_path / "a.wav", samples=tone(44100), rate=44100)
    subprocess.run(["ffmpeg", "-v", "error", "-i", source, tmp_path / "a b.m4a"], check=True)
    assert_is_tone(read(tmp_path / "a b.m4a", end=1.0))


def test_without_ffmpeg_the_message_names_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(AudioError, match=r"a\.m4a.*ffmpeg"):
        read(write(tmp_path / "a.m4a", b"\0\0\0\x1cftypM4A " + bytes(100)))


def test_a_long_mp3_streams_without_seams(tmp_path):
    path = audio(tmp_path / "a.mp3", samples=tone(44100, 13), rate=44100)
    blocks = list(AudioReader().blocks(Utterance("u", str(path))))
    assert max(map(len, blocks)) <= BLOCK_FRAMES * 16000 / 44100 + 1000
    assert_is_tone(np.concatenate(blocks), 13)


def test_decoded_samples_count_where_the_header_overstates(tmp_path):
    wav = bytearray(audio(tmp_path / "a.wav").read_bytes())
    wav[4:8] = wav[40:44] = struct.pack("<I", 0x7FFFF000)
    assert np.array_equal(read(write(tmp_path / "piped.wav", bytes(wav))), sound("a"))
    mp3 = audio(tmp_path / "a.mp3", 4).read_bytes()
    measured, _ = AudioReader().measure(Utterance("u", str(write(tmp_path / "half.mp3", mp3[: len(mp3) // 2]))))
    assert measured.duration == pytest.approx(2, abs=0.2)


def test_joined_mp3s_are_never_silently_cut_short(tmp_path, monkeypatch):
    path = write(tmp_path / "twice.mp3", 2 * audio(tmp_path / "a.mp3", 4).read_bytes())
    if shutil.which("ffmpeg"):
        assert len(read(path)) / 16000 == pytest.approx(8, abs=0.3)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(AudioError, match=r"understates.*ffmpeg"):
        read(path)


def assert_reads_only_whole(path, seconds):
    content = path.read_bytes()
    assert len(read(path)) / 16000 == pytest.approx(seconds, abs=0.2)
    for share in (0.5, 0.95):
        with pytest.raises(AudioError, match="cut off"):
            read(write(path, content[: int(share * len(content))]))


@pytest.mark.parametrize("suffix", ["wav", "wavex", "rf64", "w64", "aiff", "au", "nist", "flac", "ogg"])
def test_a_cut_off_file_is_a_fault(tmp_path, suffix):
    assert_reads_only_whole(audio(tmp_path / f"a.{suffix}", 5), 5)


@needs_ffmpeg
@pytest.mark.parametrize("suffix", ["m4a", "webm", "caf", "opus"])
def test_a_cut_off_file_is_a_fault_though_ffmpeg_would_decode_it(tmp_path, suffix):
    path = tmp_path / f"b.{suffix}"
    subprocess.run(["ffmpeg", "-v", "error", "-i", audio(tmp_path / "a.wav", 3), "-movflags", "faststart", path])
    assert_reads_only_whole(path, 3)


def test_a_cut_off_wav_is_a_fault_behind_many_tags(tmp_path):
    wav, tags = audio(tmp_path / "a.wav", 2).read_bytes(), b"JUNK\4\0\0\0tags" * 400
    tagged = b"RIFF" + struct.pack("<I", len(wav) + len(tags) - 8) + wav[8:36] + tags + wav[36:]
    assert_reads_only_whole(write(tmp_path / "tagged.wav", tagged), 2)


def test_a_flac_that_stops_between_frames_is_a_fault(tmp_path):
    flac = audio(tmp_path / "a.flac", 2).read_bytes()
    frame_header = flac[flac.index(b"\xff\xf8", 42) :][:4]
    with pytest.raises(AudioError, match="cut off"):
        read(write(tmp_path / "b.flac", flac[: flac.index(frame_header, len(flac) // 2)]))


@needs_ffmpeg
@pytest.mark.parametrize("kind", ["wav", "w64", "aiff", "au", "caf", "flac", "webm"])
def test_a_file_saved_from_a_pipe_is_not_cut_off(tmp_path, kind):
    command = ["ffmpeg", "-v", "error", "-i", audio(tmp_path / "a.wav", 1), "-f", kind, "-"]
    assert len(read(write(tmp_path / f"b.{kind}", subprocess.check_output(command)))) == pytest.approx(16000, abs=200)


@pytest.mark.parametrize(("suffix", "options"), [("ogg", {}), ("ogg", {"subtype": "OPUS"}), ("wav", {})])
def test_joined_files_are_read_to_the_end_without_ffmpeg(tmp_path, monkeypatch, suffix, options):
    monkeypatch.setenv("PATH", "")
    stereo = np.stack([tone(48000, 2)] * 2, axis=1)
    first = audio(tmp_path / f"a.{suffix}", samples=tone(16000), **options).read_bytes()
    second = audio(tmp_path / f"b.{suffix}", samples=stereo, rate=48000, **options).read_bytes()
    path = write(tmp_path / f"joined.{suffix}", first + second + first + b"TAG" + bytes(125))
    assert len(read(path)) == 4 * 16000
    assert_is_tone(read(path, start=1, end=3), 2)
    assert_is_tone(read(path, start=3))


def test_a_cut_off_link_of_an_ogg_chain_is_a_fault(tmp_path):
    link = audio(tmp_path / "a.ogg", 5).read_bytes()
    for chain in (link[: len(link) // 2] + link, link + link[: len(link) // 2]):
        with pytest.raises(AudioError, match="cut off"):
            read(write(tmp_path / "chain.ogg", chain))


def test_other_faults_name_their_cause(tmp_path):
    for path, cause in [
        (tmp_path / "missing.wav", "no such file"),
        (write(tmp_path / "empty.wav", b""), "empty file"),
        (write(tmp_path / "bare.raw", bytes(100)), "a .raw file does not say its rate"),
        (audio(tmp_path / "header.wav", 0), "no samples"),
        (audio(tmp_path / "nan.wav", samples=np.array([0, np.nan]), subtype="FLOAT"), "NaN"),
    ]:
        with pytest.raises(AudioError, match=rf"{path.name} \(u\): {cause}"):
            read(path)


def test_a_short_clip_and_silence_read(tmp_path):
    assert len(read(audio(tmp_path / "short.wav", 0.05, rate=44100))) == 800
    assert not read(audio(tmp_path / "silent.wav", samples=np.zeros(8000))).any()
    assert_is_tone(resample(tone(8000), 8000))


def test_segments_channels_and_overshoot(tmp_path):
    left, right = sound("left", 2), sound("right", 2)
    path = audio(tmp_path / "a.flac", samples=np.stack([left, right], axis=1))
    reader = AudioReader()
    for start, end, channel, expected in [(1, 1.5, 1, right[16000:24000]), (0.5, None, 0, left[8000:])]:
        assert np.array_equal(reader.read(Utterance("u", str(path), start, end, channel)), expected)
    clipped, _ = reader.measure(Utterance("u", str(path), 1, 2.4))
    assert (clipped.end, clipped.duration) == (2, 1)
    for span, cause in [
        ({"end": 2.6}, "recording at 2 s"),
        ({"start": 3}, "no samples"),
        ({"channel": 2}, "no channel"),
    ]:
        with pytest.raises(AudioError, match=cause):
            read(path, **span)


@pytest.fixture
def converters(tmp_path, monkeypatch):
    """A flac that prints its last argument and logs the call, and a sox that passes its input on."""
    write(tmp_path / "bin/flac", f'#!/bin/sh\necho >> "{tmp_path}/calls"\nexec cat "$2"\n').chmod(0o755)
    write(tmp_path / "bin/sox", "#!/bin/sh\nexec cat\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin{os.pathsep}{os.environ['PATH']}")


def test_a_pipe_of_known_converters_runs_once_for_its_segments(tmp_path, converters):
    pipe = f"/kaldi/tools/flac -cds '{audio(tmp_path / 'a (1).wav', 1)}' | sox - -t wav - |"
    reader = AudioReader()
    halves = [reader.read(Utterance("u", pipe, start, start + 0.5)) for start in (0, 0.5)]
    assert np.array_equal(np.concatenate(halves), sound("a (1)", 1))
    assert (tmp_path / "calls").read_text() == "\n"
    with pytest.raises(AudioError, match=r"flac failed \(cat: .*missing"):
        read("flac -cds missing |")


@pytest.mark.parametrize("pipe", ["cat {} |", "sox a; cat {} |", "sox $(cat {}) |", "sox '|cat {}' |", "sox a >{} |"])
def test_any_other_pipe_needs_allow_shell(tmp_path, converters, pipe):
    with pytest.raises(UserError, match="--allow-shell") as refusal:
        read(pipe.format(tmp_path / "a.wav"))
    assert not isinstance(refusal.value, AudioError)  # so it stops a run, and is not skipped as one bad file


@pytest.mark.parametrize("pipe", ["sox {} {} |", "ffmpeg -y -i {} {} |"])
def test_a_known_converter_replaces_no_file(tmp_path, pipe):
    if not shutil.which(pipe.split()[0]):
        pytest.skip("needs the converter")
    mine = write(tmp_path / "mine.wav", "mine")
    with pytest.raises(AudioError):
        read(pipe.format(audio(tmp_path / "a.wav"), mine))
    assert mine.read_text() == "mine"


def test_allow_shell(tmp_path):
    assert np.array_equal(read(f"cd {audio(tmp_path / 'a.wav').parent} && cat a.wav |", allow_shell=True), sound("a"))
