"""Stages 2 and 3: each job sets up the one loop."""

from collections.abc import Sequence
from typing import Any

from jsa_asr import ranks
from jsa_asr.console import progress, say
from jsa_asr.constants import FRAMES_PER_SECOND
from jsa_asr.data import kaldi
from jsa_asr.data.batching import Entry, by_length, entries
from jsa_asr.evaluation.config import DecodingWeights
from jsa_asr.evaluation.decoding import decode
from jsa_asr.layout import Layout, TrainingFolder
from jsa_asr.models.batch import Batch
from jsa_asr.models.bundle import Models
from jsa_asr.models.device import Device
from jsa_asr.models.prior import Prior
from jsa_asr.models.weights import snapshot
from jsa_asr.pipeline.config import Config
from jsa_asr.pipeline.loading import device_of, load_dev, load_models, load_weights
from jsa_asr.pipeline.prepare import language_text
from jsa_asr.store.features import FeatureCache
from jsa_asr.training.checkpoint import Checkpointer
from jsa_asr.training.config import LoopConfig, Weights
from jsa_asr.training.learner import Learner
from jsa_asr.training.loop import Loop
from jsa_asr.training.objective import SpeechObjective
from jsa_asr.training.prior import train_prior
from jsa_asr.training.sources import Transcribed, Untranscribed
from jsa_asr.training.validation import cautious_target

_HELD_OUT_SENTENCES = 300


class _Job:
    """What the jobs below have in common."""

    def __init__(self, config: Config, layout: Layout, starts_from: Sequence[TrainingFolder]) -> None:
        self.config, self.layout, self.device = config, layout, device_of(config)
        self.models = load_models(config, layout, [folder.model for folder in starts_from], self.device)

    def transcribed(self, speech: str, transcripts: str) -> Transcribed | None:
        if not self.layout.has(speech):
            return None
        texts = kaldi.read_text(self.layout.transcripts(transcripts))
        return Transcribed.checked(FeatureCache(self.layout.features(speech)), texts, self.models.proposal)

    def checkpointer(
        self, folder: TrainingFolder, rates: dict[str, float], settings: LoopConfig, start: Weights
    ) -> Checkpointer:
        learner = Learner(
            SpeechObjective(self.models, list(rates), settings.regularisation), rates, settings, self.device
        )
        return Checkpointer(folder, self.models, learner, start, self.config.run.checkpoint_seconds)

    def train(self, name: str, checkpointer: Checkpointer, settings: LoopConfig, **loop: Any) -> None:
        dev = load_dev(self.config, self.layout, self.device)
        Loop(name=name, checkpointer=checkpointer, dev=dev, config=settings, seed=self.config.seed, **loop).run()
        checkpointer.publish()


def proposal(config: Config, layout: Layout) -> None:
    """The `supervised` system. With no transcripts, the pretrained proposal is only given its search weights."""
    job, settings = _Job(config, layout, []), config.pretrain.proposal
    start = Weights(search=config.decode.weights, target=cautious_target(config.target))
    checkpointer = job.checkpointer(
        layout.pretrained("proposal"), {"proposal": settings.learning_rate}, settings, start
    )
    source = job.transcribed("labelled", "labelled")
    if source is None:
        source = Transcribed(FeatureCache(layout.features("unlabelled")), {})
        settings = settings.model_copy(update={"epochs": 0, "min_steps": 0})
    job.train(
        "supervised", checkpointer, settings, source=source, validate_start=config.model.proposal.recognises_as_it_comes
    )
    if best := checkpointer.progress.best:
        (row,) = (row for row in checkpointer.progress.log if row["epoch"] == best.epoch)
        system = "Supervised" if layout.has("labelled") else "Pretrained"
        say(f"{system} dev WER: {row['dev_wer']:.1f}% (epoch {best.epoch}, with the n-gram)")


