"""`jsa-asr import` and `jsa-asr validate`."""

from pathlib import Path
from typing import Annotated

import typer

from jsa_asr.errors import UserError
lazy from jsa_asr.data import validation
lazy from jsa_asr.data.conversion import import_corpus
lazy from jsa_asr.data.utterance import counted, describe

Source = Annotated[
    str,
    typer.Argument(
        help="A Kaldi directory, LibriSpeech or Common Voice folder, folder of audio, .csv, .tsv, NeMo or lhotse "
        ".jsonl, .parquet, or a hub dataset as owner/name[:subset][@split]."
    ),
]
Encoding = Annotated[str, typer.Option(help="The encoding of the manifests and transcripts.")]
AllowShell = Annotated[bool, typer.Option("--allow-shell", help="Run any wav.scp command, not only known converters.")]


def import_(
    source: Source,
    out_dir: Annotated[Path, typer.Argument(help="A new or empty folder, or the output of an earlier import.")],
    encoding: Encoding = "utf-8",
    allow_shell: AllowShell = False,
) -> None:
    """Write a corpus in any supported layout as a Kaldi directory."""
    print(f"{out_dir}: {describe(import_corpus(source, out_dir, encoding, allow_shell))}")


def validate(
    source: Source,
    encoding: Encoding = "utf-8",
    allow_shell: AllowShell = False,
    audio: Annotated[bool, typer.Option(help="Decode all the audio, or check the manifests alone.")] = True,
) -> None:
    """List every problem of a corpus, with its hours and speakers."""
    findings = validation.validate(source, encoding, allow_shell, read_audio=audio)
    for line in [*findings.problems.lines(), *(f"Note: {note}" for note in findings.notes)]:
        print(line)
    print(f"{source}: {describe(findings.utterances)}")
    if findings.problems:
        raise UserError(f"{source}: {counted(len(findings.problems), 'problem')}, listed above")
