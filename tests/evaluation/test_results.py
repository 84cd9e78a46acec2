import json
import re
import subprocess
import sys

import pytest

from jsa_asr.errors import UserError
from jsa_asr.evaluation.results import write_results

SENTENCE = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
MODES = ["greedy", "lm", "joint"]
SIZE = 40


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def with_errors(counts):
    """Kaldi text in which utterance i has counts[i] of its ten words wrong."""
    return "".join(f"u{i:02} {' '.join(['x'] * count + SENTENCE[count:])}\n" for i, count in enumerate(counts))


def experiment(expdir, errors, sets=("dev", "test"), **summary):
    """`errors` gives each system's errors per utterance in mode joint. Greedy has one more."""
    for name in sets:
        write(expdir / "data" / name / "text", with_errors([0] * SIZE))
    for system, counts in errors.items():
        for name in sets:
            write(expdir / "decode" / system / "joint" / name / "text", with_errors(counts))
            write(expdir / "decode" / system / "greedy" / name / "text", with_errors([n + 1 for n in counts]))
        if system != "pretrained":
            fields = {"train_seconds": 90.0 if system == "supervised" else 300.0, "best_epoch": 1, "epochs": 2}
            folder = expdir / ("pretrain/proposal" if system == "supervised" else system)
            write(folder / "summary.json", json.dumps(fields | (summary if system == "jsa" else {})))
    return list(errors)


def results(expdir, systems):
    write_results(expdir, systems, MODES)
    rows = json.loads((expdir / "results.json").read_text())
    return (
        {(row["system"], row["mode"], row["set"]): row for row in rows},
        (expdir / "RESULTS.md").read_text("utf-8"),
        (expdir / "report.html").read_text("utf-8"),
    )


