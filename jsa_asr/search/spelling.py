"""How the n-gram reads a decoder that has tokens of its own."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from jsa_asr.constants import UNKNOWN
from jsa_asr.search.compiled import compiled

NOTHING = -1


class Spelling:
    """The n-gram tokens, zero or more, that each of a decoder's tokens stands for.

    A token that holds part of a character has minus each of those UTF-8 bytes. `characters` then gives the n-gram
    token, or NOTHING, for each code point.
    """

    def __init__(self, spellings: Sequence[Sequence[int]], characters: Sequence[int] = ()) -> None:
        self.tokens = np.fromiter(chain.from_iterable(spellings), np.int64)
        self.offsets = np.cumsum([0, *map(len, spellings)])
        self.characters = np.array(characters, np.int64)

    def letters(self) -> np.ndarray:
        """Every n-gram token that can be read."""
        both = np.concatenate([self.tokens, self.characters])
        return both[both >= 0]


@compiled
def read_byte(byte: int, code: int, missing: int, characters: np.ndarray) -> tuple[int, int, int]:
    """The letter that this byte completes, or NOTHING; then the code point so far, and the bytes that it lacks."""
    if byte >= 0xC0:
        length = 2 + (byte >= 0xE0) + (byte >= 0xF0)
        return UNKNOWN if missing else NOTHING, byte & (0x7F >> length), length - 1
    code = code << 6 | byte & 0x3F
    if missing > 1:
        return NOTHING, code, missing - 1
    return characters[code] if missing and code < len(characters) else UNKNOWN, 0, 0
