"""Opening a recording: with libsndfile where it can read all of it, else through a converter."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import soxr

from jsa_asr.audio import containers, converters

_BLOCK = 2**18  # bytes or frames copied at once
# ffmpeg decodes what there is of a cut-off file and succeeds, with one of these among its messages.
_FFMPEG_CUT_OFF = re.compile("corrupt input packet|ended prematurely|partial file|packet size too small|Input/output")


class Unreadable(Exception):
    """The message says why."""


class Recording(soundfile.SoundFile):
    """A sound file that seeks only when asked: soundfile seeks after each read, which garbles MP3."""

    position = 0

    def seekable(self) -> bool:
        return False

    def move_to(self, frame: int) -> None:
        if frame != self.position:
            self.position = self.seek(frame)

    def take(self, frames: int) -> np.ndarray:
        block = self.read(frames, "float32", always_2d=True)  # (frames, channels)
        self.position += len(block)
        return block


def open_recording(audio: str, allow_shell: bool, rate: int) -> Recording:
    """`audio` is a path or a wav.scp command. `rate` is the one to ask ffmpeg for."""
    if audio.endswith("|"):
        return _convert(converters.pipe_commands(audio, allow_shell))
    path = Path(audio)
    try:
        if not path.is_file():
            raise Unreadable("no such file")
        if not path.stat().st_size:
            raise Unreadable("empty file")
        parts = containers.parts(path)
        return _open_file(path, rate) if len(parts) == 1 else _join(path, parts, rate)
    except containers.CutOff:
        raise Unreadable("cut off or damaged") from None
    except OSError as error:
        raise Unreadable(error.strerror) from None


def _open_file(path: Path, rate: int) -> Recording:
    try:
        recording = Recording(bytes(path))
        containers.check_length(recording, path)
        if not _is_understated(recording, path):
            return recording
        trouble, strict = "its header understates its length", False
    except soundfile.LibsndfileError as error:
        trouble, strict = error.error_string.rstrip("."), not containers.is_streamed(path)
    except TypeError:  # soundfile takes any `.raw` for bare samples, and asks for their rate
        raise Unreadable("a .raw file does not say its rate or format") from None
    if not shutil.which("ffmpeg"):
        raise Unreadable(f"{trouble} (ffmpeg, which reads M4A and more, is not on the PATH)")
    return _convert(converters.ffmpeg_commands(str(path), rate), strict)


def _convert(commands: list[list[str]], strict: bool = False) -> Recording:
    """The output lies in a nameless file until the recording is closed. `strict` heeds ffmpeg's warnings."""
    with tempfile.TemporaryFile() as output:
        try:
            messages = converters.run(commands, output)
            if strict and _FFMPEG_CUT_OFF.search(messages):
                raise containers.CutOff
            return Recording(os.dup(output.fileno()))
        except converters.ConverterError as error:
            raise Unreadable(error) from None
        except soundfile.LibsndfileError:
            raise Unreadable("the command wrote no audio to standard output") from None


def _join(path: Path, parts: list[range], rate: int) -> Recording:
    """The parts one after another, at `rate` and with the channels of the first. ffmpeg stops where either changes."""
    with tempfile.TemporaryFile() as output:
        with _open_part(path, parts[0], rate) as first:
            channels = first.channels
        with soundfile.SoundFile(os.dup(output.fileno()), "w", rate, channels, "FLOAT", format="RF64") as joined:
            for part in parts:
                with _open_part(path, part, rate) as sound:
                    _append(sound, joined)
        output.seek(0)
        return Recording(os.dup(output.fileno()))


def _open_part(path: Path, part: range, rate: int) -> Recording:
    with path.open("rb") as file, tempfile.NamedTemporaryFile() as copy:
        file.seek(part.start)
        for start in part[::_BLOCK]:
            copy.write(file.read(min(_BLOCK, part.stop - start)))
        copy.flush()
        return _open_file(Path(copy.name), rate)


def _append(sound: Recording, joined: soundfile.SoundFile) -> None:
    resampler = soxr.ResampleStream(sound.samplerate, joined.samplerate, joined.channels)
    last = False
    while not last:
        try:
            block = sound.take(_BLOCK)
        except soundfile.LibsndfileError:
            raise containers.CutOff from None
        if sound.channels != joined.channels:
            block = block.mean(1, keepdims=True).repeat(joined.channels, 1)
        last = not len(block)
        joined.write(resampler.resample_chunk(block, last))


def _is_understated(recording: Recording, path: Path) -> bool:
    """libsndfile stops at the header's length, which is a guess for joined or variable-rate MP3, or 0 for a stream."""
    size = path.stat().st_size
    if recording.format != "MP3" or not recording.frames:
        return not recording.frames and size > 4096
    with path.open("rb") as file, Recording(file) as probe:
        probe.move_to(recording.frames - 1)
        probe.take(1)
        return size - file.tell() > max(4096, size // 1000)
