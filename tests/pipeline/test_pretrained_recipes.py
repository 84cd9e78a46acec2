"""Pretrained backbones through every stage: tiny random models, on a little of the smoke corpus."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import soundfile
import tiny_models
import transformers
import yaml
from commands import jsa_asr as command
from experiments import log
from killing import outcome

import jsa_asr
from jsa_asr.cli.run import run
from jsa_asr.data import kaldi
from jsa_asr.data.text import normalise
from jsa_asr.errors import UserError
from jsa_asr.experts.whisper.expert import WhisperExpert
from jsa_asr.pipeline import recipes
from jsa_asr.pipeline.saved_model import find_model
from jsa_asr.training.loop import Loop

CONF = Path(__file__).parents[2] / "conf"
TINY = """
corpus: {name: smoke, language: cs, options: {labelled: 6, unlabelled: 5, dev: 2, test: 2, text: 50}}
model:
  frontend: {width: 8}
  recogniser: {beam: 2}
  proposal: {width: 16, layers: 1, decoder_width: 32}
  ngram: {order: 3}
  prior: {width: 8, layers: 1}
  channel: {width: 16, layers: 1}
pretrain:
  proposal: {epochs: 2, min_steps: 0, validations: 1, beam: 3, nbest: 3, searches: 1}
  prior: {steps: 1, batch_tokens: 64}
  channel: {epochs: 1, min_steps: 0, beam: 3, nbest: 3}
