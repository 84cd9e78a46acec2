"""The SentencePiece tokenizer of the prior, the channel and the default proposal."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np
import sentencepiece
import xxhash
from pydantic import Field

from jsa_asr import files
from jsa_asr.console import say
from jsa_asr.constants import BOUNDARY, UNKNOWN
from jsa_asr.settings import Settings

_SPACE = "▁"


class TokenizerConfig(Settings):
    kind: Literal["char", "unigram", "bpe"] = Field("char", description="Characters, or subwords of this kind.")
    size: int = Field(200, gt=2, description="Subword vocabulary; characters are always all kept.")


class Tokenizer:
    def __init__(self, model: bytes) -> None:
        self.model = model
        self.fingerprint = xxhash.xxh3_64_hexdigest(model)
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.size: int = self._processor.get_piece_size()
        self.pieces = ["", "", *(self._processor.id_to_piece(i).replace(_SPACE, " ") for i in range(2, self.size))]
        # The token that stands between words and nowhere else. A subword model starts each text with a space too, even
        # if its size leaves room for characters alone.
        characters = all(len(piece) <= 1 for piece in self.pieces) and len(self.encode("a")) == 1
        self.separator = self.pieces.index(" ") if characters and " " in self.pieces else None

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(path.read_bytes())

    def save(self, path: Path) -> None:
        files.write_bytes(path, self.model)

    @classmethod
    def train(cls, sentences: Sequence[str], config: TokenizerConfig) -> Self:
        """Learn from normalised text, keeping every character as it is so that each sentence round-trips."""
        alphabet = sorted(set().union(*sentences) - {" "})
        fewest = len(alphabet) + 3  # with the boundary, the unknown token and the space
        characters = config.kind == "char"
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([f"{letter} {letter}" for letter in alphabet] if characters else sentences),
            model_writer=model,
            model_type=config.kind,
            vocab_size=fewest if characters else max(config.size, fewest),
            hard_vocab_limit=False,
            character_coverage=1.0,
            required_chars="".join(alphabet),
            normalization_rule_name="identity",
            add_dummy_prefix=not characters,
            max_sentence_length=1 << 20,
            pad_id=BOUNDARY,
            unk_id=UNKNOWN,
            bos_id=-1,
            eos_id=-1,
            num_threads=1,
            minloglevel=2,
        )
        tokenizer = cls(model.getvalue())
        if not characters and tokenizer.size != config.size:
            say(f"The tokenizer has {tokenizer.size} tokens, not {config.size}: that is what this text allows.")
        return tokenizer

    def encode(self, text: str) -> tuple[int, ...]:
        return tuple(self._processor.encode(text))

    def decode(self, tokens: Iterable[int]) -> str:
        return " ".join("".join([self.pieces[token] for token in tokens]).split())

    def widths(self, text: str) -> list[int]:
        """How many of the text's characters, spaces aside, each token of `encode` stands for, known or not."""
        return [len(piece.replace(_SPACE, "")) for piece in self._processor.encode(text, out_type=str)]

    def can_spell(self, text: str) -> bool:
        return UNKNOWN not in self.encode(text)

    def is_canonical(self, tokens: tuple[int, ...]) -> bool:
        """Whether this is the one token sequence that stands for its text."""
        return self.encode(self.decode(tokens)) == tokens

    def stream(self, sentences: Iterable[str]) -> np.ndarray:
        """The sentences' tokens, each ended by the boundary."""
        return np.fromiter((token for text in sentences for token in (*self.encode(text), BOUNDARY)), np.int32)
