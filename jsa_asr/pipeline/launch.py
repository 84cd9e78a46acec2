"""Running a step's job in this process, or on several ranks through torchrun."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from importlib import import_module

from jsa_asr.errors import UserError
from jsa_asr.layout import Layout
from jsa_asr.pipeline.config import Config
from jsa_asr.pipeline.steps import Step
from jsa_asr.training.interrupts import deferred_signals


def call(job: Sequence[str], config: Config, layout: Layout) -> None:
    module, function = job[0].split(".")
    getattr(import_module(f"jsa_asr.pipeline.{module}"), function)(config, layout, *job[1:])


def _processes(step: Step, config: Config) -> int:
    if step.parallel == "no":
        return 1
    on_cpus = config.run.nj if step.parallel == "jobs" else config.run.cpu_ranks
    if config.run.ngpu is None and on_cpus > 1:
        import torch

        return 1 if torch.cuda.is_available() else on_cpus
    return config.run.ngpu or on_cpus


def _torchrun(processes: int, worker: Sequence[str]) -> bool:
    """Run the ranks as children of this process, which they then end with. Returns whether they all succeeded."""
    from torch.distributed import run as torchrun
    from torch.distributed.elastic.multiprocessing import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // processes)))
    os.environ.setdefault("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", "600")  # time to reach a checkpoint
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=localhost:0", "--local-addr=localhost"]
    options = [*local, "--signals-to-handle=SIGTERM,SIGINT", f"--nproc-per-node={processes}"]
    try:
        with deferred_signals():  # torchrun installs handlers of its own, and this puts ours back
            torchrun.run(torchrun.parse_args([*options, *worker]))
    except ChildFailedError:
        return False
    except SignalException as signalled:
        raise SystemExit(128 + signalled.sigval) from None
    return True


def launch(step: Step, config: Config, layout: Layout) -> None:
    worker = ["-m", "jsa_asr.pipeline.worker", str(layout.root.absolute()), *step.job.split()]
    if config.run.launcher and step.parallel != "no":
        succeeded = subprocess.run([*shlex.split(config.run.launcher), *worker], stdout=sys.stderr).returncode == 0
    elif (processes := _processes(step, config)) > 1:
        succeeded = _torchrun(processes, worker)
    else:
        call(step.job.split(), config, layout)
        return
    if not succeeded:
        raise UserError(f"{step.folder}: a rank stopped, for the reason above; the same command resumes")
