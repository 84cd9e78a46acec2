"""The header of a checkpoint, which light commands read without torch."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from jsa_asr.errors import UserError
from jsa_asr.formats import FORMAT, Migration, current


def header(record: dict[str, Any]) -> dict[str, str]:
    """Safetensors metadata that holds `record`. One key, because the order of several is not repeatable."""
    return {"jsa_asr": json.dumps({"format": FORMAT, **record})}


def read_header(path: Path, migrate: Migration | None = None) -> dict[str, Any]:
    try:
        with safe_open(path, "np") as file:
            record = json.loads((file.metadata() or {}).get("jsa_asr", "{}"))
    except (SafetensorError, ValueError) as error:
        raise UserError(f"{path}: is damaged ({error}); restore it from a backup") from error
    return current(record, path, migrate)
