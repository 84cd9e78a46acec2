"""Opening a recording: with libsndfile where it can read all of it, else through a converter."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from jsa_asr.data import converters

PIPED_WAV_BYTES = 0x7F000000  # a WAV saved from a pipe cannot know its size, and declares more than this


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
        recording = Recording(bytes(path))
        if _is_cut_off(recording):
            raise Unreadable("cut off before its end")
        if not _is_understated(recording, path):
            return recording
        trouble = "its header understates its length"
    except OSError as error:
        raise Unreadable(error.strerror) from None
    except soundfile.LibsndfileError as error:
        trouble = error.error_string.rstrip(".")
    if not shutil.which("ffmpeg"):
        raise Unreadable(f"{trouble} (ffmpeg, which reads M4A and more, is not on the PATH)")
    return _convert(converters.ffmpeg_commands(audio, rate))


def _convert(commands: list[list[str]]) -> Recording:
    """The output lies in a nameless file, not in memory, until the recording is closed."""
    with tempfile.TemporaryFile() as output:
        try:
            converters.run(commands, output)
            return Recording(os.dup(output.fileno()))
        except converters.ConverterError as error:
            raise Unreadable(error) from None
        except soundfile.LibsndfileError:
            raise Unreadable("the command wrote no audio to standard output") from None


def _is_cut_off(recording: Recording) -> bool:
    """A WAV file that lacks over a tenth of its samples, or an Ogg file that stops inside a page."""
    log = recording.extra_info
    if sizes := re.search(r"^data : (\d+) \(should be (\d+)\)", log, re.MULTILINE):
        return int(sizes[2]) / 0.9 < int(sizes[1]) < PIPED_WAV_BYTES
    return "lacks an end-of-stream bit" in log and "Junk after the last page" in log


def _is_understated(recording: Recording, path: Path) -> bool:
    """libsndfile stops at the header's length, which is a guess for joined or variable-rate MP3, or 0 for a stream."""
    size = path.stat().st_size
    if recording.format != "MP3" or not recording.frames:
        return not recording.frames and size > 4096
    with path.open("rb") as file, Recording(file) as probe:
        probe.move_to(recording.frames - 1)
        probe.take(1)
        return size - file.tell() > max(4096, size // 1000)
