"""`jsa-asr transcribe`."""

import atexit
import gc
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from jsa_asr.cli.data import AllowShell, Encoding
from jsa_asr.errors import UserError
from jsa_asr.evaluation.transcript import Format
lazy from jsa_asr.console import progress, say
lazy from jsa_asr.inference.inputs import list_utterances
lazy from jsa_asr.inference.outputs import Output
lazy from jsa_asr.pipeline.saved_model import find_model

Model = Annotated[Path, Argument(help="An experiment or an exported model.")]
System = Annotated[str | None, Option(help="Of an experiment. Default: the last that it trained.")]
DeviceName = Annotated[Literal["cpu", "cuda"] | None, Option(help="Default: a GPU if there is one.")]


def transcribe(
    model: Model,
    audio: Annotated[list[Path], Argument(help="Audio files of any length, folders, Kaldi directories or manifests.")],
    format: Annotated[Format, Option(help="All but text have word times; json and ctm have confidences.")] = "text",
    out_dir: Annotated[
        Path | None, Option("--out-dir", "--output-dir", help="Write a file for each recording, and print nothing.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace files that --out-dir already has.")] = False,
    mode: Annotated[
        Literal["greedy", "lm", "joint"], Option(help="joint uses every expert; the others are quicker.")
    ] = "joint",
    system: System = None,
    device: DeviceName = None,
    encoding: Encoding = "utf-8",
    allow_shell: AllowShell = False,
) -> None:
    """Print each recording's transcript. Audio that cannot be read is reported, and the exit status is then 1."""
    saved = find_model(model, system)
    utterances = list_utterances(audio, encoding)
    output = Output(utterances, format, out_dir, force)
    # Importing torch makes a million objects that never die, and the collector would keep walking them.
    gc.disable()
    try:
        transcriber = saved.load(device)
    finally:
        gc.freeze()
        atexit.register(gc.unfreeze)  # or triton, which transformers imports, reports them as leaks
        gc.enable()

    faults = []

    def report(error: UserError) -> None:
        if len(utterances) == 1:
            raise error
        faults.append(str(error))
        say(f"jsa-asr: {error}")

    transcripts = transcriber.stream(
        utterances, mode=mode, words=format != "text", allow_shell=allow_shell, on_error=report
    )
    prints_to_terminal = out_dir is None and sys.stdout.isatty()
    output.write(transcripts if prints_to_terminal else progress(transcripts, "transcribing", len(utterances)))
    if faults:
        raise UserError(f"{len(faults):,} of {len(utterances):,} could not be read, as listed above, and are left out")
