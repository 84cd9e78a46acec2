"""The `jsa-asr` command. Its modules import lazily, so that a light command starts at once."""

import io
import os
import sys

import typer

from jsa_asr.cli import data, export, latents, run, score, transcribe
from jsa_asr.errors import UserError

app = typer.Typer(
    help="Semi-supervised speech recognition by Joint Stochastic Approximation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"token_normalize_func": lambda flag: flag.replace("_", "-")},
)
app.command()(run.run)
app.command("import")(data.import_)
app.command()(data.validate)
app.command()(transcribe.transcribe)
app.command()(score.score)
app.command()(export.export)
app.add_typer(latents.app, name="latents")


def main() -> None:
    for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE"):  # a cluster may set them, but only our workers are ranks
        os.environ.pop(name, None)
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch then has few page faults on its large tensors
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "256")  # oneDNN keeps a kernel and its buffers for each shape that it has met
    if isinstance(sys.stdout, io.TextIOWrapper):  # results are read back as UTF-8, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="jsa-asr")
    except (UserError, OSError) as error:
        sys.exit(f"jsa-asr: {error}")