jsa: {epochs: 2, min_steps: 0, batch_seconds: 3, finishing_steps: 0, beam: 3, nbest: 3, searches: 1, max_degenerate: 1}
finetune: {min_steps: 25, learning_rate: 0.02, validations: 1}
decode: {beam: 3, nbest: 3, searches: 1}
run: {ngpu: 0, mixed_precision: false}
"""
LETTERS = [*"aoeimnks", "Ġ", "Ġa", "Ġk", "an"]


@pytest.fixture
def whisper(tmp_path):
    return tiny_models.whisper(tmp_path / "whisper", LETTERS, positions=32, layers=(4, 1))


def run_tiny(folder, model, *assignments, recipe="custom", blocks=(), name="exp"):
    (folder / "tiny.yaml").write_text(TINY)
    config = [*(CONF / name for name in blocks), folder / "tiny.yaml"]
    run(recipe=recipe, expdir=folder / name, config=config, model=model, assignments=list(assignments))
    return list(dict.fromkeys(row["system"] for row in json.loads((folder / name / "results.json").read_text())))


def record(path):
    return json.loads(path.read_text())


def held_out_audio(folder):
    return [soundfile.read(path, dtype="float32")[0] for path in sorted((folder / "exp/data/source").glob("test*.wav"))]


def exported(folder, *pretrained, system=None):
    """An export that stands alone, and gives what stage 4 gave."""
    audio, trained = held_out_audio(folder), jsa_asr.load(folder / "exp", system, "cpu")
    expected = trained.transcribe(audio, 16000)
    name = system or ("finetuned" if (folder / "exp/finetuned").exists() else "jsa")
    assert [one.text for one in expected] == [*kaldi.read_text(folder / f"exp/decode/{name}/joint/test/text").values()]
    assert not command("export", folder / "exp", folder / "written", "--system", name).failed
    for gone in (folder / "exp", *pretrained):
        shutil.rmtree(gone)
    moved = (folder / "written").rename(folder / "moved")
    for one, other in zip(expected, jsa_asr.load(moved, device="cpu").transcribe(audio, 16000), strict=True):
        assert other.text == one.text
        assert other.confidence == pytest.approx(one.confidence, abs=1e-3)
    return moved, audio


def check_in_transformers(moved, audio):
    theirs = transformers.pipeline("automatic-speech-recognition", model=str(moved), device="cpu")
    ours = [one.text for one in jsa_asr.load(moved, device="cpu").transcribe(audio, 16000, mode="greedy", words=False)]
    assert ours == [normalise(theirs(samples)["text"]) for samples in audio] and any(ours)


def test_whisper_is_an_expert_and_what_stage_1_chose_is_saved(tmp_path, whisper):
    prior = tiny_models.language_model(tmp_path / "lm")
    systems = run_tiny(tmp_path, whisper, f"model.prior={{kind: hub, model: {prior}}}", "compare=[pseudo_label]")
    assert systems == ["pretrained", "supervised", "pseudo_label", "jsa"]
    choices = record(tmp_path / "exp/features/whitening/choices.json")
    layers = choices["frontend"]["layers"]
    assert len(choices["probe"]) == 4 and len(layers) == 3
    assert f"layers {', '.join(map(str, layers))}" in (tmp_path / "exp/RESULTS.md").read_text()
    targets = {name: record(tmp_path / f"exp/{name}/weights.json")["target"] for name in ("jsa", "pseudo_label")}
    assert {"backbone", "channel"} < set(targets["jsa"]) == {"channel", *targets["pseudo_label"]}
    assert "channel" not in targets["pseudo_label"]
    assert {"backbone", "channel"} < set(record(tmp_path / "exp/decode/pseudo_label/weights.json")["joint"])

    moved, _ = exported(tmp_path, whisper, prior)
    assert record(moved / "jsa_asr.json")["model"]["frontend"].items() >= choices["frontend"].items()


def test_a_backbone_that_dev_drops_costs_nothing_more(tmp_path, whisper, capsys):
    learns = [
        "pretrain.proposal={min_steps: 150, batch_seconds: 6, learning_rate: 0.02}",
        "pretrain.channel.min_steps=30",
    ]
    run_tiny(tmp_path, whisper, "corpus.options={labelled: 20, dev: 24, noise: 0.05, variation: 0.02}", *learns)
    assert "does not help on dev, so it is dropped" in capsys.readouterr().err
    assert not (tmp_path / "exp/nbest/joint").exists()
    moved, _ = exported(tmp_path, whisper)
    assert not any("decoder" in name for name in jsa_asr.load(moved).system.backbone.state_dict())


def test_a_language_that_whisper_lacks_has_no_pretrained_row(tmp_path, whisper, capsys):
    assert run_tiny(tmp_path, whisper, "corpus.language=qu") == ["supervised", "jsa"]
    assert "cannot transcribe qu, so only its encoder is used" in capsys.readouterr().err


def test_the_whisper_recipe_gives_a_fine_tuned_whisper_back(tmp_path, whisper):
    """Without dev the last epoch is kept. A random Whisper's labels teach nothing that dev would want."""
    assert run_tiny(tmp_path, whisper, "corpus.without=[labelled,dev]", recipe="whisper")[1:] == ["jsa", "finetuned"]
    losses = [row["proposal_loss"] for row in log(tmp_path / "exp", "finetuned")[1:]]
    assert losses[-1] < losses[0] / 2
    before, after = (
        kaldi.read_text(tmp_path / f"exp/decode/{name}/greedy/test/text") for name in ("pretrained", "finetuned")
    )
    assert before != after
    moved, audio = exported(tmp_path, whisper)
    assert record(moved / "jsa_asr.json")["system"] == "finetuned"
    check_in_transformers(moved, audio)


def test_a_fine_tuning_that_dev_does_not_want_gives_whisper_back_as_it_came(tmp_path, whisper):
    run_tiny(tmp_path, whisper, "finetune={min_steps: 0, epochs: 1, learning_rate: 1.0e-9}", recipe="whisper")
    moved, audio = exported(tmp_path)
    assert record(moved / "jsa_asr.json")["system"] in ("jsa", "supervised")
    check_in_transformers(moved, audio)


@pytest.mark.parametrize("without", ["[labelled]", "[labelled,dev]"])
def test_whisper_with_no_transcripts(tmp_path, whisper, capsys, without):
    assert run_tiny(tmp_path, whisper, f"corpus.without={without}") == ["pretrained", "jsa"]
    assert len((tmp_path / "exp/jsa/latents.txt").read_text().splitlines()) == 5
    assert ("there is no dev set" in capsys.readouterr().err) == ("dev" in without)
    check_in_transformers(*exported(tmp_path, whisper, system="pretrained"))


