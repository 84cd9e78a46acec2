"""What the jobs of stages 1 to 4 load from an experiment."""

import os
from collections.abc import Container, Iterable
from functools import cache
from pathlib import Path

import numpy as np
import torch

from jsa_asr.data import kaldi
from jsa_asr.data.audio import AudioReader
from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.data.utterance import Utterance
from jsa_asr.decoding.dev import DevSet
from jsa_asr.device import Device
from jsa_asr.errors import UserError
from jsa_asr.experts.system import System
from jsa_asr.layout import Layout
from jsa_asr.pipeline.choices import chosen_model
from jsa_asr.pipeline.config import Config
from jsa_asr.search.ngram import Ngram
from jsa_asr.store.features import FeatureCache
from jsa_asr.store.nbest import NbestStore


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


class Job:
    """A system, and the experiment's data."""

    def __init__(self, config: Config, layout: Layout, files: Iterable[Path], name: str = "jsa") -> None:
        """Parts that none of `files` holds are as the seed initialises them."""
        self.config, self.layout, self.device = config, layout, device_of(config)
        torch.manual_seed(config.seed)
        tokenizer, ngram = Tokenizer.load(layout.tokenizer), Ngram.load(layout.ngram)
        self.system = System(chosen_model(config, layout, name), tokenizer, ngram, self.device.place)
        for path in files:
            self.system.load(path)

    def features(self, name: str, keys: Container[str] | None = None) -> FeatureCache:
        @cache
        def utterances() -> dict[str, Utterance]:
            return {utterance.id: utterance for utterance in kaldi.read_dir(self.layout.data / name)}

        def audio(id: str) -> np.ndarray:
            with AudioReader(self.config.corpus.allow_shell) as reader:
                return reader.read(utterances()[id])

        return FeatureCache(self.layout.features(name), keys, audio)

    def nbest(self, source: str | None, name: str) -> NbestStore:
        """The lists of the set `name` that the `backbone` or all experts `joint`ly made, if there are any."""
        folder = self.layout.nbest(source, name) if source else None
        return NbestStore(folder if folder and folder.exists() else None)

    def dev(self, source: str | None = None) -> DevSet | None:
        if not self.layout.has("dev"):
            return None
        references = kaldi.read_text(self.layout.transcripts("dev"))
        return DevSet(self.features("dev"), references, self.nbest(source, "dev"), self.config.decode, self.device)
