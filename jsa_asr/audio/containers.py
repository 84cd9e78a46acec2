"""What libsndfile passes over in silence: a file that is cut off, or that holds several recordings end to end."""

import mmap
import re
from itertools import pairwise
from pathlib import Path

import soundfile

SLACK_BYTES = 256  # some writers count their header among the samples
_LOG_CHARACTERS = 2000  # libsndfile's log holds little more
_SHORT_CHUNK = r"^ *(?:{}) *: (\d+) \(should be (\d+)\)"
_OGG_PAGE = b"OggS\0"
_OGG_HEADER = 27  # bytes; the flags are at 5, and the number of segments is last
_FIRST_PAGE, _LAST_PAGE = 2, 4


class CutOff(Exception):
    """The file lacks some of its audio."""


def parts(path: Path) -> list[range]:
    """The bytes of each recording in a file that is not empty: one, unless Ogg or WAV files were joined."""
    with path.open("rb") as file:
        size = path.stat().st_size
        if not (find := {b"OggS": _ogg_starts, b"RIFF": _wav_starts}.get(file.read(4))):
            return [range(size)]
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return [range(start, stop) for start, stop in pairwise([*find(data), size])]


def _ogg_starts(data: mmap.mmap) -> list[int]:
    """Streams that play together have all their first pages in a row, so a later first page starts a new link."""
    starts, position, flags = [0], 0, _FIRST_PAGE
    while 0 <= position < len(data):
        header = data[position : position + _OGG_HEADER]
        if len(header) < _OGG_HEADER or not header.startswith(_OGG_PAGE):
            raise CutOff
        if header[5] & _FIRST_PAGE and not flags & _FIRST_PAGE:
            starts.append(position)
        flags, table = header[5], position + _OGG_HEADER
        position = table + header[-1] + sum(data[table : table + header[-1]])
        if position > len(data):
            raise CutOff
        if flags & _LAST_PAGE:  # a tag or padding may follow
            position = data.find(_OGG_PAGE, position)
    return starts


def _wav_starts(data: mmap.mmap) -> list[int]:
    starts = [0]
    while True:
        end = starts[-1] + 8 + int.from_bytes(data[starts[-1] + 4 : starts[-1] + 8], "little")
        if data[end : end + 4] != b"RIFF":
            return starts
        starts.append(end)


def check_length(sound: soundfile.SoundFile, path: Path) -> None:
    """Raise CutOff if uncompressed audio is shorter than its header says. libsndfile shortens the length to fit."""
    if sound.format == "NIST":
        with path.open("rb") as file:
            count = re.search(rb"^sample_count -i (\d+)", file.read(4096), re.MULTILINE)
        if count and int(count[1]) > sound.frames:
            raise CutOff
        return
    log = sound.extra_info
    chunks = "data|SSND|Data Size|riff|Riff size"  # of WAV and CAF, AIFF, AU, W64, RF64
    if len(log) > _LOG_CHARACTERS:  # tags have crowded out the samples' chunk, so go by the whole file's
        chunks += "|RIFF|FORM"
    if sizes := re.search(_SHORT_CHUNK.format(chunks), log, re.MULTILINE):
        declared, found = map(int, sizes.groups())
        if declared - found > SLACK_BYTES and not _is_placeholder(declared):
            raise CutOff


def is_streamed(path: Path) -> bool:
    """Whether a CAF or WAV file gives its size as -1. Its last block is short, which ffmpeg calls corrupt."""
    with path.open("rb") as file:
        return b"data\xff\xff\xff\xff" in file.read(2**16)


def _is_placeholder(size: int) -> bool:
    """A writer to a pipe cannot know the size, and declares about the largest signed or unsigned integer."""
    return size >> 24 in (0x7F, 0x80, 0xFF) or size >= 2**62
