"""The end of stage 3 in the `whisper` recipe: Whisper itself learns what the experts have found."""

from functools import partial

from jsa_asr.backbones.families import family_of
from jsa_asr.decoding.config import Tuning
from jsa_asr.decoding.modes import decode
from jsa_asr.decoding.tuning import cautious
from jsa_asr.errors import UserError
from jsa_asr.experts.system import BACKBONE
from jsa_asr.layout import Layout
from jsa_asr.pipeline.choices import chosen_model, read_tuning
from jsa_asr.pipeline.config import Config
from jsa_asr.pipeline.decode import decode_set, read_parts
from jsa_asr.pipeline.loading import Job
from jsa_asr.pipeline.train import checkpointer, labelled_speech, transcribed
from jsa_asr.training.loop import Loop
from jsa_asr.training.schedule import Schedule
from jsa_asr.training.validation import Validator

_WIDTH = 512  # of the Whisper that `finetune.learning_rate` suits


def _best_transcripts(config: Config, layout: Layout, tuning: Tuning) -> dict[str, str]:
    """Of the unlabelled audio."""
    job, folder = Job(config, layout, layout.models(layout.teacher())), layout.system("finetuned").path / "parts"
    work = partial(decode, mode="joint", tuning=tuning, config=config.pretrain.channel)
    return read_parts(decode_set(job, "unlabelled", "joint", folder, work))


def whisper(config: Config, layout: Layout) -> None:
    recogniser = chosen_model(config, layout, "finetuned").recogniser
    if not recogniser.enabled or family_of(recogniser.model or "") != "whisper":
        raise UserError(f"{layout.root}: has no Whisper among its experts to fine-tune; start a new --expdir")
    settings, unlabelled = config.finetune, layout.has("unlabelled")
    start = read_tuning((layout.system("jsa") if unlabelled else layout.pretrained("channel")).weights, config.model)
    texts = _best_transcripts(config, layout, start) if unlabelled else {}

    job = Job(config, layout, layout.models(layout.teacher()), "finetuned")
    rates = {"recogniser": settings.learning_rate * min(1.0, _WIDTH / job.system.recogniser.backbone.width)}
    joint = start.joint if BACKBONE in start.joint else cautious([*start.joint, BACKBONE])
    saver = checkpointer(job, layout.system("finetuned"), rates, settings, Tuning(search=start.search, joint=joint))
    labelled = labelled_speech(job, "recogniser")
    if labelled and not unlabelled:
        source, labelled = labelled, None
    else:
        source = transcribed(job, "unlabelled", texts, "recogniser")
    saver.begin_round(source.cache)
    schedule = Schedule(saver.progress, settings, config.seed, source, labelled, settings.labelled_seconds)
    validation = Validator(dev, job.system, settings).by_backbone if (dev := job.dev()) else None
    Loop("finetuned", saver, schedule, validation).run()
    saver.publish()
