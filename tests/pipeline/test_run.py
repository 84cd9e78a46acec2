import errno
import fcntl
import json
import os
import random
import shlex
import shutil
import signal
from unittest import mock

import pytest
from experiments import chains, copy_of, errors, log, rerun, tensors

from jsa_asr.data import kaldi
from jsa_asr.errors import UserError
from jsa_asr.layout import Layout
from jsa_asr.pipeline.launch import launch
from jsa_asr.pipeline.recipes import build_config
from jsa_asr.pipeline.steps import Step


def test_smoke_learns_and_jsa_beats_supervised_training(smoke):
    wer = errors(smoke)
    assert wer["jsa"] < wer["supervised"] < 50
    assert errors(smoke, "greedy")["jsa"] < errors(smoke, "greedy")["supervised"]
    rows = json.loads((smoke / "results.json").read_text())
    assert len(rows) == 12 and all({"system", "mode", "set", "wer", "cer", "train_seconds"} <= set(row) for row in rows)


def test_every_chain_is_visited_each_epoch_and_both_models_learn(smoke):
    stored = chains(smoke)
    assert len(stored) == 160 and {counters["visits"] for _, counters in stored.values()} == {4}
    before = tensors(smoke / "pretrain/proposal/model.safetensors") | tensors(
        smoke / "pretrain/channel/model.safetensors"
    )
    after = tensors(smoke / "jsa/model.safetensors")
    assert after.keys() == before.keys() and all(after[name] != before[name] for name in before)
    second = log(smoke)[2]
    assert 0 < second["changed"] < 1 and second["drift"] > 0 and second["ess"] >= 1
    assert {"acceptance", "stuck", "tail_mass", "objective", "empty", "looping", "dev_wer"} <= second.keys()
    assert list((smoke / "jsa/tensorboard").glob("events.*"))


def test_a_finished_run_does_nothing_but_print_its_table(smoke, run_sh, tmp_path):
    expdir = copy_of(smoke, tmp_path / "a folder", without=())
    result = run_sh("--expdir", expdir, "--stop_stage", "5")
    assert result.stderr == "" and result.stdout == (smoke / "RESULTS.md").read_text()


def test_scrambled_oracle_transcripts_change_no_latent(smoke, run_sh, tmp_path):
    expdir = copy_of(smoke, tmp_path / "exp", without=("tokenizer", "pretrain", "jsa"))
    truth = kaldi.read_text(expdir / "data/oracle/text")
    kaldi.write_text(
        expdir / "data/oracle/text",
        dict(zip(truth, random.Random(0).sample([*truth.values()], len(truth)), strict=True)),
    )
    result = run_sh("--expdir", expdir, "--stage", "3", "--stop-stage", "3")
    assert (
        "pretrain/proposal (missing or stale, and stage 3 needs it)" in result.stderr and "Stage 0" not in result.stderr
    )
    assert chains(expdir) == chains(smoke)


def test_smoke_learns_with_the_attention_decoder_alone(smoke, tmp_path):
    expdir = copy_of(smoke, tmp_path / "exp")
    alone = "model.proposal={ctc_share: 0, search: attention, tail: attention}"
    more = [
        "corpus.options={labelled: 200, dev: 30, test: 30}",
        "pretrain.proposal={min_steps: 600, batch_seconds: 12}",
    ]
    rerun(expdir, alone, *more, "jsa={epochs: 2, searches: 1, learning_rate: 0.0003}", "decode.searches=3", force=True)
    assert errors(expdir, "greedy")["jsa"] < 45 and errors(expdir)["jsa"] < 45
    _, first, second, _ = log(expdir)
    assert second["proposal_loss"] < first["proposal_loss"] and second["changed"] > 0


def test_compare_adds_the_baselines_without_training_anything_again(smoke, run_sh, tmp_path):
    expdir = copy_of(smoke, tmp_path / "exp", without=())
    result = run_sh("--expdir", expdir, "--compare")
    assert "Stage 2" not in result.stderr and "Stage 3: jsa\n" not in result.stderr
    wer = errors(expdir)
    assert list(wer) == ["supervised", "pseudo_label", "jsa_mis", "hard_em", "jsa", "oracle"]
    assert wer["oracle"] < wer["supervised"] and "WRR" in result.stdout
    assert len({log(expdir, system)[-1]["step"] for system in list(wer)[1:]}) == 1


@pytest.mark.parametrize(
    "method",
    [
        "{kernel: mis, steps: 3, span_steps: 4}",
        "{kernel: head_state, keep_chains: false, segment_frames: 0}",
        "{kernel: greedy, learn: [proposal], accumulate: 2}",
        "{step_sizes: robbins_monro, averaging: null, learning_rate: 0.01}",
    ],
)
def test_the_family_runs_in_the_one_loop(smoke, tmp_path, method):
    expdir = copy_of(smoke, tmp_path / "exp")
    rerun(expdir, "jsa={epochs: 2, searches: 1, finishing_steps: 0}", f"jsa={method}", last_stage=3)
    _, first, second = log(expdir)
    assert second["proposal_loss"] < first["proposal_loss"]
    assert (second["changed"] is None) == ("keep_chains" in method)


def test_saem_leaves_the_proposal_as_it_was(smoke, tmp_path):
    expdir = copy_of(smoke, tmp_path / "exp")
    rerun(expdir, "jsa={epochs: 1, learn: [channel]}", last_stage=3)
    learned, start = tensors(expdir / "jsa/model.safetensors"), tensors(smoke / "pretrain/channel/model.safetensors")
    assert learned.keys() == start.keys() and learned != start


