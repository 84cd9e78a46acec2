"""The version of everything that is stored: manifests, checkpoints, experiments and exported models."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jsa_asr import files
from jsa_asr.errors import UserError

FORMAT = 1


def check_format(record: Mapping[str, Any], path: Path) -> None:
    if not isinstance(record, Mapping) or not isinstance(record.get("format"), int):
        raise UserError(f"{path}: has no format version, so jsa-asr did not write it; restore it from a backup")
    if record["format"] > FORMAT:
        raise UserError(
            f"{path}: is in format {record['format']} and this release reads up to {FORMAT}; upgrade jsa-asr"
        )


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    files.write_json(path, {"format": FORMAT, **record})


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = files.read_json(path)
    except ValueError as error:
        raise UserError(f"{path}: is damaged ({error}); restore it from a backup") from error
    check_format(record, path)
    del record["format"]
    return record
