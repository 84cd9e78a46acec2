"""One rank of a job: `torchrun -m jsa_asr.pipeline.worker EXPDIR JOB [ARGUMENT]`."""

import os
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

import torch.distributed

from jsa_asr.errors import UserError
from jsa_asr.layout import Layout
from jsa_asr.pipeline.launch import call
from jsa_asr.pipeline.loading import device_of
from jsa_asr.pipeline.recipes import load_config


def _end_with_parent() -> None:
    """An orphan would go on writing to an experiment whose lock is free."""
    parent = os.getppid()
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)


def main(expdir: str, *job: str) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    layout = Layout(Path(expdir))
    config = load_config(layout.config)
    # Python objects travel over gloo even between GPUs. Ranks wait for each other's shards, which can take long.
    backend = "cpu:gloo,cuda:nccl" if device_of(config).place.type == "cuda" else "gloo"
    torch.distributed.init_process_group(backend, timeout=timedelta(hours=12))
    try:
        call(job, config, layout)
    except (UserError, OSError) as error:
        sys.exit(f"jsa-asr: {error}")
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
