import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from commands import jsa_asr, refusal
from corpora import sound, write

import jsa_asr as package
from jsa_asr import files
from jsa_asr.backbones.frontend import Whitening
from jsa_asr.backbones.log_mel import LogMel
from jsa_asr.backbones.whisper import Whisper
from jsa_asr.errors import UserError


@pytest.fixture
def experiment(smoke, tmp_path):
    return shutil.copytree(smoke, tmp_path / "exp")


@pytest.fixture
def exported(smoke, tmp_path):
    assert not jsa_asr("export", smoke, tmp_path / "model").failed
    return tmp_path / "model"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize("system", ["jsa", "supervised"])
def test_an_export_works_after_its_experiment_is_deleted_and_it_is_moved(smoke, experiment, tmp_path, system):
    assert not jsa_asr("export", experiment, tmp_path / "model", "--system", system).failed
    shutil.rmtree(experiment)
    moved = (tmp_path / "model").rename(tmp_path / "moved")
    test = [smoke / "data/test"]
    assert package.load(moved).transcribe(test) == package.load(smoke, system).transcribe(test)
    written = [path for path in moved.rglob("*") if path.is_file()]
    assert {path.suffix for path in written} == {".json", ".safetensors", ".model"}
    assert not any(bytes(tmp_path.parent) in path.read_bytes() for path in written)


def test_a_pretrained_frontend_goes_along_and_is_never_unpickled(experiment, tmp_path):
    from transformers import WhisperConfig, WhisperModel

    sizes = {"d_model": 32, "encoder_layers": 3, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    whisper = WhisperModel(WhisperConfig(**sizes, encoder_attention_heads=1, decoder_attention_heads=1))
    whisper.save_pretrained(tmp_path / "whisper")
    for path in (experiment / "config.yaml", experiment / "decode/jsa/stamp.json"):
        edit(path, "log_mel", "whisper")
        edit(path, "openai/whisper-small", str(tmp_path / "whisper"))
    edit(experiment / "features/whitening/choices.json", '"layers": [', '"layers": [3, 2,')
    Whitening(torch.zeros(96), torch.eye(96, 24)).save(experiment / "features/whitening/whitening.safetensors")
    (expected,) = package.load(experiment).frontend([sound("a")])
    assert not jsa_asr("export", experiment, tmp_path / "model").failed
    shutil.rmtree(tmp_path / "whisper")
    (found,) = package.load(tmp_path / "model").frontend([sound("a")])
    assert np.array_equal(found["features"], expected["features"])
    assert not any(str(tmp_path) in path.read_text() for path in (tmp_path / "model").rglob("*.json"))
    assert len({path.stat().st_mode for path in (tmp_path / "model").rglob("*") if path.is_file()}) == 1

    frontend = tmp_path / "model/jsa_asr/frontend"
    (frontend / "model.safetensors").unlink()
    torch.save(whisper.encoder.state_dict(), frontend / "pytorch_model.bin")
    with pytest.raises(UserError, match="safetensors"):
        Whisper(str(frontend), [], None)


def test_only_an_earlier_export_is_replaced(smoke, exported):
    assert not jsa_asr("export", smoke, exported, "--system", "supervised").failed
    assert files.read_json(exported / "jsa_asr.json")["system"] == "supervised"
    notes = write(exported / "jsa_asr/notes.txt", "mine")
    assert "no export wrote" in refusal("export", smoke, exported)
    assert "no export wrote" in refusal("export", smoke, notes)
    assert notes.read_text() == "mine"


def test_a_failed_export_leaves_the_earlier_one(smoke, exported, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(LogMel, "save", full_disk)
    assert "No space" in refusal("export", smoke, exported, "--system", "supervised")
    assert list(exported.parent.iterdir()) == [exported]
    package.load(exported, "jsa")


def test_a_damaged_or_newer_export_is_refused(exported):
    tokenizer, description = exported / "jsa_asr/tokenizer.model", exported / "jsa_asr.json"
    tokenizer.write_bytes(tokenizer.read_bytes()[:-9])
    assert f"{tokenizer}: is damaged" in refusal("transcribe", exported, "a.wav")
    tokenizer.unlink()
    assert f"{tokenizer}: is missing" in refusal("transcribe", exported, "a.wav")
    description.write_text(json.dumps(files.read_json(description) | {"format": 99}))
    assert "upgrade" in refusal("transcribe", exported, "a.wav")


def test_an_unfinished_or_stale_experiment_is_refused(experiment):
    shutil.copy(experiment / "pretrain/proposal/model.safetensors", experiment / "jsa")
    assert "stale (jsa/model.safetensors has changed)" in refusal("transcribe", experiment, "a.wav")
    shutil.rmtree(experiment / "decode/jsa")
    assert "unfinished" in refusal("transcribe", experiment, "a.wav")
    edit(experiment / "config.yaml", "seed: 0", "seed: 1")
    assert "stale (seed was 0 and is now 1)" in refusal("transcribe", experiment, "a.wav", "--system", "supervised")


def test_without_unlabelled_audio_the_supervised_system_is_the_default(experiment, tmp_path):
    for name in ("data/unlabelled", "jsa", "decode/jsa", "features/dev"):
        shutil.rmtree(experiment / name)
    assert "the system supervised" in jsa_asr("export", experiment, tmp_path / "model").out


def test_the_package_and_verify_import_no_torch(smoke):
    check = (
        "import sys, jsa_asr.cli as c; c.app(sys.argv[1:], standalone_mode=False); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", check, "latents", "verify", smoke], check=True, capture_output=True)


def test_an_export_names_the_system_that_it_really_holds(experiment, tmp_path):
    edit(experiment / "jsa/summary.json", '"kept_start": false', '"kept_start": true')
    assert "the system supervised" in jsa_asr("export", experiment, tmp_path / "model").out
    assert files.read_json(tmp_path / "model/jsa_asr.json")["system"] == "supervised"
