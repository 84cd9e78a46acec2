import os
import signal
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from experiments import chains, copy_of, rerun
from killing import SMALL, finish, outcome, start, wait_until

from jsa_asr.store.header import read_header

TWO = ["run.cpu_ranks=2", "--nj=2"]


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    expdir = tmp_path_factory.mktemp("pretrained")
    finish(expdir, *SMALL, "run.mixed_precision=false", "--stop-stage=2")
    return expdir


def children(pid):
    return [
        int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]


def test_two_ranks_give_the_one_rank_gradient(pretrained, tmp_path):
    """One step over all the speech, after which Adam's first moments are a tenth of the gradient."""
    one_step = "jsa={epochs: 1, batch_seconds: 999, window: 8, finishing_steps: 0}"
    one, two = (copy_of(pretrained, tmp_path / name, without=()) for name in ("one", "two"))
    rerun(one, one_step, last_stage=3)
    finish(two, one_step, "jsa.accumulate=2", *TWO, "--stop-stage=3")
    assert read_header(two / "jsa/checkpoint.safetensors")["step"] == 1
    assert {id: tokens for id, (tokens, _) in chains(one).items()} == {
        id: tokens for id, (tokens, _) in chains(two).items()
    }
    ends = [safetensors.numpy.load_file(expdir / "jsa/checkpoint.safetensors") for expdir in (one, two)]
    moments = [name for name in ends[0] if name.endswith(".exp_avg")]
    alone, shared = (np.concatenate([end[name].ravel() for name in moments]) for end in ends)
    assert np.linalg.norm(shared - alone) < 1e-3 * np.linalg.norm(alone)
    sizes = [np.linalg.norm(ends[0][name]) for name in moments]
    assert [np.linalg.norm(ends[1][name]) for name in moments] == pytest.approx(sizes, rel=1e-2, abs=1e-6)


@pytest.mark.skipif(not Path(f"/proc/self/task/{os.getpid()}/children").exists(), reason="finds the ranks in /proc")
def test_a_killed_rank_loses_nothing_and_any_number_of_ranks_resumes(pretrained, tmp_path):
    """Batches of one or two utterances often leave a rank with none."""
    unbroken, killed = (copy_of(pretrained, tmp_path / name, without=()) for name in ("unbroken", "killed"))
    settings = ["jsa={batch_seconds: 3, labelled_seconds: 1}", "run.cpu_ranks=2"]
    finish(unbroken, *settings)
    with start(killed, *settings) as process:
        wait_until(process, (killed / "jsa/log.jsonl").exists)
        os.kill(max(children(process.pid)), signal.SIGKILL)
        assert "a rank stopped" in process.communicate()[1]
    alone = copy_of(killed, tmp_path / "alone", without=())
    finish(killed)
    assert outcome(killed) == outcome(unbroken)
    rerun(alone, "run.cpu_ranks=1", last_stage=3)
    for expdir in (unbroken, alone):
        assert [counters["visits"] for _, counters in chains(expdir).values()] == [2] * 40


def test_features_and_decoding_split_over_jobs_come_out_the_same(pretrained, tmp_path):
    one = copy_of(pretrained, tmp_path / "one", without=())
    rerun(one, "jsa.epochs=1")
    two = copy_of(one, tmp_path / "two", without=("features/unlabelled", "decode/jsa"))
    assert "Stage 3" not in finish(two, "--nj=2")
    assert outcome(two) == outcome(one)
