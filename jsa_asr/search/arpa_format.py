"""The text of an ARPA file, as arrays."""

import gzip
import math
import re
import zlib
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jsa_asr.errors import UserError

PRUNE = "prune it, with SRILM's `ngram -prune` or KenLM's `lmplz --prune`"
_REMEDY = "give the UTF-8 text that SRILM or KenLM's lmplz writes, whole, plain or gzipped"


class Section(NamedTuple):
    """The n-grams of one order. Logarithms are natural."""

    symbols: np.ndarray  # [n, order], indices of the unigrams
    log_prob: np.ndarray
    backoff_weight: np.ndarray

    def rows(self, which: np.ndarray) -> Section:
        return Section(*(column[which] for column in self))


class ArpaFile:
    """Reads the header and the unigrams at once, so that a file can be refused before the rest is read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.index: dict[str, int] = {}
        self.counts: list[int] = []
        self._lines = self._read_lines()
        if not any(fields == ["\\data\\"] for _, fields in self._lines):
            raise UserError(f"{path}: there is no \\data\\ line, so this is not an ARPA file; {_REMEDY}")
        for number, fields in self._lines:
            if fields == ["\\1-grams:"] and self.counts:
                break
            if not (match := re.fullmatch(rf"ngram{len(self.counts) + 1}=([0-9]+)", "".join(fields))):
                raise UserError(f"{path}, line {number}: expected `ngram {len(self.counts) + 1}=COUNT`; {_REMEDY}")
            self.counts.append(int(match[1]))
        self.unigrams = self._section(1)

    def higher_orders(self, limit: int) -> list[Section]:
        if sum(self.counts) > limit:
            raise UserError(f"{self.path}: {sum(self.counts):,} n-grams are more than the limit of {limit:,}; {PRUNE}")
        return [self._section(order) for order in range(2, len(self.counts) + 1)]

    def _read_lines(self) -> Iterator[tuple[int, list[str]]]:
        opener = gzip.open if self.path.suffix.lower() == ".gz" else open
        try:
            with opener(self.path, "rt", encoding="utf-8-sig") as lines:
                for number, line in enumerate(lines, 1):
                    # Not split(): a word may hold a no-break space.
                    if fields := [field for field in line.rstrip("\n").replace("\t", " ").split(" ") if field]:
                        yield number, fields
        except (OSError, EOFError, zlib.error, UnicodeDecodeError) as error:
            raise UserError(f"{self.path}: cannot be read as an ARPA file ({error}); {_REMEDY}") from error

    def _section(self, order: int) -> Section:
        symbols, numbers = array("i"), array("f")
        closing = "\\end\\" if order == len(self.counts) else f"\\{order + 1}-grams:"
        for number, fields in self._lines:
            if fields[0] == closing:
                break
            try:
                if len(fields) - order not in (1, 2):
                    raise ValueError
                numbers.extend((float(fields[0]), float(fields[-1]) if len(fields) - order == 2 else 0))
                if not numbers[-2] + numbers[-1] < math.inf:
                    raise ValueError
                if order == 1:
                    self.index.setdefault(fields[1], len(self.index))
                symbols.extend([self.index[symbol] for symbol in fields[1 : order + 1]])
            except ValueError:
                raise UserError(f"{self.path}, line {number}: this is not a {order}-gram's line; {_REMEDY}") from None
            except KeyError as error:
                raise UserError(f"{self.path}, line {number}: {error} is not among the 1-grams; {_REMEDY}") from None
        else:
            raise UserError(f"{self.path}: the file ends before {closing}, so it was cut short; {_REMEDY}")
        logs = np.maximum(np.asarray(numbers), -99).reshape(-1, 2) * math.log(10)
        if len(logs) != self.counts[order - 1]:
            raise UserError(
                f"{self.path}: the header promises {self.counts[order - 1]} {order}-grams, not {len(logs)}; {_REMEDY}"
            )
        return Section(np.asarray(symbols).reshape(-1, order), logs[:, 0], logs[:, 1])
