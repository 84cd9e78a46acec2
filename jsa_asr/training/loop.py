"""The one training loop. Supervised training, pseudo-labelling and JSA differ only in where h comes from."""

from dataclasses import dataclass

from jsa_asr import ranks
from jsa_asr.console import progress_bar, say
from jsa_asr.training import journal
from jsa_asr.training.checkpoint import Checkpointer
from jsa_asr.training.interrupts import deferred_signals
from jsa_asr.training.objective import examples
from jsa_asr.training.progress import EpochSums
from jsa_asr.training.schedule import Loaded, Schedule
from jsa_asr.training.validation import Validation


@dataclass
class Loop:
    name: str
    checkpointer: Checkpointer
    schedule: Schedule
    validation: Validation | None = None
    validate_start: bool = True  # whether the starting model is a candidate for the best

    def __post_init__(self) -> None:
        self.state, self.learner = self.checkpointer.progress, self.checkpointer.learner

    def step(self, main: Loaded, labelled: Loaded) -> None:
        """One update of Joint Stochastic Approximation, or of supervised training if the source is transcribed."""
        state, schedule = self.state, self.schedule
        key = f"{schedule.seed} {state.position.epoch}"
        batch, known = (loaded.batch and loaded.batch.to(self.learner.device.place) for loaded in (main, labelled))

        # Read each chain, rescore and move it, and write it back.
        with self.learner.average.applied():
            latents, sums = schedule.source.latents(main.step.entries, batch, state.weights, key)
        work = examples(batch, latents, key, schedule.config.accumulate) if batch else []
        # Transcribed utterances join with h known.
        if known and schedule.labelled:
            key = f"{schedule.seed} labelled {state.labelled_position.epoch}"
            work += examples(known, schedule.labelled.transcripts(known), key, 1)
        # Ascend log q(h|x) and log p(x|h).
        frames = main.frames + labelled.frames
        state.frames_seen += main.frames
        losses = self.learner.backward(work, frames)
        self.learner.update(state.step - state.first_step, schedule.share_done())

        channel_loss = losses.pop("channel", 0)
        sums += EpochSums(proposal_loss=sum(losses.values()), channel_loss=channel_loss)
        state.sums += sum(ranks.gather(sums), EpochSums(frames=frames))
        state.step += 1

    def run(self) -> None:
        state, schedule = self.state, self.schedule
        if not state.log:
            self._close_epoch(self.validate_start)
        batches = schedule.batches()
        with deferred_signals() as signals, progress_bar(self.name, schedule.frames, state.frames_seen) as bar:
            while state.position.epoch < schedule.last_epoch and not state.stopped:
                before, (main, labelled) = state.position, next(batches)
                self.step(main, labelled)
                state.position, state.labelled_position = main.step.after, labelled.step.after
                bar.update(state.frames_seen - bar.n)
                if state.position.batch == 0:
                    self.checkpointer.close_window()
                validate = state.position.epoch > before.epoch and schedule.validates()
                if state.position.epoch > before.epoch:
                    self._close_epoch(validate)
                wishes = ranks.gather((max(signals, default=0), self.checkpointer.overdue))
                if validate or state.stopped or any(map(any, wishes)):
                    self.checkpointer.save()
                if signal := max(wishes)[0]:
                    say(f"{self.name}: stopped at a checkpoint; the same command goes on from it.")
                    raise SystemExit(128 + signal)

    def _close_epoch(self, validate: bool) -> None:
        state, sums = self.state, self.state.sums
        row = {"epoch": state.position.epoch, "step": state.step, **sums.summary()}
        if validate and self.validation:
            with self.learner.average.applied():
                state.weights, errors = self.validation(state)
                self.checkpointer.keep_if_best(errors.cost)
            row |= errors.rates() | journal.weights_in_use(state.weights)
        state.log.append(row | {"seconds": self.checkpointer.seconds})
        state.sums = EpochSums()
        if validate and len(row) > 2:
            journal.announce(self.name, state.log[-1], self.schedule.last_epoch)
        if failure := self.schedule.source.failure(sums):
            state.stopped = f"in epoch {state.position.epoch}, {failure}"
            say(f"{self.name} stops: {state.stopped}. Check that the audio is speech that the proposal can recognise.")
