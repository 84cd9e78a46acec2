"""The version of everything that is stored: manifests, checkpoints, experiments and exported models."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jsa_asr import files
from jsa_asr.errors import UserError

FORMAT = 2


type Migration = Callable[[dict[str, Any]], dict[str, Any]]  # from format 1


def current(record: Any, path: Path, migrate: Migration | None = None) -> dict[str, Any]:
    """A stored record without its format, and in today's. Without `migrate`, it is the same in all formats."""
    if not isinstance(record, Mapping) or not isinstance(record.get("format"), int):
        raise UserError(f"{path}: has no format version, so jsa-asr did not write it; restore it from a backup")
    if record["format"] > FORMAT:
        raise UserError(
            f"{path}: is in format {record['format']} and this release reads up to {FORMAT}; upgrade jsa-asr"
        )
    content = {key: value for key, value in record.items() if key != "format"}
    return migrate(content) if migrate and record["format"] == 1 else content


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    files.write_json(path, {"format": FORMAT, **record})


def read_record(path: Path, migrate: Migration | None = None) -> dict[str, Any]:
    try:
        record = files.read_json(path)
    except ValueError as error:
        raise UserError(f"{path}: is damaged ({error}); restore it from a backup") from error
    return current(record, path, migrate)