def prior(config: Config, layout: Layout) -> None:
    job = _Job(config, layout, [])
    models = job.models
    if isinstance(models.prior, Prior):
        text = language_text(config, layout, models.tokenizer)
        train_prior(models.prior, text, config.pretrain.prior, config.seed, job.device)
    if layout.has("dev"):
        sentences = list(kaldi.read_text(layout.transcripts("dev")).values())[:_HELD_OUT_SENTENCES]
        models.prior.fit_shares([models.tokenizer.encode(sentence) for sentence in sentences])
        say(f"The transformer has {models.prior.shares[0]:.0%} of the prior, and the n-gram the rest.")
    if ranks.leads():
        models.save(layout.pretrained("prior").model, snapshot(models.parts("prior")))


def _recognised(config: Config, cache: FeatureCache, models: Models, weights: Weights, device: Device) -> Transcribed:
    """Some untranscribed speech with the proposal's transcripts."""
    sample: list[Entry] = []
    frames = 0
    for entry in (entry for shard in cache for entry in entries([shard])):
        if (frames := frames + entry.frames) > config.pretrain.bootstrap_minutes * 60 * FRAMES_PER_SECOND and sample:
            break
        sample.append(entry)
    texts: dict[str, str] = {}
    for planned in progress(
        ranks.share(by_length(sample, config.decode.batch_seconds * FRAMES_PER_SECOND)), "decoding"
    ):
        batch = Batch.load(planned).to(device.place)
        with device.autocast():
            states = decode(models, batch, ["lm"], DecodingWeights(search=weights.search), config.decode)["lm"]
        texts.update(zip(batch.ids, map(models.proposal.text, states), strict=True))
    cache = FeatureCache(cache.folder, {entry.shard.key for entry in sample})
    return Transcribed.checked(
        cache, {id: text for own in ranks.gather(texts) for id, text in own.items()}, models.proposal
    )


def channel(config: Config, layout: Layout) -> None:
    """Its one validation fits the target's weights."""
    job = _Job(config, layout, [layout.pretrained("proposal"), layout.pretrained("prior")])
    settings = config.pretrain.channel
    search = load_weights(layout.pretrained("proposal")).search
    start = Weights(search=search, target=cautious_target(config.target), guided=config.decode.guided)
    source = job.transcribed("labelled", "labelled") or _recognised(
        config, FeatureCache(layout.features("unlabelled")), job.models, start, job.device
    )
    checkpointer = job.checkpointer(layout.pretrained("channel"), {"channel": settings.learning_rate}, settings, start)
    anchor = None if config.target.anchor == 0 else job.models.proposal
    job.train(
        "channel", checkpointer, settings, source=source, target=config.target, anchor=anchor, validate_start=False
    )
    weights = ", ".join(f"{name} {weight:.3g}" for name, weight in checkpointer.progress.weights.target.items())
    say(f"The target's weights: {weights}{'' if layout.has('dev') else ' (cautious ones: there is no dev set)'}")


def system(config: Config, layout: Layout, name: str) -> None:
    """JSA, or a baseline."""
    job, method = (
        _Job(config, layout, [layout.pretrained(part) for part in ("proposal", "prior", "channel")]),
        config.method(name),
    )
    samples_target = name != "oracle" and method.kernel not in ("top", "greedy")
    anchored = (samples_target and config.target.anchor != 0) or (name != "oracle" and method.head_by == "anchor")
    anchor = job.models.proposal.frozen_copy() if anchored else None
    rates = {"proposal": method.learning_rate, "channel": method.channel_learning_rate}
    start = load_weights(layout.pretrained("channel"))
    checkpointer = job.checkpointer(layout.system(name), {part: rates[part] for part in method.learn}, method, start)
    cache = FeatureCache(layout.features("unlabelled"))
    checkpointer.begin_round(cache)
    if name == "oracle":
        source: Transcribed | Untranscribed | None = job.transcribed("unlabelled", "oracle")
    else:
        source = Untranscribed(cache, checkpointer.open_chains(), method, anchor, start)
    job.train(
        *(name, checkpointer, method),
        source=source,
        labelled=job.transcribed("labelled", "labelled"),
        labelled_seconds=method.labelled_seconds,
        finishing_steps=method.finishing_steps,
        target=config.target if samples_target and method.refit_target else None,
        anchor=anchor,
        validate_start=True,
    )
