"""A finished experiment, opened for the benchmarks."""

from pathlib import Path

from jsa_asr.layout import Layout
from jsa_asr.pipeline.loading import Job
from jsa_asr.pipeline.recipes import load_config


def opened(expdir: Path) -> Job:
    layout = Layout(expdir)
    return Job(load_config(layout.config), layout, layout.models("jsa"))
