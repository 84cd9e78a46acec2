"""An epoch's figures, as a line on the screen, in log.jsonl and in TensorBoard."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

lazy from tensorboard.summary import Writer

from jsa_asr import files
from jsa_asr.console import say
from jsa_asr.decoding.config import Tuning

_SHOWN = {
    "dev_wer": "dev WER {:.1f}",
    "dev_cer": "CER {:.1f}",
    "proposal_loss": "proposal loss {:.3f}",
    "channel_loss": "channel loss {:.1f}",
    "changed": "latents changed {:.0%}",
    "seconds": "{:.0f} s",
}


def weights_in_use(tuning: Tuning) -> dict[str, float]:
    return {f"{use}_{name}": weight for use, weights in tuning for name, weight in weights.items()}


def announce(name: str, row: Mapping[str, Any], last_epoch: int) -> None:
    figures = [shown.format(row[key]) for key, shown in _SHOWN.items() if row.get(key) is not None]
    say(f"{name} epoch {row['epoch']}/{last_epoch}: {', '.join(figures)}")


def write_logs(folder: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Written whole from the checkpoint's rows, so that a resumed run logs no epoch twice."""
    files.write_text(folder / "log.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    shutil.rmtree(folder / "tensorboard", ignore_errors=True)
    writer = Writer(str(folder / "tensorboard"))
    for row in rows:
        for key, value in row.items():
            if isinstance(value, int | float) and key != "epoch":
                writer.add_scalar(key, value, row["epoch"])
    writer.close()
