"""Running a step's job in this process, or on several ranks through torchrun."""

import gc
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module

lazy import torch
lazy from torch.distributed import run as torchrun
lazy from torch.distributed.elastic.multiprocessing import SignalException
lazy from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

from jsa_asr.errors import UserError
from jsa_asr.layout import Layout
from jsa_asr.pipeline.config import Config
from jsa_asr.pipeline.steps import Step
from jsa_asr.training.interrupts import deferred_signals

# Seconds between torchrun's SIGTERM and its SIGKILL.
_TIME_TO_CHECKPOINT = {"TORCH_ELASTIC_SHUTDOWN_TIMEOUT": "600"}


def call(job: Sequence[str], config: Config, layout: Layout) -> None:
    module, function = job[0].split(".")
    getattr(import_module(f"jsa_asr.pipeline.{module}"), function)(config, layout, *job[1:])
    gc.collect()  # its models, before the next job loads its own


def _processes(step: Step, config: Config) -> int:
    if step.parallel == "no":
        return 1
    on_cpus = config.run.nj if step.parallel == "jobs" else config.run.cpu_ranks
    if config.run.ngpu is None and on_cpus > 1:
        return 1 if torch.cuda.is_available() else on_cpus
    return config.run.ngpu or on_cpus


@contextmanager
def _environment(**defaults: str) -> Iterator[None]:
    """For one step's ranks alone: a later step may have fewer of them, or run in this process."""
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def _cores() -> int:
    """Those that this job may use, which on a cluster are not all of the node's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _torchrun(processes: int, worker: Sequence[str]) -> bool:
    """Run the ranks as children of this process, which they then end with. Returns whether they all succeeded."""
    threads = str(max(1, _cores() // processes))
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=localhost:0", "--local-addr=localhost"]
    options = [*local, "--signals-to-handle=SIGTERM,SIGINT", f"--nproc-per-node={processes}"]
    try:
        # torchrun installs signal handlers of its own, and `deferred_signals` puts ours back.
        with _environment(OMP_NUM_THREADS=threads, **_TIME_TO_CHECKPOINT), deferred_signals():
            torchrun.run(torchrun.parse_args([*options, *worker]))
    except ChildFailedError:
        return False
    except SignalException as signalled:
        raise SystemExit(128 + signalled.sigval) from None
    return True


def _through(launcher: str, worker: Sequence[str]) -> bool:
    """Wait for the user's launcher even when told to stop, so that the lock is held until its ranks have ended."""
    command = [*shlex.split(launcher), *worker]
    with (
        deferred_signals() as signals,
        subprocess.Popen(command, stdout=sys.stderr, env=_TIME_TO_CHECKPOINT | dict(os.environ)) as process,
    ):
        # Ctrl-C reaches the launcher from the terminal; SIGTERM has to be passed on.
        while process.poll() is None and signal.SIGTERM not in signals:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.2)
        process.terminate()  # does nothing once it has ended
    if signals:
        raise SystemExit(128 + signals[0])
    return process.returncode == 0


def launch(step: Step, config: Config, layout: Layout) -> None:
    worker = ["-m", "jsa_asr.pipeline.worker", str(layout.root.absolute()), *step.job.split()]
    if config.run.launcher and step.parallel != "no":
        succeeded = _through(config.run.launcher, worker)
    elif (processes := _processes(step, config)) > 1:
        succeeded = _torchrun(processes, worker)
    else:
        call(step.job.split(), config, layout)
        return
    if not succeeded:
        raise UserError(f"{step.folder}: a rank stopped, for the reason above; the same command resumes")
