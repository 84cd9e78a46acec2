"""Checkpoints. One file holds the weights, the optimiser and the position, and names one generation of latents."""

import time
from functools import partial
from pathlib import Path

import xxhash
from torch import Tensor

from jsa_asr import files, ranks
from jsa_asr.data.batching import Position
from jsa_asr.decoding.config import Tuning
from jsa_asr.experts.parameters import prefixed, read_tensors, restore, section, snapshot, write_tensors
from jsa_asr.experts.system import System
from jsa_asr.formats import write_record
from jsa_asr.layout import TrainingFolder
from jsa_asr.migration import migrated_progress
from jsa_asr.store.features import FeatureCache
from jsa_asr.store.latents import LatentStore
from jsa_asr.training import journal
from jsa_asr.training.chains import ChainWindow, shard_texts
from jsa_asr.training.learner import Learner
from jsa_asr.training.progress import Best, EpochSums, Progress


class Checkpointer:
    def __init__(
        self, folder: TrainingFolder, system: System, learner: Learner, start: Tuning, every_seconds: float
    ) -> None:
        """Resume from the folder's checkpoint if it has one."""
        self.folder, self.system, self.learner, self.every_seconds = folder, system, learner, every_seconds
        self.window: ChainWindow | None = None
        self._parts = learner.objective.parts
        self.progress = Progress(weights=start)
        self._best: dict[str, Tensor] = {}
        if folder.checkpoint.exists():
            tensors, record = read_tensors(folder.checkpoint, partial(migrated_progress, searcher=system.leader))
            self.progress = Progress.model_validate(record)
            restore(self._parts, section("model", tensors), folder.checkpoint)
            learner.load_state_dict(section("learner", tensors))
            self._best = {name: tensor.clone() for name, tensor in section("best", tensors).items()}
        self._saved_at = time.monotonic()

    def begin_round(self, cache: FeatureCache) -> None:
        """Start the epochs over, from the present weights, if audio has joined `cache` since the checkpoint."""
        state = self.progress
        shards = xxhash.xxh3_64_hexdigest("".join(shard.key for shard in cache.shards).encode())
        if state.shards not in ("", shards):
            state.first_epoch = state.position.epoch + (state.position[1:] != (0, 0))
            state.position, state.first_step, state.frames_seen = Position(state.first_epoch), state.step, 0
            state.sums, state.stopped = EpochSums(), None
        state.shards = shards

    def open_chains(self) -> ChainWindow:
        """The latents that belong to these weights."""
        store = LatentStore(self.folder.latents, self.progress.manifest, self.system.tokenizer.fingerprint)
        self.window = ChainWindow(store)
        return self.window

    @property
    def seconds(self) -> float:
        """Spent on training, over all restarts."""
        return self.progress.seconds + time.monotonic() - self._saved_at

    @property
    def overdue(self) -> bool:
        return time.monotonic() - self._saved_at > self.every_seconds

    def keep_if_best(self, cost: float) -> None:
        state = self.progress
        if state.best is None or cost < state.best.cost:
            state.best = Best(epoch=state.position.epoch, cost=cost, weights=state.weights)
            self._best = snapshot(self._parts)

    def close_window(self) -> None:
        if self.window:
            self.window.close()

    def save(self) -> None:
        state = self.progress
        self.close_window()
        state.seconds, self._saved_at = self.seconds, time.monotonic()
        if ranks.leads():
            state.manifest = self.window.store.commit() if self.window else None
            tensors = prefixed("model", snapshot(self._parts)) | prefixed("learner", self.learner.state_dict())
            # This rename is the commit: before it the last checkpoint and its latents stand, whole.
            write_tensors(self.folder.checkpoint, tensors | prefixed("best", self._best), state.model_dump())
            if self.window and state.manifest:
                self.window.store.remove_old_generations(state.manifest)
            journal.write_logs(self.folder.path, state.log)
        ranks.barrier()

    def publish(self) -> None:
        """Write the model to use, with its weights, a summary, and the latents as text."""
        state, best = self.progress, self.progress.best
        if not ranks.leads():
            return
        if best is None:
            with self.learner.average.applied():
                self._best = snapshot(self._parts)
        # With no dev set to choose an earlier epoch, a run that collapsed leaves the starting model as it was.
        collapsed = best is None and state.stopped is not None
        self.system.save(self.folder.model, {} if collapsed else self._best)
        write_record(self.folder.weights, (best or state).weights.model_dump())
        journal.write_logs(self.folder.path, state.log)
        best_epoch = best.epoch if best else 0 if collapsed else state.position.epoch
        summary = {"train_seconds": state.seconds, "epochs": state.position.epoch, "stopped": state.stopped}
        write_record(self.folder.summary, summary | {"best_epoch": best_epoch, "kept_start": best_epoch == 0})
        if self.window:
            self._write_latent_text(self.window.store, self.folder.latent_text)

    def _write_latent_text(self, store: LatentStore, path: Path) -> None:
        with files.replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
            for shard in store:
                texts = shard_texts(self.system.tokenizer.decode, shard)
                file.writelines(f"{id} {text}".rstrip() + "\n" for id, text in texts.items())
