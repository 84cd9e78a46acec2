"""`jsa-asr score`."""

from pathlib import Path
from typing import Annotated

import typer

lazy from jsa_asr.evaluation.details import write_details
lazy from jsa_asr.evaluation.score_files import read_references, score_file


def score(
    reference: Annotated[Path, typer.Argument(metavar="REF", help="Kaldi text file, or a directory with one.")],
    hypothesis: Annotated[Path, typer.Argument(metavar="HYP", help="Kaldi text file with a line for every id of REF.")],
    details: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Also write sclite's trn files, rates per speaker, alignments and confusions."
        ),
    ] = None,
    encoding: Annotated[str, typer.Option(help="Of both files.")] = "utf-8",
) -> None:
    """Print word and character error rates, after normalising both sides."""
    scored = score_file(read_references(reference, encoding), hypothesis, encoding)
    print(scored.kaldi_lines(), end="")
    if details:
        write_details(scored, details)
