"""The fields that every kind of manifest has: audio paths and times."""

import os
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any

MAX_SECONDS = 1_000_000


def locate(name: str, manifest: Path, *also: Path) -> str:
    """The absolute path of audio that `manifest` names.

    A relative one is looked for from the working folder (Kaldi's rule), beside the manifest, in its parent, then in
    `also`. Audio that is nowhere gets a path beside the manifest, and is reported when it is read.
    """
    name = os.path.expanduser(name)  # noqa: PTH111 (pathlib would treble the time that a large manifest takes)
    if name.startswith("/"):
        return name
    beside = Path(os.path.abspath(manifest)).parent  # noqa: PTH100 (resolve would follow a link out of the corpus)
    # As written; from Windows; and with accents stored the other way, as macOS does.
    spellings = dict.fromkeys(
        [name, name.replace("\\", "/"), unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]
    )
    for folder in (Path.cwd(), beside, beside.parent, *also):
        for spelling in spellings:
            if os.path.isfile(candidate := f"{folder}/{spelling}"):  # noqa: PTH113
                return os.path.abspath(candidate)  # noqa: PTH100
    return str(beside / name)


def seconds(value: Any) -> float:
    """A time or a duration. Raises ValueError for anything else."""
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and 0 <= float(value) <= MAX_SECONDS:
            return float(value)
    raise ValueError(f"{value!r} is not a number of seconds such as 1.5, from 0 to {MAX_SECONDS:,}")
