"""A finished experiment, opened for the benchmarks."""

from pathlib import Path

from jsa_asr.layout import Layout
from jsa_asr.experts.batch import Batch
from jsa_asr.pipeline.loading import device_of, load_dev, load_models
from jsa_asr.pipeline.recipes import load_config


class Opened:
    def __init__(self, expdir: Path) -> None:
        self.layout = Layout(expdir)
        self.config = load_config(self.layout.config)
        self.device = device_of(self.config)
        self.models = load_models(self.config, self.layout, self.layout.models("jsa"), self.device)

    def dev_batches(self) -> list[Batch]:
        return load_dev(self.config, self.layout, self.device).batches
