"""Edit distance between normalised texts. Errors are pooled over a set, never averaged per utterance."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

import jiwer
import numpy as np
from rapidfuzz.distance import Levenshtein

from jsa_asr.data.text import written_without_spaces

Unit = Literal["word", "char"]
Alignment = list[tuple[str, str]]  # (reference, hypothesis) pairs; "" is the missing side of an insertion or deletion


@dataclass(frozen=True)
class ErrorCounts:
    """Each array has an entry per utterance."""

    lengths: np.ndarray  # of the references
    insertions: np.ndarray
    deletions: np.ndarray
    substitutions: np.ndarray

    @property
    def errors(self) -> np.ndarray:
        return self.insertions + self.deletions + self.substitutions

    @property
    def rate(self) -> float:
        return percent(self.errors.sum(), self.lengths.sum())

    def kaldi_line(self, label: str) -> str:
        return (
            f"%{label} {self.rate:.2f} [ {self.errors.sum()} / {self.lengths.sum()}, "
            f"{self.insertions.sum()} ins, {self.deletions.sum()} del, {self.substitutions.sum()} sub ]"
        )


def leading_unit(references: Sequence[str]) -> Unit:
    """Characters where words have no spaces, judged on a few hundred references from all over the set."""
    return "char" if written_without_spaces(references[:: len(references) // 300 + 1]) else "word"


def percent(errors: int, length: int) -> float:
    """As in jiwer, references with no words at all count as one."""
    return 100 * int(errors) / max(int(length), 1)


def error_rate(references: Sequence[str], hypotheses: Sequence[str], unit: Unit = "word") -> float:
    """WER or CER in percent."""
    return count_errors(references, hypotheses, unit).rate


def utterance_errors(references: Sequence[str], hypotheses: Sequence[str], unit: Unit = "word") -> np.ndarray:
    """The number of edits in each pair. The quickest call here: it traces no alignment."""
    return np.array([Levenshtein.distance(*pair) for pair in _split(references, hypotheses, unit)], dtype=np.int64)


def count_errors(references: Sequence[str], hypotheses: Sequence[str], unit: Unit = "word") -> ErrorCounts:
    """The counts that jiwer gives, from the same aligner, but per utterance and in constant memory for each."""
    rows = []
    for reference, hypothesis in _split(references, hypotheses, unit):
        edits = Counter(edit[0] for edit in Levenshtein.editops(reference, hypothesis).as_list())
        rows.append((len(reference), edits["insert"], edits["delete"], edits["replace"]))
    return ErrorCounts(*np.array(rows, dtype=np.int64).reshape(-1, 4).T)


def align(references: Sequence[str], hypotheses: Sequence[str], unit: Unit = "word") -> Iterator[Alignment]:
    """Pair up the words or characters of each utterance."""
    for reference, hypothesis in _split(references, hypotheses, unit):
        (chunks,) = jiwer.process_words(" ".join(reference), " ".join(hypothesis)).alignments
        yield [
            pair
            for chunk in chunks
            for pair in zip_longest(
                reference[chunk.ref_start_idx : chunk.ref_end_idx],
                hypothesis[chunk.hyp_start_idx : chunk.hyp_end_idx],
                fillvalue="",
            )
        ]


def _split(
    references: Sequence[str], hypotheses: Sequence[str], unit: Unit
) -> Iterator[tuple[Sequence[str], Sequence[str]]]:
    pairs = zip(references, hypotheses, strict=True)
    if unit == "word":
        return ((reference.split(), hypothesis.split()) for reference, hypothesis in pairs)
    # Where words have no spaces, any that are there come from punctuation or a segmenter, and are not speech.
    space = "" if leading_unit(references) == "char" else "␣"
    return ((space.join(reference.split()), space.join(hypothesis.split())) for reference, hypothesis in pairs)
