"""Semi-supervised speech recognition by Joint Stochastic Approximation."""

from os import PathLike
from pathlib import Path

from jsa_asr.errors import UserError
lazy from jsa_asr.inference.transcriber import Transcriber
lazy from jsa_asr.pipeline.saved_model import find_model

__all__ = ["UserError", "load"]


def load(path: str | PathLike[str], system: str | None = None, device: str | None = None) -> Transcriber:
    """Open a finished experiment or an exported model.

    `system` chooses among an experiment's: by default the last that it trained. `device` is "cpu" or "cuda": by default
    a GPU if there is one.
    """
    return find_model(Path(path).expanduser(), system).load(device)
