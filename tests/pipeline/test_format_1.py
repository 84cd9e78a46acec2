"""What was stored in format 1 opens whole in every release. Never make these fixtures again."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from commands import jsa_asr as command
from experiments import chains

import jsa_asr
from jsa_asr.data import kaldi
from jsa_asr.layout import Layout
from jsa_asr.pipeline.features import _fingerprint
from jsa_asr.pipeline.inferred import latent_texts
from jsa_asr.pipeline.launch import call
from jsa_asr.pipeline.recipes import build_config, load_config, override, read_yaml
from jsa_asr.pipeline.stamps import Stamp
from jsa_asr.pipeline.steps import plan
from jsa_asr.store.manifest import Manifest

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


PRETRAINED = ["whisper_frontend", "whisper_proposal", "wav2vec2_proposal"]


@pytest.fixture
def stored(request, tmp_path, monkeypatch):
    """A copy of one fixture, with the models and the audio that it names."""
    for name in (request.param, "whisper", "wav2vec2", "audio"):
        shutil.copytree(FIXTURES / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    return tmp_path / request.param


def transcripts(model):
    audio = sorted(Path("audio").glob("*.wav"))
    return {mode: [one.text for one in model.transcribe(audio, mode=mode)] for mode in ("greedy", "lm", "joint")}


@pytest.mark.parametrize("stored", PRETRAINED, indirect=True)
def test_a_pretrained_model_transcribes_as_it_did_and_exports_again(stored):
    expected, found = (
        json.loads((stored / "transcripts.json").read_text()),
        transcripts(jsa_asr.load(stored / "export")),
    )
    # A pretrained proposal's search is now the backbone's, so only its greedy transcripts are fixed.
    modes = list(expected) if stored.name == "whisper_frontend" else ["greedy"]
    assert [found[mode] for mode in modes] == [expected[mode] for mode in modes]
    assert all(found["lm"] + found["joint"])
    assert not command("export", stored / "experiment", "again").failed
    assert transcripts(jsa_asr.load(stored / "experiment")) == transcripts(jsa_asr.load("again")) == found


@pytest.mark.parametrize("stored", PRETRAINED, indirect=True)
def test_a_pretrained_models_latents_read_as_their_text(stored):
    texts = dict(latent_texts(Layout(stored / "experiment"), "jsa"))
    assert len(texts) == 4 and texts == kaldi.read_text(stored / "experiment/jsa/latents.txt")
    assert not command("latents", "verify", stored / "experiment").failed


@pytest.mark.parametrize("stored", PRETRAINED, indirect=True)
def test_no_step_is_stale_under_the_saved_config(stored):
    layout = Layout(stored / "experiment")
    steps = [step for step in plan(load_config(layout.config), layout) if Stamp.read(step.folder)]
    assert layout.decode("jsa") in [step.folder for step in steps]
    assert not [change for step in steps for change in Stamp.read(step.folder).changed_settings(step.settings)]


@pytest.mark.parametrize("stored", ["whisper_frontend"], indirect=True)
def test_features_without_registers_keep_their_fingerprint_and_never_pass_for_new_ones(stored):
    layout = Layout(stored / "experiment")
    config = load_config(layout.config)
    assert _fingerprint(config, layout) == Manifest.read(layout.features("dev") / "manifest.json").fingerprint
    assert Stamp.read(layout.whitening.parent).changed_settings({"model.frontend.registers": None})


@pytest.mark.parametrize("stored", ["whisper_proposal", "wav2vec2_proposal"], indirect=True)
def test_a_pretrained_proposal_is_decoded_again(stored):
    layout = Layout(stored / "experiment")
    for name in ("dev", "test"):
        ids, audio = kaldi.read_text(layout.transcripts(name)), sorted(Path("audio").absolute().glob("*.wav"))
        # Dev's own audio is not kept, and any will do to tune on.
        kaldi.write_text(layout.data / name / "wav.scp", dict(zip(ids, map(str, audio), strict=True)))
    trained = (layout.root / "jsa/model.safetensors").read_bytes()
    assert not (result := command("run", "--expdir", layout.root, "--stage", 4, "decode.beam=7")).failed, result.err
    greedy = kaldi.read_text(layout.decode("jsa") / "greedy/test/text")
    assert list(greedy.values()) == json.loads((stored / "transcripts.json").read_text())["greedy"]
    assert (layout.root / "jsa/model.safetensors").read_bytes() == trained


@pytest.mark.parametrize("stored", ["whisper_frontend", "whisper_proposal"], indirect=True)
def test_a_pretrained_models_latents_are_exported_as_text(stored):
    layout = Layout(stored / "experiment")
    texts, audio = kaldi.read_text(layout.system("jsa").latent_text), str(min(Path("audio").absolute().iterdir()))
    kaldi.write_text(layout.data / "unlabelled/wav.scp", dict.fromkeys(texts, audio))
    assert not (result := command("latents", "export", layout.root, "inferred")).failed, result.err
    assert kaldi.read_text(Path("inferred/text")) == texts


def test_transcribing_with_a_backbone_prints_nothing_else():
    arguments = ["transcribe", FIXTURES / "whisper_frontend/export", min((FIXTURES / "audio").iterdir())]
    result = subprocess.run([sys.executable, "-m", "jsa_asr", *arguments], capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("test00-0000 niko ones aks\n", "")