def alternating(even, odd):
    return [even, odd] * (SIZE // 2)


def test_rows_table_and_verdict_of_a_comparison(tmp_path):
    errors = {
        "supervised": alternating(4, 8),
        "pseudo_label": alternating(3, 7),
        "jsa": alternating(1, 5),
        "oracle": alternating(0, 4),
    }
    rows, table, _ = results(tmp_path, experiment(tmp_path, errors))
    assert len(rows) == 4 * 2 * 2
    jsa = rows["jsa", "joint", "test"]
    assert (jsa["wer"], jsa["words"], jsa["train_seconds"], jsa["baseline"]) == (30, 400, 300, "supervised")
    assert jsa["wer_interval"] == pytest.approx([23.8, 36.2], abs=1)  # 30 ± 1.96 · 20 / √40
    # The systems differ by the same amount on every utterance, so only paired intervals have no width.
    assert (jsa["vs_baseline"], jsa["vs_baseline_interval"]) == (-30, [-30, -30])
    assert (jsa["vs_pseudo_label"], jsa["vs_pseudo_label_interval"]) == (-20, [-20, -20])
    assert (jsa["wrr"], jsa["wrr_interval"]) == (75, [75, 75])
    assert rows["jsa", "greedy", "test"]["vs_baseline"] == -30
    assert rows["supervised", "joint", "test"]["train_seconds"] == 90
    assert re.search(r"\| jsa +\| +40\.0 \| 30\.0 \[", table)
    assert len({len(line) for line in table.splitlines() if line.startswith("|")}) == 1
    assert "JSA beats supervised: 30.0% WER against 60.0%" in table
    assert "JSA beats pseudo_label" in table
    assert (
        (tmp_path / "decode/jsa/joint/test/wer").read_text().startswith("%WER 30.00 [ 120 / 400, 0 ins, 0 del, 120 sub")
    )


@pytest.mark.parametrize(
    ("jsa", "summary", "verdict"),
    [
        ([4] + [5] * (SIZE - 1), {}, "gain over supervised is within the interval"),
        ([5] * SIZE, {}, "JSA did not help, and is no better than supervised"),
        ([6] * SIZE, {}, "JSA did not help, and is worse than supervised"),
        ([4] * SIZE, {"kept_start": True}, "JSA did not help: dev showed no reliable gain"),
        ([5] * SIZE, {"stopped": "the proposal emits only blanks"}, "stopped early: the proposal emits only blanks"),
    ],
)
def test_says_when_jsa_did_not_help(tmp_path, jsa, summary, verdict):
    _, table, report = results(tmp_path, experiment(tmp_path, {"supervised": [5] * SIZE, "jsa": jsa}, **summary))
    for text in (table, report):
        assert verdict in text
        assert "JSA beats" not in text


def test_pretrained_is_the_baseline_and_dev_results_are_labelled(tmp_path):
    systems = experiment(tmp_path, {"pretrained": [5] * SIZE, "jsa": [3] * SIZE}, sets=["dev"])
    rows, table, report = results(tmp_path, systems)
    assert rows["pretrained", "joint", "dev"]["train_seconds"] == 0
    assert [rows["jsa", "joint", "dev"][key] for key in ("baseline", "vs_baseline", "wrr")] == ["pretrained", -20, None]
    assert "These are dev results" in table
    assert "These are dev results" in report


def test_a_mode_that_the_baseline_lacks_has_no_difference(tmp_path):
    systems = experiment(tmp_path, {"supervised": [5] * SIZE, "jsa": [3] * SIZE})
    write(tmp_path / "decode/jsa/lm/test/text", with_errors([2] * SIZE))
    row = results(tmp_path, systems)[0]["jsa", "lm", "test"]
    assert (row["wer"], row["vs_baseline"]) == (20, None)


def test_nothing_to_measure(tmp_path):
    rows, table, report = results(tmp_path, experiment(tmp_path, {"supervised": [], "jsa": []}, sets=[]))
    assert rows == {}
    assert "Nothing was measured" in table
    assert "Nothing was measured" in report


def test_an_incomplete_decode_is_refused(tmp_path):
    systems = experiment(tmp_path, {"supervised": [5] * (SIZE - 1)})
    with pytest.raises(UserError, match=r"no hypothesis for 1 of the 40 .*'u39'"):
        write_results(tmp_path, systems, MODES)


def test_characters_lead_without_spaces(tmp_path):
    systems = experiment(tmp_path, {"supervised": [], "jsa": []}, sets=[])
    write(tmp_path / "data/test/text", "u 今天天气很好\n")
    write(tmp_path / "decode/supervised/joint/test/text", "u 今天很\n")
    write(tmp_path / "decode/jsa/joint/test/text", "u 今天天气很好吗\n")
    rows, table, _ = results(tmp_path, systems)
    assert rows["jsa", "joint", "test"]["vs_baseline"] == pytest.approx(-100 / 3, abs=1e-3)
    assert "16.7% CER against 50.0%" in table


def test_report_shows_curves_latents_and_errors_and_keeps_text_as_text(tmp_path):
    systems = experiment(tmp_path, {"supervised": [5] * SIZE, "jsa": [0] * SIZE}, stopped="<script>")
    log = [
        {"epoch": 0, "dev_wer": 50.0, "acceptance": None},
        {"epoch": 1, "dev_wer": 40.0, "acceptance": 0.25, "objective": float("nan")},
    ]
    write(tmp_path / "jsa/log.jsonl", "".join(json.dumps(entry) + "\n" for entry in log))
    write(tmp_path / "data/oracle/text", with_errors([0] * 5))
    write(tmp_path / "jsa/latents.txt", with_errors([2, 3]))
    write(tmp_path / "config.yaml", "name: </pre><script>\n")
    write(tmp_path / "data/test/text", "<script>../a good day\n")
    for path in tmp_path.glob("decode/*/*/test/text"):
        write(path, "<script>../a good night\n")
    report = results(tmp_path, systems)[2]
    assert "<script" not in report
    assert not re.search(r"\b(src|href)=|url\(|@import", report)
    assert "&lt;script&gt;../a" in report
    assert '<span class="substitution"><span>day</span><span>night</span></span>' in report
    assert 'points="0.0,0.0 100.0,100.0 "' in report  # from 50 at the top left to 40 at the bottom right
    assert "jsa, epoch 1: 0.25" in report
    assert "Objective" not in report
    assert "25.0 <small>on 2 utterances" in report


def test_stage_5_imports_no_torch():
    code = "import sys, jsa_asr.cli, jsa_asr.evaluation.results; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(("jsa", "figures"), [(1, "30.0% WER, against 10.0% for jsa"), (4, "30.0% WER, against 40.0%")])
def test_the_shipped_system_is_set_beside_the_backbone_as_it_comes(tmp_path, jsa, figures):
    _, table, report = results(tmp_path, experiment(tmp_path, {"pretrained": [2] * SIZE, "jsa": [jsa] * SIZE}))
    assert f"The backbone as it comes has {figures}" in table
    assert ('class="bad">The backbone' in report) == (jsa > 3)
