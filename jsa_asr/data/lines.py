"""Text files, plain or gzipped, read line by line within stated limits."""

import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from jsa_asr.data.problems import Problems
from jsa_asr.errors import UserError

MAX_LINE_CHARACTERS = 10_000_000
MAX_MANIFEST_BYTES = 2 * 2**30  # a manifest is held in memory

_REENCODE = "save the file as UTF-8, or name its encoding, such as --encoding cp1252 or --encoding utf-16"
_UNDECODED = re.compile("[\0\udc80-\udcff]")


def numbered_lines(
    path: Path, encoding: str = "utf-8", max_bytes: int = MAX_MANIFEST_BYTES, problems: Problems | None = None
) -> Iterator[tuple[int, str]]:
    """Every line with its number, without its line ending or a byte order mark."""
    too_large = UserError(f"{path}: larger than the limit of {max_bytes // 2**30} GiB; split it into several files")
    if not path.exists() or path.is_dir():
        raise UserError(f"{path}: no such file; check the path")
    if path.stat().st_size > max_bytes:
        raise too_large
    number = size = 0
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding, errors="surrogateescape") as file:
            while line := file.readline(MAX_LINE_CHARACTERS + 1):
                number, size, line = number + 1, size + len(line), line.removesuffix("\n")
                if size > max_bytes:
                    raise too_large
                if len(line) > MAX_LINE_CHARACTERS:
                    raise UserError(
                        f"{path}: line {number} is longer than the limit of {MAX_LINE_CHARACTERS:,} characters; "
                        "put one entry on each line"
                    )
                if _UNDECODED.search(line):
                    if problems is None or "\0" in line:  # UTF-16, or not text: no later line will be better
                        raise _wrong_encoding(path, number, encoding)
                    problems.add(path, f"line {number}", f"not {encoding.upper()} text", _REENCODE)
                    line = _UNDECODED.sub("\ufffd", line)
                yield number, line.removeprefix("\ufeff")
    except UnicodeError:
        raise _wrong_encoding(path, number + 1, encoding) from None
    except LookupError:
        raise UserError(f"--encoding {encoding}: no such text encoding; try utf-8, utf-16 or cp1252") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path}: damaged gzip file after line {number} ({error}); copy it again") from None


def _wrong_encoding(path: Path, number: int, encoding: str) -> UserError:
    return UserError(f"{path}: line {number} is not {encoding.upper()} text, or holds a NUL; {_REENCODE}")
