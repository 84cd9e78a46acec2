import shutil
from dataclasses import replace

import pytest
from commands import jsa_asr, refusal

from jsa_asr.data import kaldi
from jsa_asr.data.importers import read_corpus
from jsa_asr.evaluation.scoring import error_rate
from jsa_asr.pipeline.recipes import load_config


@pytest.fixture(scope="module")
def exported(smoke, tmp_path_factory):
    out = tmp_path_factory.mktemp("latents")
    assert not jsa_asr("latents", "export", smoke, out).failed
    return out


@pytest.fixture(scope="module")
def confidences(exported):
    return {id: float(value) for id, value in kaldi.read_text(exported / "utt2conf").items()}


def test_show_gives_a_chains_state(smoke):
    latents = kaldi.read_text(smoke / "jsa/latents.txt")
    id = max(latents)
    shown = jsa_asr("latents", "show", smoke, id).out.splitlines()
    epochs = load_config(smoke / "config.yaml").jsa.epochs
    assert f"text {latents[id]}" in shown and f"visits {epochs}" in shown
    assert jsa_asr("latents", "show", smoke).out == (smoke / "jsa/latents.txt").read_text()
    assert "no chain for 'nobody'" in refusal("latents", "show", smoke, "nobody")
    assert "has no latents" in refusal("latents", "show", smoke, id, "--system", "supervised")


def test_the_export_is_the_unlabelled_set_with_its_latents(smoke, exported):
    latents = kaldi.read_text(smoke / "jsa/latents.txt")
    assert kaldi.read_dir(exported) == [
        replace(u, text=latents[u.id]) for u in kaldi.read_dir(smoke / "data/unlabelled")
    ]
    assert "is there already" in refusal("latents", "export", smoke, exported)


def test_the_more_confident_half_has_fewer_errors(smoke, exported, confidences):
    truth, latents = kaldi.read_text(smoke / "data/oracle/text"), kaldi.read_text(exported / "text")
    ids = sorted(confidences, key=confidences.get)
    unsure, sure = (error_rate([truth[i] for i in half], [latents[i] for i in half]) for half in (ids[:80], ids[80:]))
    assert sure < 0.5 * unsure


def test_a_nemo_manifest_holds_the_confident_ones(smoke, exported, confidences, tmp_path):
    least = sorted(confidences.values())[80] + 1e-4
    result = jsa_asr("latents", "export", smoke, tmp_path / "n", "--format", "nemo", "--min-confidence", least)
    expected = [u for u in kaldi.read_dir(exported) if confidences[u.id] >= least]
    assert read_corpus(tmp_path / "n/manifest.json", tmp_path) == expected
    assert f"Left out {160 - len(expected)} of 160" in result.err
    assert f"lies in {smoke / 'data'}; keep that folder" in result.err


def test_uncertain_lists_the_least_confident_first(smoke, confidences):
    lines = jsa_asr("latents", "uncertain", smoke, "--count", 5).out.splitlines()
    assert [confidences[line.split()[0]] for line in lines] == sorted(confidences.values())[:5]


def test_verify_names_every_bad_shard(smoke, tmp_path):
    copy = shutil.copytree(smoke, tmp_path / "exp")
    damaged, missing, swapped, sound = sorted((copy / "jsa/latents").glob("*.safetensors"))
    leftover = shutil.copy(sound, sound.with_stem(sound.stem[:-4] + "left"))  # as a killed run leaves one
    assert not jsa_asr("latents", "verify", copy).failed

    features = next((copy / "features/dev").glob("*.safetensors"))
    for path in (damaged, features):
        content = path.read_bytes()
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    missing.unlink()
    shutil.copy(sound, swapped)
    foreign = shutil.copy(sound, sound.with_stem("0123456789abcdef-0123456789abcdef"))
    result = jsa_asr("latents", "verify", copy)
    causes = {damaged: "damaged", features: "damaged", missing: "missing", swapped: "damaged", foreign: "foreign"}
    assert result.failed and "5 problems" in result.err
    assert all(f"{path}: this shard is {cause}" in result.out for path, cause in causes.items())
    assert f"{leftover}: unused" in result.out and str(sound) not in result.out


@pytest.mark.parametrize(
    ("pattern", "content", "message"),
    [
        ("latents/manifest-*", None, "manifest is missing"),
        ("latents/manifest-*", '{"format": 1}', "manifest is damaged"),
        ("latents/manifest-*", '{"format": 1, "fingerprint": "other", "shards": []}', "another tokenizer"),
        ("checkpoint.*", "cut", "checkpoint.safetensors: is damaged"),
        ("checkpoint.*", None, "checkpoint.safetensors: is missing"),
    ],
)
def test_verify_checks_what_names_the_shards(smoke, tmp_path, pattern, content, message):
    (path,) = (shutil.copytree(smoke, tmp_path / "exp") / "jsa").glob(pattern)
    path.unlink() if content is None else path.write_text(content)
    result = jsa_asr("latents", "verify", tmp_path / "exp")
    assert result.failed and message in result.out