def test_a_run_that_is_stopped_anywhere_ends_as_an_unbroken_one(tmp_path, whisper, monkeypatch):
    settings = "run={mixed_precision: true, checkpoint_seconds: 0, shard_utterances: 2}", "jsa.span_steps=2"
    run_tiny(tmp_path, whisper, *settings, name="unbroken")
    calls, stops = [0], 0
    for owner, name, method in [(Loop, "step", Loop.step), (WhisperExpert, "score", WhisperExpert.score)]:

        def dying(*arguments, whole=method):
            calls[0] += 1
            if calls[0] % 9 == 0:
                raise KeyboardInterrupt
            return whole(*arguments)

        monkeypatch.setattr(owner, name, dying)
    while not (tmp_path / "exp/results.json").exists() and stops < 40:
        try:
            run_tiny(tmp_path, whisper, *settings)
        except KeyboardInterrupt:
            stops += 1
    assert stops > 3 and outcome(tmp_path / "exp", systems=3) == outcome(tmp_path / "unbroken", systems=3)


def test_whispers_greedy_transcripts_are_in_full_precision_as_in_transformers(tmp_path, whisper):
    run_tiny(tmp_path, whisper, "corpus.without=[unlabelled]")
    model, audio = jsa_asr.load(tmp_path / "exp", "pretrained", "cpu"), held_out_audio(tmp_path)

    def greedy(bfloat16):
        frontend = replace(model.frontend, device=replace(model.frontend.device, bfloat16=bfloat16))
        return replace(model, frontend=frontend).transcribe(audio, 16000, mode="greedy")

    assert greedy(True) == greedy(False)


@pytest.mark.parametrize(("kind", "letters"), [("wav2vec2", "AOEIMNKS|"), ("mms", {"eng": "ab|", "ces": "aoeimnks|"})])
def test_a_checkpoints_ctc_head_is_an_expert(tmp_path, kind, letters):
    model = tiny_models.wav2vec2(tmp_path / "model", kind, letters=letters)
    assert run_tiny(tmp_path, model, blocks=["frontends/wav2vec2.yaml"]) == ["pretrained", "supervised", "jsa"]
    assert "backbone" in find_model(tmp_path / "exp").description.weights.joint
    exported(tmp_path, model)


@pytest.mark.parametrize(
    ("assignments", "recipe", "message"),
    [
        (
            ["corpus.without=[labelled]", "corpus.language=qu"],
            "custom",
            "no transcribed speech .* cannot transcribe qu",
        ),
        (["corpus.without=[labelled]", "model.frontend.kind=log_mel"], "custom", "no transcribed speech to start from"),
        (["corpus.language=qu"], "whisper", "cannot be fine-tuned; give the closest language"),
        (["model.frontend.layers=[5]"], "custom", "has 4 layers"),
    ],
)
def test_what_the_backbone_cannot_do_is_refused_before_its_pass(tmp_path, whisper, assignments, recipe, message):
    with pytest.raises(UserError, match=message):
        run_tiny(tmp_path, whisper, *assignments, recipe=recipe)
    assert not (tmp_path / "exp/features/whitening/whitening.safetensors").exists()


@pytest.mark.parametrize("path", sorted(CONF.rglob("*.yaml")), ids=lambda path: path.stem)
def test_each_building_block_is_a_valid_config(path):
    tree = recipes.read_yaml(path)
    built = dict(recipes.flattened(recipes.build_config([tree]).model_dump(mode="json")))
    assert dict(recipes.flattened(tree)).items() <= built.items()


def test_the_model_flag_names_the_backbone(capsys):
    run(recipe="whisper", model="mine", print_config=True)
    assert yaml.safe_load(capsys.readouterr().out)["model"]["frontend"]["model"] == "mine"
