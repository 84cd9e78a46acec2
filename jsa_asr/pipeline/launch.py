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


def call(job: Sequence[str], config: Config, layout: Layout) -> None:
    module, function = job[0].split(".")
    getattr(import_module(f"jsa_asr.pipeline.{module}"), function)(config, layout, *job[1:])


def _processes(step: Step, config: Config) -> int:
    if step.parallel == "no":
        return 1
    return config.run.ngpu or (config.run.nj if step.parallel == "jobs" else config.run.cpu_ranks)


def launch(step: Step, config: Config, layout: Layout) -> None:
    worker = ["-m", "jsa_asr.pipeline.worker", str(layout.root.absolute()), *step.job.split()]
    failed = UserError(f"{step.folder}: a rank stopped, for the reason above; the same command resumes")
    if config.run.launcher and step.parallel != "no":
        if subprocess.run([*shlex.split(config.run.launcher), *worker], stdout=sys.stderr).returncode:
            raise failed
    elif (processes := _processes(step, config)) > 1:
        from torch.distributed import run as torchrun
        from torch.distributed.elastic.multiprocessing import SignalException
        from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // processes)))
        local = ["--rdzv-backend=c10d", "--rdzv-endpoint=localhost:0", "--local-addr=localhost"]
        try:
            torchrun.run(torchrun.parse_args([*local, f"--nproc-per-node={processes}", *worker]))
        except ChildFailedError:
            raise failed from None
        except SignalException as signalled:
            raise SystemExit(128 + signalled.sigval) from None
    else:
        call(step.job.split(), config, layout)
