import resource
import signal

import pytest
from experiments import copy_of, rerun
from killing import SMALL, finish, outcome, start, wait_until

from jsa_asr.errors import UserError
from jsa_asr.layout import Layout
from jsa_asr.pipeline.launch import call
from jsa_asr.pipeline.recipes import build_config, override, read_yaml
from jsa_asr.store.header import read_header


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    expdir = tmp_path_factory.mktemp("unbroken")
    finish(expdir, *SMALL)
    return expdir


def step_of(folder):
    return (
        read_header(folder / "checkpoint.safetensors")["step"] if (folder / "checkpoint.safetensors").exists() else -1
    )


def test_a_run_killed_in_every_stage_ends_as_the_unbroken_one(unbroken, tmp_path):
    moments = [
        lambda: any(tmp_path.glob("data/source/*.wav")),
        lambda: any(tmp_path.glob("features/unlabelled/part-*")),
        lambda: step_of(tmp_path / "pretrain/proposal") >= 7,
        lambda: step_of(tmp_path / "jsa") >= 3,
        lambda: step_of(tmp_path / "jsa") >= step_of(unbroken / "jsa") - 2,
        lambda: any(tmp_path.glob("decode/supervised/parts/*.json")),
    ]
    for moment in moments:
        with start(tmp_path, *SMALL) as process:
            wait_until(process, moment)
            process.kill()
    finish(tmp_path, *SMALL)
    assert outcome(tmp_path) == outcome(unbroken)
    assert len(list((tmp_path / "jsa/latents").iterdir())) == 5  # four shards and their manifest


def test_sigterm_checkpoints_within_an_epoch_and_a_full_disk_loses_nothing(unbroken, tmp_path):
    expdir = copy_of(unbroken, tmp_path / "exp")
    with start(expdir, "run.checkpoint_seconds=1000") as process:
        wait_until(process, lambda: any(expdir.glob("jsa/latents/*.safetensors")))
        process.terminate()
        assert "stopped at a checkpoint" in process.communicate()[1] and process.returncode == 128 + signal.SIGTERM
    stopped_at = step_of(expdir / "jsa")
    assert 0 < stopped_at < step_of(unbroken / "jsa")

    def fill_disk():  # room for latents, and not for a checkpoint
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    process = start(expdir, "run.checkpoint_seconds=0", preexec_fn=fill_disk)
    messages = process.communicate()[1]
    assert process.returncode == 1 and "Traceback" not in messages and step_of(expdir / "jsa") == stopped_at
    rerun(expdir)
    assert outcome(expdir) == outcome(unbroken)


@pytest.mark.parametrize("shards", ["jsa/latents", "features/unlabelled"])
def test_training_never_uses_a_damaged_shard(unbroken, tmp_path, shards):
    expdir = copy_of(unbroken, tmp_path / "exp", without=())
    shard = min((expdir / shards).glob("*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:-1] + b"\x55")
    config = build_config([read_yaml(expdir / "config.yaml"), override("jsa.epochs=4")])
    with pytest.raises(UserError, match=shard.name):
        call(["train.system", "jsa"], config, Layout(expdir))
