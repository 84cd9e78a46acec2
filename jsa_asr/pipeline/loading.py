"""What the jobs of stages 1 to 4 load from an experiment."""

import os
from collections.abc import Iterable
from pathlib import Path

import torch

from jsa_asr.data import kaldi
from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.errors import UserError
from jsa_asr.evaluation.tuning import DevSet
from jsa_asr.formats import read_record
from jsa_asr.layout import Layout, TrainingFolder
from jsa_asr.models.bundle import Models
from jsa_asr.models.device import Device
from jsa_asr.pipeline.config import Config
from jsa_asr.search.ngram import Ngram
from jsa_asr.store.features import FeatureCache
from jsa_asr.training.config import Weights


def device_of(config: Config) -> Device:
    """This rank's. It sets torch's global state, so it is for jobs and never for `jsa_asr.load`."""
    if config.run.ngpu and config.run.ngpu > torch.cuda.device_count():
        raise UserError(f"--ngpu {config.run.ngpu}: torch sees {torch.cuda.device_count()} GPUs; ask for no more")
    if config.run.ngpu != 0 and torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
        # cuDNN plans anew for each shape, which takes ten times as long as the work, and every batch has its own.
        torch.backends.cudnn.enabled = False
        torch.backends.cuda.enable_cudnn_sdp(False)
    return Device.choose(config.run.ngpu != 0, config.run.mixed_precision)


def load_models(config: Config, layout: Layout, files: Iterable[Path], device: Device) -> Models:
    """Parts that none of `files` holds are as the seed initialises them."""
    torch.manual_seed(config.seed)
    models = Models(config.model, Tokenizer.load(layout.tokenizer), Ngram.load(layout.ngram), config.corpus.language)
    for path in files:
        models.load(path)
    return models.to(device.place)


def load_dev(config: Config, layout: Layout, device: Device) -> DevSet | None:
    if not layout.has("dev"):
        return None
    return DevSet(
        FeatureCache(layout.features("dev")), kaldi.read_text(layout.transcripts("dev")), config.decode, device
    )


def load_weights(folder: TrainingFolder) -> Weights:
    return Weights(**read_record(folder.weights))