@pytest.mark.parametrize(
    ("assignment", "named"),
    [
        ("jsa.epochs=1", "jsa.epochs was 4 and is now 1"),
        ("model.frontend.width=8", "model.frontend.width was 24 and is now 8"),
        ("corpus.options.text=500", "data/lm.txt has changed"),
    ],
)
def test_finished_training_is_never_overwritten_unasked(smoke, tmp_path, assignment, named):
    expdir = copy_of(smoke, tmp_path / "exp", without=())
    with pytest.raises(UserError, match=f"{named}.*--expdir, or --force"):
        rerun(expdir, assignment)
    for path in [*smoke.glob("**/*.safetensors"), smoke / "tokenizer/tokenizer.model"]:
        assert (expdir / path.relative_to(smoke)).read_bytes() == path.read_bytes()


def test_new_audio_joins_and_old_chains_go_on(smoke, tmp_path):
    expdir = copy_of(smoke, tmp_path / "exp", without=())
    rerun(expdir, "corpus.options.unlabelled=180", last_stage=3)
    visits = {id: counters["visits"] for id, (_, counters) in chains(expdir).items()}
    old = chains(smoke)
    assert len(visits) == 180 and all(count == (8 if id in old else 4) for id, count in visits.items())


def test_audio_that_was_taken_away_can_be_put_back(smoke, tmp_path):
    expdir = copy_of(smoke, tmp_path / "exp", without=())
    with pytest.raises(UserError, match=r"features/unlabelled/.* has changed"):
        rerun(expdir, "corpus.options.unlabelled=150")
    shutil.rmtree(expdir / "features/unlabelled")
    rerun(expdir, "corpus.options.unlabelled=160")
    assert chains(expdir) == chains(smoke)


def test_a_refused_corpus_or_a_lost_stamp_loses_nothing(smoke, tmp_path):
    expdir = copy_of(smoke, tmp_path / "exp", without=())
    (expdir / "jsa/stamp.json").unlink()
    with pytest.raises(UserError, match=r"stamp.json is gone"):
        rerun(expdir)
    with pytest.raises(UserError, match="mistyped"):
        rerun(expdir, "corpus.labelled=/mistyped")
    for name in ("config.yaml", "data/labelled/text", "jsa/checkpoint.safetensors"):
        assert (expdir / name).read_bytes() == (smoke / name).read_bytes()


def test_a_second_run_in_one_folder_is_refused(smoke, tmp_path):
    expdir = copy_of(smoke, tmp_path / "exp")
    with (expdir / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(UserError, match="another run"):
            rerun(expdir)


def test_a_file_system_without_locks_gets_a_note(smoke, tmp_path, capsys):
    expdir = copy_of(smoke, tmp_path / "exp")
    with mock.patch("fcntl.flock", side_effect=OSError(errno.ENOSYS, "Function not implemented")):
        rerun(expdir, last_stage=2)
    assert "cannot be locked" in capsys.readouterr().err


def launch_with(folder, **run):
    launch(
        Step(3, folder, "train.system jsa", {}, dict, parallel="ranks"), build_config([{"run": run}]), Layout(folder)
    )


def test_each_step_divides_the_cores_among_its_own_ranks(tmp_path, monkeypatch):
    threads = []
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(24), raising=False)
    monkeypatch.setattr("torch.distributed.run.run", lambda _: threads.append(os.environ["OMP_NUM_THREADS"]))
    for ranks in (8, 2):
        launch_with(tmp_path, ngpu=0, cpu_ranks=ranks)
    assert threads == ["3", "12"] and "OMP_NUM_THREADS" not in os.environ


def test_sigterm_is_passed_to_a_launcher_which_is_then_waited_for(tmp_path):
    saved = tmp_path / "saved"
    script = "trap 'sleep 0.3; touch \"$0\"; exit 1' TERM; kill $PPID; for _ in $(seq 300); do sleep 0.1; done"
    with pytest.raises(SystemExit) as stop:
        launch_with(tmp_path, launcher=shlex.join(["sh", "-c", script, str(saved)]))
    assert stop.value.code == 128 + signal.SIGTERM and saved.exists()


def test_a_folder_of_the_users_own_is_left_alone(run_sh, tmp_path):
    (tmp_path / "decode/jsa").mkdir(parents=True)
    result = run_sh("--recipe", "smoke", "--expdir", tmp_path, check=False)
    assert "is in the way" in result.stderr and [path.name for path in tmp_path.iterdir()] == ["decode"]


def test_training_stops_and_says_so_when_the_latents_are_empty(smoke, tmp_path, capsys):
    expdir = copy_of(smoke, tmp_path / "exp")
    weights = json.loads((expdir / "pretrain/channel/weights.json").read_text())
    weights["search"]["length"] = weights["target"]["length"] = -60
    (expdir / "pretrain/channel/weights.json").write_text(json.dumps(weights))
    rerun(expdir, "jsa.searches=1", last_stage=3)
    assert "jsa stops" in capsys.readouterr().err
    assert json.loads((expdir / "jsa/summary.json").read_text())["epochs"] == 1


def test_a_transcript_too_long_for_its_audio_is_listed_before_training(smoke, tmp_path, capsys):
    expdir = copy_of(smoke, tmp_path / "exp")
    texts = kaldi.read_text(expdir / "data/labelled/text")
    kaldi.write_text(expdir / "data/labelled/text", texts | {(first := min(texts)): "ana " * 99 + "ana"})
    rerun(expdir, "pretrain.proposal={epochs: 1, min_steps: 0}", force=True, last_stage=2)
    messages = capsys.readouterr().err
    assert messages.index(f"Left out {first}") < messages.index("supervised epoch")
