"""What was stored in format 1 opens whole in every release. Never make these fixtures again."""

import shutil
from pathlib import Path

import pytest
from experiments import chains

import jsa_asr
from jsa_asr.data import kaldi
from jsa_asr.layout import Layout
from jsa_asr.pipeline.inferred import latent_texts
from jsa_asr.pipeline.launch import call
from jsa_asr.pipeline.recipes import build_config, override, read_yaml

FIXTURES = Path(__file__).parents[1] / "fixtures/format_1"


@pytest.mark.parametrize("name", ["experiment", "export"])
def test_the_model_still_recognises(name):
    assert jsa_asr.load(FIXTURES / name).transcribe(FIXTURES / "spoken.wav").text == "niko ones aks"


def test_the_latents_read_as_they_were_written():
    stored = dict(latent_texts(Layout(FIXTURES / "experiment"), "jsa"))
    assert len(stored) == 8 and stored == kaldi.read_text(FIXTURES / "experiment/jsa/latents.txt")


def test_training_goes_on_from_the_checkpoint(tmp_path):
    expdir = shutil.copytree(FIXTURES / "experiment", tmp_path / "exp")
    config = build_config([read_yaml(expdir / "config.yaml"), override("jsa.epochs=4")])
    call(["train.system", "jsa"], config, Layout(expdir))
    assert [counters["visits"] for _, counters in chains(expdir).values()] == [3] * 8
