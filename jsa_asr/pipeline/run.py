"""Running the stages: skip what is up to date, resume what was cut short, and never lose training unasked."""

import fcntl
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from jsa_asr.console import say
from jsa_asr.errors import UserError
from jsa_asr.layout import STAMP, Layout
from jsa_asr.pipeline.config import Config
from jsa_asr.pipeline.launch import launch
from jsa_asr.pipeline.recipes import save_config
from jsa_asr.pipeline.stamps import Stamp
from jsa_asr.pipeline.steps import Step, plan


@contextmanager
def _locked(layout: Layout) -> Iterator[None]:
    """The system frees the lock when its holder ends, however it ends."""
    layout.root.mkdir(parents=True, exist_ok=True)
    with (layout.root / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"{layout.root}: another run is using this folder; wait for it, or give another --expdir"
            ) from None
        except OSError as error:  # as on Lustre without `flock`, or NFS without its lock service
            say(f"{layout.root}: cannot be locked ({error.strerror}), so take care to start no second run in it")
        yield


def _empty(step: Step) -> None:
    """The stamp goes first, so that a kill leaves no folder that looks whole."""
    (step.folder / STAMP).unlink(missing_ok=True)
    if step.keeps != "files" and step.folder.exists():
        shutil.rmtree(step.folder)


def _discard(stale: Step, changes: Sequence[str], steps: Sequence[Step], force: bool) -> None:
    """Empty a stale step and all that was made from it."""
    affected = [step for step in steps if step is stale or step.depends_on(stale)]
    trained = [step for step in affected if step.keeps == "training" and any(step.folder.glob("*.safetensors"))]
    if trained and not force:
        raise UserError(
            f"{trained[0].folder} holds training from before a change ({'; '.join(changes[:3])}); "
            "give another --expdir, or --force to train again"
        )
    for step in reversed(affected):
        _empty(step)


def run(config: Config, layout: Layout, first_stage: int = 0, last_stage: int = 5, force: bool = False) -> None:
    steps = plan(config, layout)
    if not layout.config.exists() and (foreign := [step.folder for step in steps if step.folder.exists()]):
        raise UserError(f"{foreign[0]}: is in the way, and {layout.root} is no experiment; give another --expdir")
    if config.model.proposal.kind == "none" and not layout.system(layout.teacher()).model.exists():
        raise UserError(
            f"{layout.root}: has no finished training, and with model.proposal.kind=none there is nothing to train; "
            "start a new --expdir with --recipe whisper or custom"
        )
    with _locked(layout):
        # Changed settings are all found before any work, while the experiment is still whole.
        stale = [
            (step, changes)
            for step in steps
            if (old := Stamp.read(step.folder)) and (changes := old.changed_settings(step.settings))
        ]
        for step, changes in sorted(stale, key=lambda item: item[0].keeps != "training"):
            _discard(step, changes, steps, force)
        if not layout.config.exists():
            save_config(config, layout.config)

        first_after_the_corpus = next(step for step in steps if step.stage > 0)
        for step in steps:
            if step is first_after_the_corpus:  # which stage 0 has then accepted
                save_config(config, layout.config)
            if step.stage > last_stage or not step.wanted():
                continue
            stamp, old = Stamp(step.settings, step.inputs()), Stamp.read(step.folder)
            if old and old.done and old.inputs == stamp.inputs and (step.stage < 5 or layout.results.exists()):
                continue
            if old is None and step.keeps == "training":
                _discard(step, [f"its {STAMP} is gone"], [step], force)
            elif old is None:
                _empty(step)
            elif changes := old.changed_inputs(stamp.inputs):
                _discard(step, changes, steps, force)
            name = step.folder.relative_to(layout.root)
            reason = f" (missing or stale, and stage {first_stage} needs it)" if step.stage < first_stage else ""
            say(f"Stage {step.stage}: {name}{reason}")
            started = time.monotonic()
            stamp.write(step.folder)
            launch(step, config, layout)
            replace(stamp, done=True).write(step.folder)
            say(f"Stage {step.stage}: {name} took {time.monotonic() - started:.0f} s")
