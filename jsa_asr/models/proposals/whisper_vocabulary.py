"""Whisper's tokens: the prefix that asks for a transcript, those that may follow it, and the text that they spell."""

import copy
import re
from functools import cached_property
from typing import Any, Self

import xxhash

from jsa_asr.constants import UNKNOWN
from jsa_asr.data.text import normalise
from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.errors import UserError
from jsa_asr.jsa import State
from jsa_asr.search.spelling import NOTHING, Spelling

# Languages in whose script Whisper needs one to three tokens for each letter.
_SPELT_IN_BYTES = set("am as bn bo gu hi hy ka km kn lo ml mr my ne pa sa si ta te th yi".split())  # noqa: SIM905
_STRAY_BYTE = re.compile("([\udc80-\udcff])")  # as surrogateescape writes it


class WhisperVocabulary:
    """A latent is text tokens, without the prefix and the end. One that was cut off at its cap ends in `cut`."""

    def __init__(self, name: str, tokenizer: Any, generation: Any, language: str | None, letters: Tokenizer) -> None:
        self._backend, self._generation, self._letters = tokenizer.backend_tokenizer, generation, letters
        self.end: int = self._backend.token_to_id("<|endoftext|>")  # text tokens lie below it, special ones above
        self.cut = self.end + 1
        self.suppressed = frozenset(token for token in generation.suppress_tokens or () if token < self.end)
        self.language = self._language(name, language)
        task = [self.language, "transcribe"] if self.language else []
        self.prefix = tuple(self._special(word) for word in ("startoftranscript", *task, "notimestamps"))
        self.tokens_per_second = 45 if self.language in _SPELT_IN_BYTES else 15
        self.fingerprint = xxhash.xxh3_64_hexdigest(self._backend.decode(range(self.end)).encode())

    def __deepcopy__(self, memo: dict) -> Self:
        return self  # it never changes

    def _special(self, word: str) -> int:
        return self._backend.token_to_id(f"<|{word}|>")

    def _language(self, name: str, given: str | None) -> str | None:
        """Whisper's code for the language, or None if the model knows only English and takes no code."""
        from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

        code = (given or "").lower().replace("_", "-").partition("-")[0]
        code = TO_LANGUAGE_CODE.get(code, code)
        if not hasattr(self._generation, "is_multilingual"):
            raise UserError(f"{name}: has no Whisper generation_config.json; copy it from the model it was made from")
        if not self._generation.is_multilingual:
            if code not in ("", "en"):
                raise UserError(f"{name}: knows only English, not --language {given}; use a multilingual Whisper")
            return None
        if not code:
            raise UserError(f"{name}: is multilingual and must be told the language; give --language, such as cs")
        if code not in LANGUAGES or self._special(code) is None:
            known = " ".join(sorted(code for code in LANGUAGES if self._special(code) is not None))
            raise UserError(f"--language {given}: {name} has no such language; give the closest of {known}")
        return code

    def tokens(self, text: str) -> State:
        """Whisper begins a transcript with a space."""
        return tuple(self._backend.encode(f" {text}", add_special_tokens=False).ids) if text else ()

    def written(self, state: State) -> str:
        """As Whisper wrote it, with any capitals and punctuation."""
        return self._backend.decode([token for token in state if token < self.end]).strip()

    def is_whole(self, state: State) -> bool:
        """Whether this is a finished transcript in tokens that can be drawn."""
        return max(state, default=0) < self.end and self.suppressed.isdisjoint(state)

    @cached_property
    def spelling(self) -> Spelling:
        """Each token's normalised letters, for the search."""
        from transformers.convert_slow_tokenizer import bytes_to_unicode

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

    def generation_config(self) -> Any:
        """Settings under which `generate` is our greedy search."""
        config = copy.deepcopy(self._generation)
        special = range(self.cut, self._backend.get_vocab_size())
        config.suppress_tokens, config.begin_suppress_tokens = [*sorted(self.suppressed), *special], None
        config.num_beams, config.do_sample, config.return_timestamps = 1, False, False
        config.forced_decoder_ids = None
        if self.language:
            config.language, config.task = self.language, "transcribe"
        return config
