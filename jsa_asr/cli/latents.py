"""`jsa-asr latents`."""

import heapq
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from jsa_asr.errors import UserError
from jsa_asr.layout import Layout
lazy from jsa_asr.data.utterance import counted, describe
lazy from jsa_asr.pipeline import latents
lazy from jsa_asr.pipeline.inferred import chain_of, export_latents, infer, latent_texts

app = Typer(help="Inspect, check or export the inferred transcripts of the unlabelled audio.", no_args_is_help=True)

Expdir = Annotated[Path, Argument(help="An experiment that has reached stage 3.")]
System = Annotated[str, Option(help="Whose latents: jsa, or a baseline of --compare.")]


@app.command()
def show(
    expdir: Expdir,
    id: Annotated[str | None, Argument(help="An unlabelled utterance. Without one, every `id text`.")] = None,
    system: System = "jsa",
) -> None:
    """Print one utterance's latent and the counters of its chain."""
    rows = latent_texts(Layout(expdir), system) if id is None else chain_of(Layout(expdir), system, id).items()
    for name, value in rows:
        print(f"{name} {value:.2f}" if isinstance(value, float) else f"{name} {value}".rstrip())


@app.command()
def verify(expdir: Annotated[Path, Argument(help="An experiment.")]) -> None:
    """Name every damaged, missing or foreign shard of the latents and the features."""
    findings = latents.verify(Layout(expdir))
    print(*findings.notes, *findings.problems, sep="\n")
    if findings.problems:
        raise UserError(f"{expdir}: {counted(len(findings.problems), 'problem')}, listed above")


@app.command()
def export(
    expdir: Expdir,
    out_dir: Annotated[Path, Argument(help="A new or empty folder.")],
    format: Annotated[Literal["kaldi", "nemo"], Option(help="A Kaldi directory, or manifest.json.")] = "kaldi",
    min_confidence: Annotated[float, Option(min=0, max=1, help="Leave out the less certain.")] = 0,
    system: System = "jsa",
) -> None:
    """Write the unlabelled set with its latents as transcripts, and their confidences."""
    kept = export_latents(Layout(expdir), system, out_dir, format, min_confidence)
    print(f"{out_dir}: {describe(item.utterance for item in kept)}")


@app.command()
def uncertain(
    expdir: Expdir, count: Annotated[int, Option(min=1, help="How many to list.")] = 20, system: System = "jsa"
) -> None:
    """List the least certain utterances, the ones worth transcribing next, as `id confidence seconds text`."""
    for item in heapq.nsmallest(count, infer(Layout(expdir), system), key=lambda i: (i.confidence, i.utterance.id)):
        print(f"{item.utterance.id} {item.confidence:.3f} {item.utterance.duration:.2f} {item.utterance.text}".rstrip())
