"""One rank of a job: `torchrun -m jsa_asr.pipeline.worker EXPDIR JOB [ARGUMENT]`."""

import os
import sys
import threading
import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

lazy import torch.distributed

from jsa_asr import ranks
from jsa_asr.errors import UserError
from jsa_asr.layout import Layout
lazy from jsa_asr.pipeline.launch import call
lazy from jsa_asr.pipeline.loading import device_of
lazy from jsa_asr.pipeline.recipes import load_config


def _end_with(parent: int) -> None:
    """An orphan would go on writing to an experiment whose lock is free."""
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)


def _work(layout: Layout, job: Sequence[str]) -> None:
    config = load_config(layout.config)
    # With both backends, torch sends objects over gloo, and NCCL serves DistributedDataParallel alone.
    backend = "cpu:gloo,cuda:nccl" if device_of(config).place.type == "cuda" else "gloo"
    # Ranks wait for each other's shards, which can take long.
    torch.distributed.init_process_group(backend, timeout=timedelta(hours=12))
    call(job, config, layout)
    ranks.barrier()
    torch.distributed.destroy_process_group()


def main(expdir: str, *job: str) -> None:
    # Before the slow imports: a parent that died during them would not be missed.
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    try:
        _work(Layout(Path(expdir)), job)
    except (UserError, OSError) as error:
        sys.exit(f"jsa-asr: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
    # The work is on disk. A native thread that wakes while the interpreter shuts down would abort the finished rank.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)
