"""The fields that every kind of manifest has: audio paths and times."""

import math
import os
import unicodedata
from pathlib import Path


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


def seconds(value: object) -> float:
    """A time or a duration. Raises ValueError for anything but a finite number from 0 up."""
    if isinstance(value, bool) or not isinstance(value, str | int | float) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{value!r} is not a number of seconds")
    return float(value)
