"""Stages 2 and 3: each job sets up the one loop."""

import copy
from collections.abc import Mapping
from functools import partial

from jsa_asr import ranks
from jsa_asr.console import say
from jsa_asr.data import kaldi
from jsa_asr.decoding.config import Tuning
from jsa_asr.decoding.tuning import cautious, choose_experts, fit
from jsa_asr.experts.parameters import snapshot
from jsa_asr.experts.prior import Prior
from jsa_asr.experts.system import BACKBONE
from jsa_asr.layout import Layout, TrainingFolder
from jsa_asr.pipeline.choices import read_tuning
from jsa_asr.pipeline.config import Config
from jsa_asr.pipeline.decode import read_parts
from jsa_asr.pipeline.loading import Job
from jsa_asr.pipeline.prepare import language_text
from jsa_asr.store.nbest import part_of
from jsa_asr.training.checkpoint import Checkpointer
from jsa_asr.training.config import LoopConfig
from jsa_asr.training.learner import Learner
from jsa_asr.training.loop import Loop
from jsa_asr.training.objective import SpeechObjective
from jsa_asr.training.prior import train_prior
from jsa_asr.training.schedule import Schedule
from jsa_asr.training.sources import Source, Transcribed, Untranscribed
from jsa_asr.training.validation import Validation, Validator

_HELD_OUT_SENTENCES = 300
_ATTENTION_SEARCH = {"ngram": 0.8, "length": 1.2, "words": 0.0}  # a decoder is a language model already


def transcribed(job: Job, speech: str, texts: Mapping[str, str], part: str = "proposal") -> Transcribed:
    fits = getattr(job.system, part).fits
    return Transcribed.checked(job.features(speech), texts, job.system.tokenizer, fits)


def labelled_speech(job: Job, part: str = "proposal") -> Transcribed | None:
    if not job.layout.has("labelled"):
        return None
    return transcribed(job, "labelled", kaldi.read_text(job.layout.transcripts("labelled")), part)


def _pretraining_speech(job: Job) -> Transcribed:
    """With no transcripts, the backbone's best for the unlabelled audio stand in."""
    if labelled := labelled_speech(job):
        return labelled
    parts = [part_of(job.layout.nbest("backbone", "unlabelled"), shard) for shard in job.features("unlabelled")]
    texts = {id: next(iter(nbest)) for part in parts for id, nbest in read_parts([part]).items()}
    tokenizer = job.system.tokenizer
    return transcribed(job, "unlabelled", {id: text for id, text in texts.items() if tokenizer.can_spell(text)})


def checkpointer(
    job: Job, folder: TrainingFolder, rates: Mapping[str, float], settings: LoopConfig, start: Tuning
) -> Checkpointer:
    learner = Learner(SpeechObjective(job.system.select(*rates), settings.regularisation), rates, settings, job.device)
    return Checkpointer(folder, job.system, learner, start, job.config.run.checkpoint_seconds)


def proposal(config: Config, layout: Layout) -> None:
    """The `supervised` system."""
    job, settings = Job(config, layout, []), config.pretrain.proposal
    start = Tuning() if config.model.proposal.search == "ctc" else Tuning(search=_ATTENTION_SEARCH)
    saver = checkpointer(job, layout.pretrained("proposal"), {"proposal": settings.learning_rate}, settings, start)
    validation = Validator(dev, job.system, settings).by_search if (dev := job.dev()) else None
    schedule = Schedule(saver.progress, settings, config.seed, _pretraining_speech(job))
    Loop("supervised", saver, schedule, validation, validate_start=False).run()
    saver.publish()
    if best := saver.progress.best:
        (row,) = (row for row in saver.progress.log if row["epoch"] == best.epoch)
        say(f"Supervised dev WER: {row['dev_wer']:.1f}% (epoch {best.epoch}, with the n-gram)")


def prior(config: Config, layout: Layout) -> None:
    job = Job(config, layout, [])
    system = job.system
    if isinstance(system.prior, Prior):
        text = language_text(config, layout, system.tokenizer)
        train_prior(system.prior, text, config.pretrain.prior, config.seed, job.device)
    if layout.has("dev"):
        sentences = list(kaldi.read_text(layout.transcripts("dev")).values())[:_HELD_OUT_SENTENCES]
        system.prior.fit_shares([system.tokenizer.encode(sentence) for sentence in sentences])
        say(f"The transformer has {system.prior.shares[0]:.0%} of the prior, and the n-gram the rest.")
    if ranks.leads():
        system.save(layout.pretrained("prior").model, snapshot(system.select("prior")))


def channel(config: Config, layout: Layout) -> None:
    """The last expert of stage 2. Then all of them are weighed."""
    job = Job(config, layout, [layout.pretrained(part).model for part in ("proposal", "prior")])
    settings, folder = config.pretrain.channel, layout.pretrained("channel")
    start = read_tuning(layout.pretrained("proposal").weights, config.model)
    saver = checkpointer(job, folder, {"channel": settings.learning_rate}, settings, start)
    Loop("channel", saver, Schedule(saver.progress, settings, config.seed, _pretraining_speech(job))).run()
    with saver.learner.average.applied():
        saver.progress.weights = _weighed(job, start)
    saver.publish()


def _weighed(job: Job, start: Tuning) -> Tuning:
    system, config = job.system, job.config
    held = config.target.held(config.model.proposal.search, BACKBONE in system.names)
    if dev := job.dev("backbone"):
        lists, joint = choose_experts(dev, system, start.search, config.pretrain.channel)
        target = fit(lists, joint, held)
    else:
        target = joint = cautious(name for name in system.names if name not in system.spare_heads)
    target = held if config.target.is_whole else target | held
    say(f"The target's weights{'' if dev else ' (cautious ones: there is no dev set)'}: {_listed(target)}")
    if BACKBONE in system.names and BACKBONE not in joint | target:
        say("The backbone's own recogniser does not help on dev, so it is dropped.")
    return Tuning(search=start.search, joint=joint, target=target)


def _listed(weights: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {weight:.3g}" for name, weight in weights.items())


def system(config: Config, layout: Layout, name: str) -> None:
    """JSA, or a baseline."""
    job, method = Job(config, layout, layout.models("supervised")), config.method(name)
    start = read_tuning(layout.pretrained("channel").weights, config.model)
    # Pseudo-labels come from the learning proposal and every other expert but the channel.
    labels = method.kernel in ("top", "greedy")
    if labels:
        start = start.model_copy(update={"target": {n: w for n, w in start.joint.items() if n != "channel"}})
    anchor = None if labels else copy.deepcopy(job.system.proposal).requires_grad_(False)
    rates = {"proposal": method.learning_rate, "channel": method.channel_learning_rate}
    saver = checkpointer(job, layout.system(name), {part: rates[part] for part in method.learn}, method, start)
    cache = job.features("unlabelled")
    saver.begin_round(cache)
    source: Source
    if name == "oracle":
        source = transcribed(job, "unlabelled", kaldi.read_text(layout.transcripts("oracle")))
    else:
        store = job.nbest("joint", "unlabelled")
        source = Untranscribed(cache, saver.open_chains(), store, job.system, anchor, method, job.device)
    schedule = Schedule(
        saver.progress,
        method,
        config.seed,
        source,
        labelled_speech(job),
        method.labelled_seconds,
        method.finishing_steps,
    )
    validation: Validation | None = None
    if dev := job.dev("joint"):
        validation = partial(Validator(dev, job.system, method).jointly, refit_target=labels)
    Loop(name, saver, schedule, validation).run()
    saver.publish()
