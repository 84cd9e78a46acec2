"""Delimited text: metadata.csv in its dialects, and Common Voice's TSV."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from jsa_asr.console import say
from jsa_asr.data.importers.folder import AUDIO_SUFFIXES
from jsa_asr.data.importers.records import AudioFinder, Row, choose_columns, match_columns, to_utterances
from jsa_asr.data.lines import MAX_LINE_CHARACTERS, numbered_lines
from jsa_asr.data.problems import Problems
from jsa_asr.data.text import normalise
from jsa_asr.data.utterance import Utterance
from jsa_asr.errors import UserError

DELIMITERS = "\t|;,"
HEADER_WITHIN = 10  # lines; a spreadsheet may put a title above it
AUDIO_NAME = re.compile(rf"\w({'|'.join(map(re.escape, sorted(AUDIO_SUFFIXES)))})\b", re.IGNORECASE)

Lines = list[tuple[int, str]]
Cells = list[tuple[int, list[str]]]


def read_table(path: Path, encoding: str, needs_text: bool, problems: Problems) -> list[Utterance]:
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    lines = [(number, line) for number, line in numbered_lines(path, encoding, problems=problems) if line.strip()]
    if not lines:
        return []
    rows = _rows_under_header(path, lines, problems)
    if rows is None:
        rows = _rows_without_header(path, lines, problems)
    if not rows:
        return []
    columns = choose_columns(path, rows, needs_text)
    if "start" not in columns:
        columns.pop("duration", None)  # its unit is unknown, and the audio tells it
    return to_utterances(path, rows, columns, problems)


def _rows_under_header(path: Path, lines: Lines, problems: Problems) -> list[Row] | None:
    for index, (number, line) in enumerate(lines[:HEADER_WITHIN]):
        if AUDIO_NAME.search(line):
            break
        delimiter = max(DELIMITERS, key=line.count)
        header = [name.strip() for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
        known = match_columns(header)
        if ("audio" in known or "id" in known) and (index == 0 or len(known) > 1 or header[0] in known.values()):
            if index:
                say(f"{path}: skipped the lines above the header on line {number}")
            if repeated := [name for name in known.values() if header.count(name) > 1]:
                raise UserError(f"{path}: line {number} has two columns named {repeated[0]!r}; rename one")
            cells = _split(path, lines[index + 1 :], delimiter, line.startswith('"'), problems)
            return list(_name_cells(path, cells, header, delimiter, problems))
    return None


def _rows_without_header(path: Path, lines: Lines, problems: Problems) -> list[Row]:
    """`file|text`; or LJSpeech's `id|text|text with the numbers spelled out`."""
    delimiter = _first_delimiter(line for _, line in lines)
    _, first = lines[0]
    cells = _split(path, lines, delimiter, first.startswith('"'), problems)
    while cells and not any(row[-1].strip() for _, row in cells):
        cells = [(number, row[:-1]) for number, row in cells]
    finder = AudioFinder(path)
    widths = {len(row) for _, row in cells}
    header = ["file", "text"] if widths != {1} else ["file"]
    if widths == {3} and delimiter == "|" and any(_same_sentence(row[1], row[2]) for _, row in cells):
        header = ["file", "as written", "text"]
    # Rows of one width have further columns; rows of several have the delimiter in their text.
    unclear = min(widths, default=0) > len(header) and (len(widths) == 1 or delimiter in "\t|")
    if unclear or not any(finder.exists(row[0].strip()) for _, row in cells):
        cause = "cannot tell the transcripts" if unclear else "found no audio by the first"
        raise UserError(
            f"{path}: {cause} of the columns {', '.join(map(repr, first.split(delimiter)))[:500]}; "
            "check the paths, and add a header line that names `file_name` and `text`"
        )
    return list(_name_cells(path, cells, header, delimiter, problems))


def _first_delimiter(lines: Iterable[str]) -> str:
    """The one that ends the first field of most lines. Later ones may be punctuation."""
    votes = Counter(found[0] for line in lines if (found := re.search(f"[{DELIMITERS}]", line)))
    return max(DELIMITERS, key=votes.__getitem__)


def _same_sentence(written: str, spoken: str) -> bool:
    shared = set(normalise(written).split()) & set(normalise(spoken).split())
    return bool(shared) and (" " in written) == (" " in spoken)


def _split(path: Path, lines: Lines, delimiter: str, quoted: bool, problems: Problems) -> Cells:
    """Tabs and bars come without quoting, one row a line: Common Voice's sentences hold unmatched quotes."""
    if delimiter in "\t|" and not quoted:
        cells = [(number, line.split(delimiter)) for number, line in lines]
    else:
        cells = list(_split_quoted(path, lines, delimiter, problems))
    return [(number, row) for number, row in cells if any(cell.strip() for cell in row)]


def _split_quoted(path: Path, lines: Lines, delimiter: str, problems: Problems) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader((line.rstrip() + "\n" for _, line in lines), delimiter=delimiter, strict=True)
    while reader.line_num < len(lines):
        number = lines[reader.line_num][0]
        try:
            row = next(reader)
            # A cell may hold line breaks, but one that holds the next rows comes from a stray quote.
            if any(AUDIO_NAME.search(cell.partition("\n")[2]) for cell in row):
                raise csv.Error
        except csv.Error:
            problems.add(
                path, f"line {number}", "unmatched quote", 'enclose the cell in "…" and double the quotes in it'
            )
        else:
            yield number, [_unquoted(cell) for cell in row]


def _unquoted(cell: str) -> str:
    """The csv module leaves the quotes of a cell that has a space before them."""
    return cell.strip()[1:-1] if re.fullmatch(r' +"[^"]*"', cell) else cell


def _name_cells(path: Path, cells: Cells, header: list[str], delimiter: str, problems: Problems) -> Iterator[Row]:
    while not header[-1]:
        header = header[:-1]
    known = match_columns(header)
    needed = 1 + max(header.index(known[role]) for role in ("audio", "id", "text") if role in known)
    times = [known[role] for role in ("start", "end", "duration") if role in known]
    text_is_last = known.get("text") == header[-1]
    for number, row in cells:
        while len(row) > len(header) and not row[-1].strip():
            row.pop()
        if len(row) > len(header) and text_is_last and delimiter in ",;":
            row[len(header) - 1 :] = [delimiter.join(row[len(header) - 1 :])]
        if needed <= len(row) <= len(header):
            # A blank cell is one that nobody has filled in: no transcript, rather than an empty one.
            named: dict[str, str | None] = {name: cell.strip() or None for name, cell in zip(header, row, strict=False)}
            if delimiter == ";":  # spreadsheets use it where the comma is the decimal mark
                named |= {name: time.replace(",", ".") for name in times if (time := named.get(name))}
            yield number, named
        else:
            cause = f"not the {len(header)} columns {', '.join(header)[:200]}"
            problems.add(path, f"line {number}", cause, f"look for a missing or stray {delimiter!r}")


def read_column(path: Path, name: str, encoding: str) -> list[str]:
    """One column of a Common Voice TSV."""
    rows = (line.split("\t") for _, line in numbered_lines(path, encoding) if line.strip())
    if name not in (header := next(rows, [name])):
        raise UserError(f"{path}: no column {name!r} among {', '.join(header)[:500]}; use the file as released")
    index = header.index(name)
    return [row[index] for row in rows if index < len(row)]
