"""The pretrained proposals through every stage: tiny random models, on a little of the smoke corpus."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import soundfile
import tiny_models
import yaml

import jsa_asr
from jsa_asr.cli.run import run
from jsa_asr.data.text import normalise
from jsa_asr.errors import UserError
from jsa_asr.pipeline import recipes
from jsa_asr.pipeline.export import export
from jsa_asr.pipeline.saved_model import find_model

CONF = Path(__file__).parents[2] / "conf"
TINY = """
corpus: {name: smoke, language: cs, options: {labelled: 4, unlabelled: 5, dev: 3, test: 2, text: 50}}
model:
  frontend: {layers: [-1], width: 8}
  ngram: {order: 3}
  channel: {width: 16, layers: 1}
pretrain:
  proposal: {epochs: 2, min_steps: 0, learning_rate: 0.01, validations: 1, beam: 3, nbest: 3, searches: 1}
  prior: {steps: 1, batch_tokens: 64}
  channel: {epochs: 1, min_steps: 0, beam: 3, nbest: 3}
jsa: {epochs: 2, finishing_steps: 0, validations: 1, beam: 3, nbest: 3, searches: 1, span_steps: 2, max_degenerate: 1}
decode: {beam: 3, nbest: 3, searches: 1}
run: {ngpu: 0}
"""
FLOAT32 = "run.mixed_precision=false"  # as transformers runs
LETTERS = ["Ġa", "ĠA", "Ġk", "."]  # with so few tokens, a random Whisper ends its sentences


def run_tiny(folder, model, *assignments, recipe="whisper", blocks=()):
    (folder / "tiny.yaml").write_text(TINY)
    config = [*(CONF / name for name in blocks), folder / "tiny.yaml"]
    run(recipe=recipe, expdir=folder / "exp", config=config, model=model, assignments=list(assignments))
    rows = json.loads((folder / "exp" / "results.json").read_text())
    return list(dict.fromkeys(row["system"] for row in rows))


def latents(folder):
    return (folder / "exp" / "jsa" / "latents.txt").read_text().splitlines()


def check_export(folder, *pretrained):
    """It stands alone, and both we and transformers get from it what the experiment gave."""
    from transformers import pipeline

    audio = [soundfile.read(path, dtype="float32")[0] for path in (folder / "exp/data/source").glob("test*.wav")]
    trained = jsa_asr.load(folder / "exp", "supervised", "cpu")
    expected, greedy = trained.transcribe(audio, 16000), trained.transcribe(audio, 16000, mode="greedy", words=False)
    export(find_model(folder / "exp", "supervised"), folder / "written")
    for gone in (folder / "exp", *pretrained):
        shutil.rmtree(gone)
    moved = (folder / "written").rename(folder / "moved")
    found = jsa_asr.load(moved, device="cpu").transcribe(audio, 16000)
    theirs = pipeline("automatic-speech-recognition", model=str(moved), device="cpu")
    assert any(one.text for one in expected)
    for one, other in zip(expected, found, strict=True):
        assert other.text == one.text
        assert other.confidence == pytest.approx(one.confidence, abs=1e-3)
    for samples, one in zip(audio, greedy, strict=True):
        text = normalise(theirs(samples)["text"])
        assert text == one.text or (len(one.text) > 12 and text.startswith(one.text))  # we cut loops short


def test_whisper_with_transcripts_and_a_hub_prior(tmp_path):
    letters = [*"aoeimnks", "Ġ", "Ġa", "Ġk", "an"]
    model, prior = tiny_models.whisper(tmp_path / "whisper", letters), tiny_models.language_model(tmp_path / "lm")
    systems = run_tiny(
        tmp_path, model, f"model.prior.model={prior}", "compare=[pseudo_label]", FLOAT32, blocks=["priors/hub.yaml"]
    )
    assert systems == ["pretrained", "supervised", "pseudo_label", "jsa"]
    assert len(latents(tmp_path)) == 5
    check_export(tmp_path, model, prior)


@pytest.mark.parametrize("without", ["[labelled]", "[labelled,dev]"])
def test_whisper_with_no_transcripts(tmp_path, capsys, without):
    model = tiny_models.whisper(tmp_path / "whisper", LETTERS)
    systems = run_tiny(tmp_path, model, f"corpus.without={without}", blocks=["proposals/whisper_decoder.yaml"])
    assert systems == ["pretrained", "jsa"]
    assert len(latents(tmp_path)) == 5
    assert {word for line in latents(tmp_path) for word in line.split()[1:]} <= {"a", "k"}
    assert ("there is no dev set" in capsys.readouterr().err) == ("dev" in without)


def test_whispers_greedy_transcripts_are_in_full_precision_as_in_transformers(tmp_path):
    folder = tiny_models.whisper(tmp_path / "whisper", LETTERS)
    run_tiny(tmp_path, folder, "corpus.without=[labelled,dev]", blocks=["proposals/whisper_decoder.yaml"])
    model, audio = jsa_asr.load(tmp_path / "exp", device="cpu"), sorted((tmp_path / "exp/data/source").glob("*.wav"))

    def greedy(bfloat16):
        extractor = replace(model.extractor, device=replace(model.extractor.device, bfloat16=bfloat16))
        return replace(model, extractor=extractor).transcribe(audio, mode="greedy")

    assert greedy(True) == greedy(False)


def test_wav2vec2_with_transcripts(tmp_path):
    model, blocks = tiny_models.wav2vec2(tmp_path / "model"), ["frontends/wav2vec2.yaml", "proposals/wav2vec2.yaml"]
    assert run_tiny(tmp_path, model, FLOAT32, recipe="custom", blocks=blocks) == ["supervised", "jsa"]
    assert len(latents(tmp_path)) == 5
    check_export(tmp_path, model)


def test_wav2vec2_with_no_transcripts_is_refused(tmp_path):
    with pytest.raises(UserError, match="no transcribed speech to start from"):
        run_tiny(tmp_path, None, "corpus.without=[labelled]", recipe="custom", blocks=["proposals/wav2vec2.yaml"])


@pytest.mark.parametrize("path", sorted(CONF.rglob("*.yaml")), ids=lambda path: path.stem)
def test_each_building_block_is_a_valid_config(path):
    tree = recipes.read_yaml(path)
    built = dict(recipes.flattened(recipes.build_config([tree]).model_dump(mode="json")))
    assert dict(recipes.flattened(tree)).items() <= built.items()


def test_the_model_flag_names_the_proposal_and_a_frontend_of_its_kind(capsys):
    run(recipe="whisper", model="mine", print_config=True)
    model = yaml.safe_load(capsys.readouterr().out)["model"]
    assert model["proposal"]["model"] == model["frontend"]["model"] == "mine"


def test_a_mistyped_setting_of_whisper_gets_the_nearest():
    with pytest.raises(UserError, match=r"^model\.proposal\.lora_rnk: .* model\.proposal\.lora_rank\?"):
        run(recipe="whisper", assignments=["model.proposal.lora_rnk=4"])
