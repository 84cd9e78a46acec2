"""Whisper's tokens: the prefix that asks for a transcript, those that may follow it, and the text that they spell."""

import re
from functools import cached_property
from typing import Any

lazy from transformers.convert_slow_tokenizer import bytes_to_unicode

from jsa_asr.constants import UNKNOWN
from jsa_asr.data.text import normalise
from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.jsa import State
from jsa_asr.search.spelling import NOTHING, Spelling

# Languages in whose script Whisper needs one to three tokens for each letter.
_SPELT_IN_BYTES = set("am as bn bo gu hi hy ka km kn lo ml mr my ne pa sa si ta te th yi".split())  # noqa: SIM905
_STRAY_BYTE = re.compile("([\udc80-\udcff])")  # as surrogateescape writes it


class Vocabulary:
    def __init__(self, tokenizer: Any, generation: Any, language: str, letters: Tokenizer) -> None:
        self._backend, self._letters = tokenizer.backend_tokenizer, letters
        self.end = self._special("endoftext")  # text tokens lie below it, special ones above
        self.suppressed = [token for token in generation.suppress_tokens or () if token < self.end]
        self.never_first = [token for token in generation.begin_suppress_tokens or () if token <= self.end]
        task = [language, "transcribe"] if getattr(generation, "is_multilingual", False) else []
        self.prefix = tuple(map(self._special, ("startoftranscript", *task, "notimestamps")))
        self.tokens_per_second = 45 if language in _SPELT_IN_BYTES else 15  # the most that speech has

    def _special(self, word: str) -> int:
        return self._backend.token_to_id(f"<|{word}|>")

    def tokens(self, text: str) -> State:
        """Whisper begins a transcript with a space."""
        return tuple(self._backend.encode(f" {text}", add_special_tokens=False).ids) if text else ()

    def text(self, tokens: State) -> str:
        return normalise(self._backend.decode([token for token in tokens if token < self.end]))

    @cached_property
    def spelling(self) -> Spelling:
        """Each token's normalised letters, for the search."""
        known = {piece: token for token, piece in enumerate(self._letters.pieces)}
        byte_of = {character: byte for byte, character in bytes_to_unicode().items()}

        def letters(text: str) -> list[int]:
            # Between two digits, a text keeps the spaces, apostrophes and marks at its ends.
            return [known.get(letter, UNKNOWN) for letter in normalise(f"0{text}0")[1:-1]]

        def spelt(token: int) -> list[int]:
            text = bytes(map(byte_of.__getitem__, self._backend.id_to_token(token))).decode(errors="surrogateescape")
            parts = enumerate(_STRAY_BYTE.split(text))
            return [unit for number, part in parts for unit in ([0xDC00 - ord(part)] if number % 2 else letters(part))]

        characters = [next(iter(letters(chr(code))), NOTHING) for code in range(0x10000)]
        return Spelling([*map(spelt, range(self.end)), []], characters)
