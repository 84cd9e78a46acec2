"""JSON lines: NeMo manifests, a Hugging Face metadata.jsonl, or lhotse's."""

import json
from pathlib import Path

from jsa_asr.data.importers import lhotse
from jsa_asr.data.importers.records import Row, choose_columns, to_utterances
from jsa_asr.data.lines import numbered_lines
from jsa_asr.data.problems import Problems
from jsa_asr.data.utterance import Utterance
from jsa_asr.errors import UserError


def read_jsonl(path: Path, encoding: str, needs_text: bool, problems: Problems) -> list[Utterance]:
    if not (rows := _read_rows(path, encoding, problems)):
        return []
    first = rows[0][1]
    if "supervisions" in first or str(first.get("type")).endswith("Cut"):
        return lhotse.from_cuts(path, rows, problems)
    if "recording_id" in first and (recordings := _sibling(path, "supervisions", "recordings")):
        return lhotse.from_supervisions(path, rows, _read_rows(recordings, encoding, problems), problems)
    if "sources" in first:
        if supervisions := _sibling(path, "recordings", "supervisions"):
            return read_jsonl(supervisions, encoding, needs_text, problems)
        return lhotse.from_recordings(path, rows, problems)
    return to_utterances(path, rows, choose_columns(path, rows, needs_text), problems)


def _sibling(path: Path, this: str, other: str) -> Path | None:
    sibling = path.with_name(path.name.replace(this, other))
    return sibling if sibling != path and sibling.exists() else None


def _read_rows(path: Path, encoding: str, problems: Problems) -> list[Row]:
    rows: list[Row] = []
    for number, line in numbered_lines(path, encoding, problems=problems):
        if not line.strip():
            continue
        if not rows and (line.lstrip().startswith("[") or line.strip() == "{"):
            raise UserError(f"{path}: one JSON document, not one object a line; convert it, as with `jq -c '.[]'`")
        try:
            row = json.loads(line)
        except ValueError, RecursionError:
            row = None
        if isinstance(row, dict):
            rows.append((number, row))
        else:
            problems.add(path, f"line {number}", "not a JSON object", 'write one {"audio_filepath": …} on each line')
    return rows
