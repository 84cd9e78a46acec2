"""The files that say where the errors are: sclite's input, rates per speaker, alignments and confusions."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from rich.cells import cell_len

from jsa_asr.evaluation.score_files import Scored
from jsa_asr.evaluation.scoring import Alignment, align, percent
from jsa_asr.files import write_text

# sclite takes what precedes the first hyphen as the speaker, and finds the id by its brackets. % is our escape.
_SPECIAL_IN_SPEAKERS = re.compile(r"[%()\s-]")
_SPECIAL_IN_IDS = re.compile(r"[%()\s]")


def write_details(scored: Scored, folder: Path) -> None:
    references = scored.references
    alignments = list(align(references.texts, scored.hypotheses, references.unit))
    write_text(folder / "wer", scored.kaldi_lines())
    write_text(folder / "ref.trn", _trn(scored, references.texts))
    write_text(folder / "hyp.trn", _trn(scored, scored.hypotheses))
    write_text(folder / "alignments.txt", "\n".join(map(_columns, references.ids, alignments, strict=True)))
    write_text(folder / "speakers.csv", _speakers(scored))
    write_text(folder / "confusions.csv", _confusions(alignments))


def edit_kind(reference: str, hypothesis: str) -> str:
    """What an aligned pair is; empty for a match."""
    if reference == hypothesis:
        return ""
    return "substitution" if reference and hypothesis else "deletion" if reference else "insertion"


def _trn(scored: Scored, texts: Sequence[str]) -> str:
    """The words need no escapes: the normaliser leaves none of sclite's marks, such as `@`, `;`, `*` or `{`."""
    return "".join(
        f"{text} ({_escape(speaker, _SPECIAL_IN_SPEAKERS)}-{_escape(id, _SPECIAL_IN_IDS)})\n"
        for text, speaker, id in zip(texts, scored.references.speakers, scored.references.ids, strict=True)
    )


def _escape(text: str, special: re.Pattern[str]) -> str:
    """Percent-encode, so that different names stay different."""
    return special.sub(lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), text)


def _columns(id: str, alignment: Alignment) -> str:
    rows = ["ref:", "hyp:", "    "]
    for reference, hypothesis in alignment:
        cells = (reference or "***", hypothesis or "***", edit_kind(reference, hypothesis)[:1].upper())
        widths = [cell_len(cell) for cell in cells]
        for row, (cell, width) in enumerate(zip(cells, widths, strict=True)):
            rows[row] += " " + cell + " " * (max(widths) - width)
    return f"id:  {id}\n" + "".join(row.rstrip() + "\n" for row in rows)


def _speakers(scored: Scored) -> str:
    words, characters = scored.counts["word"], scored.counts["char"]
    numbers = {speaker: number for number, speaker in enumerate(sorted(set(scored.references.speakers)))}
    speaker_of = np.array([numbers[speaker] for speaker in scored.references.speakers])

    def total(counts: np.ndarray | None) -> list[int]:
        return np.bincount(speaker_of, counts).astype(int).tolist()

    def rate(errors: np.ndarray, lengths: np.ndarray) -> list[float]:
        return [round(percent(*pair), 2) for pair in zip(total(errors), total(lengths), strict=True)]

    columns: dict[str, Iterable[object]] = {
        "speaker": numbers,
        "utterances": total(None),
        "words": total(words.lengths),
        "insertions": total(words.insertions),
        "deletions": total(words.deletions),
        "substitutions": total(words.substitutions),
        "wer": rate(words.errors, words.lengths),
        "cer": rate(characters.errors, characters.lengths),
    }
    return _csv([tuple(columns), *zip(*columns.values(), strict=True)])


def _confusions(alignments: Sequence[Alignment]) -> str:
    counts = Counter(pair for alignment in alignments for pair in alignment if pair[0] != pair[1])
    commonest = sorted(counts, key=lambda pair: (-counts[pair], pair))
    rows = [(counts[pair], edit_kind(*pair), *pair) for pair in commonest]
    return _csv([("count", "kind", "reference", "hypothesis"), *rows])


def _csv(rows: Iterable[Sequence[object]]) -> str:
    """For spreadsheets: a BOM tells them that it is UTF-8, and a leading apostrophe keeps a formula as text."""
    table = io.StringIO()
    csv.writer(table, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@")) else cell for cell in row]
        for row in rows
    )
    return "\ufeff" + table.getvalue()
