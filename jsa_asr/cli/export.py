"""`jsa-asr export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from jsa_asr.cli.transcribe import System
lazy from jsa_asr.pipeline.export import export as write_export
lazy from jsa_asr.pipeline.saved_model import find_model


def export(
    expdir: Annotated[Path, Argument(help="A finished experiment.")],
    out_dir: Annotated[Path, Argument(help="A new or empty folder, or an earlier export, which is replaced.")],
    system: System = None,
) -> None:
    """Write a model folder that needs neither the experiment nor the network."""
    saved = find_model(expdir, system)
    write_export(saved, out_dir)
    megabytes = sum(path.stat().st_size for path in out_dir.resolve().rglob("*") if path.is_file()) / 1e6
    print(f"{out_dir}: the system {saved.description.system}, {megabytes:.1f} MB")
