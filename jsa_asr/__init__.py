"""Semi-supervised speech recognition by Joint Stochastic Approximation."""

from os import PathLike
from typing import TYPE_CHECKING

from jsa_asr.errors import UserError

if TYPE_CHECKING:
    from jsa_asr.evaluation.recogniser import Recogniser

__all__ = ["UserError", "load"]


def load(path: str | PathLike[str], system: str | None = None, device: str | None = None) -> "Recogniser":
    """Open a finished experiment or an exported model.

    `system` chooses among an experiment's: by default jsa, else supervised, else pretrained. `device` is "cpu" or
    "cuda": by default a GPU if there is one.
    """
    from pathlib import Path

    from jsa_asr.pipeline.saved_model import find_model

    return find_model(Path(path).expanduser(), system).load(device)
