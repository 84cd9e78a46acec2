import os
import subprocess
import sys
from pathlib import Path

import pytest

from jsa_asr.errors import UserError
from jsa_asr.pipeline.recipes import build_config, load_config, override, read_recipe, read_yaml, save_config

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("recipe", sorted(path.parent.name for path in ROOT.glob("recipes/*/recipe.yaml")))
def test_a_recipe_is_saved_and_loaded_unchanged(recipe, tmp_path):
    config = build_config([read_recipe(recipe)])
    save_config(config, tmp_path / "config.yaml")
    assert load_config(tmp_path / "config.yaml") == config


@pytest.mark.parametrize("path", sorted(ROOT.glob("conf/**/*.yaml")), ids=lambda path: path.stem)
def test_each_building_block_changes_a_valid_config(path):
    block, smoke = read_yaml(path.relative_to(ROOT / "conf")), read_recipe("smoke")
    assert any(build_config([*base, block]) != build_config(base) for base in ([], [smoke]))


def test_an_override_leaves_its_neighbours_their_defaults():
    config, default = build_config([override("pretrain.proposal.learning-rate=1e-4")]), build_config([])
    assert config.pretrain.proposal == default.pretrain.proposal.model_copy(update={"learning_rate": 0.0001})


def test_a_baseline_differs_from_jsa_only_as_asked():
    config = build_config([override("jsa.batch_seconds=7"), override("baselines.pseudo_label.epochs=2")])
    method = config.method("pseudo_label")
    assert (method.kernel, method.batch_seconds, method.epochs, method.learn) == ("top", 7, 2, ["proposal"])


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("jsa.epoch=3", "jsa.epoch: no such setting; did you mean jsa.epochs?"),
        ("model.proposal.widht=3", "did you mean model.proposal.width?"),
        ("baselines.hard_em.epoch=3", "epoch: no such setting"),
        ("jsa.kernel=gibbs", "jsa.kernel=gibbs: Input should be 'head_tail'"),
        ("jsa.learning_rate=.nan", "finite"),
        ("jsa.epochs", "write key=value"),
        ("=3", "has no key"),
        ("compare=oracle", "write a list"),
        ("corpus.labelled=2024", "in quotes"),
        ("jsa.batch_seconds=1:30", "valid number"),
        ("compare=[", "not valid YAML"),
        ("model.proposal.ctc_share=0", "ctc head untrained"),
    ],
)
def test_a_bad_setting_is_refused_in_one_line(assignment, message):
    with pytest.raises(UserError) as refusal:
        build_config([override(assignment)])
    assert message in str(refusal.value) and "\n" not in str(refusal.value)


def test_a_mistyped_flag_is_refused_before_any_work(run_sh, tmp_path):
    result = run_sh("--recipe", "smoke", "--expdir", tmp_path / "exp", "--stop-stag", "1", check=False)
    assert result.returncode and "--stop-stage" in result.stderr and not (tmp_path / "exp").exists()


def test_a_config_file_may_have_a_bom_crlf_and_includes(tmp_path):
    (tmp_path / "base.yaml").write_text("jsa: {epochs: 3, tail: 5}")
    (tmp_path / "mine.yaml").write_bytes("include: base.yaml\r\njsa:\r\n  epochs: 9\r\n".encode("utf-8-sig"))
    method = build_config([read_yaml(tmp_path / "mine.yaml")]).jsa
    assert (method.epochs, method.tail) == (9, 5)


@pytest.mark.parametrize("text", ["no", "2024-13-45", "2024_01", "007"])
def test_what_only_old_yaml_would_convert_stays_text(text, tmp_path):
    config = build_config([override(f"corpus.labelled={text}")])
    save_config(config, tmp_path / "config.yaml")
    assert load_config(tmp_path / "config.yaml").corpus.labelled == text


def test_a_file_takes_keys_as_the_command_line_does(tmp_path):
    (tmp_path / "mine.yaml").write_text("seed: 010\njsa.epochs: 3\njsa: {span-steps: 5}\ndecode:\n  # beam: 4\n")
    assignments = ["seed=10", "jsa.epochs=3", "jsa.span_steps=5"]
    assert build_config([read_yaml(tmp_path / "mine.yaml")]) == build_config(list(map(override, assignments)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"jsa: {epochs: 3}\nseed: 1\njsa: {tail: 5}\n", "line 3: .*`jsa` is given twice"),
        (b"jsa:\n\tepochs: 3\n", "line 2: .*in place of tabs"),
        ("seed:\u00a03\njsa: {}\n".encode(), "line 2: .*no-break spaces"),
        ("corpus: {dir: příklad}".encode("cp1250"), "save it as UTF-8"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(content, message, tmp_path):
    (tmp_path / "mine.yaml").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_yaml(tmp_path / "mine.yaml")


def test_results_are_printed_as_utf_8_in_any_locale(tmp_path):
    command = [sys.executable, "-m", "jsa_asr", "run", "--labelled", "příklad", "--print-config"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, cwd=tmp_path)
    assert "labelled: příklad" in printed.decode()
