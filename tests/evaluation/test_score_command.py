import csv
import subprocess
import sys
import unicodedata

import pytest
from typer.testing import CliRunner

from jsa_asr.cli import app
from jsa_asr.errors import UserError
from jsa_asr.evaluation.score_files import MAX_CHARACTERS

REFERENCE = "a příliš žluťoučký kůň\nb dobrý den\nc\n"
HYPOTHESIS = "a příliš kůň\nb dobrý sen\nc ehm\n"
WER = "%WER 60.00 [ 3 / 5, 1 ins, 1 del, 1 sub ]"
CER = "%CER 48.28 [ 14 / 29, 3 ins, 10 del, 1 sub ]"


@pytest.fixture
def score(tmp_path):
    def run(reference, hypothesis, *options, encoding="utf-8"):
        (tmp_path / "text").write_bytes(reference.encode(encoding))
        (tmp_path / "hyp").write_bytes(hypothesis.encode(encoding))
        arguments = ["score", tmp_path, tmp_path / "hyp", *options]
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    return run


def table(path):
    return list(csv.reader(path.read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize(
    "reference",
    [
        REFERENCE,
        unicodedata.normalize("NFD", REFERENCE),
        "a „Příliš\u00a0žluťoučký KŮŇ!“\nb Dobrý, den…\nc ?\n",
        "\ufeffc\r\n\r\nb\tdobrý  den\r\na příliš žluťoučký kůň",
    ],
)
def test_the_same_text_scores_the_same_however_it_is_saved(score, reference):
    assert score(reference, HYPOTHESIS).stdout.splitlines() == [WER, CER]
    assert score(REFERENCE, reference).stdout.startswith("%WER 0.00 [ 0 / 5,")


def test_another_encoding_is_refused_until_it_is_named(score):
    with pytest.raises(UserError, match=r"line 1\b.*--encoding"):
        score(REFERENCE, HYPOTHESIS, encoding="cp1250")
    assert score(REFERENCE, HYPOTHESIS, "--encoding", "cp1250", encoding="cp1250").stdout.splitlines() == [WER, CER]


def test_vowel_marks_count(score):
    assert score("a किताब कम", "a कताब कम").stdout.startswith("%WER 50.00")
    assert score("a กินข้าว", "a กนข้าว").stdout.startswith("%CER 14.29 [ 1 / 7,")


def test_cer_leads_for_chinese(score):
    assert score("a 今天，天气很好。", "a 今天天汽很好").stdout.startswith("%CER 16.67 [ 1 / 6, 0 ins, 0 del, 1 sub ]")


@pytest.mark.parametrize(
    ("reference", "hypothesis", "message"),
    [
        (REFERENCE, "a kůň\n", r"no hypothesis for 2 of the 3 ids .*\('b', 'c'\)"),
        (REFERENCE, HYPOTHESIS + "a znovu\n", "duplicate id"),
        ("a\n", "a word\n", "no words to score against"),
        ("a word\n", "a " + "x" * (MAX_CHARACTERS + 1), "'a' longer than the limit"),
    ],
    ids=["missing", "duplicate", "no words", "too long"],
)
def test_refusals(score, reference, hypothesis, message):
    with pytest.raises(UserError, match=message):
        score(reference, hypothesis)


def test_a_hypothesis_without_a_reference_is_named(score):
    result = score(REFERENCE, HYPOTHESIS + "d navíc\n")
    assert result.stdout.splitlines() == [WER, CER]
    assert "1 not scored" in result.stderr
    assert "'d'" in result.stderr


def test_a_refusal_is_one_line_and_a_failure(tmp_path):
    run = subprocess.run([sys.executable, "-m", "jsa_asr", "score", tmp_path, tmp_path], capture_output=True, text=True)
    assert run.returncode == 1
    (line,) = run.stderr.splitlines()
    assert f"{tmp_path / 'text'}: no such file" in line


def test_details(score, tmp_path):
    (tmp_path / "utt2spk").write_text("a eva\nb =1+1\nc eva\n")
    score(REFERENCE, HYPOTHESIS, "--details", tmp_path / "out")
    assert table(tmp_path / "out/speakers.csv")[1:] == [
        ["'=1+1", "1", "2", "0", "0", "1", "50.0", "11.11"],
        ["eva", "2", "3", "1", "1", "0", "66.67", "65.0"],
    ]
    assert table(tmp_path / "out/confusions.csv")[1:] == [
        ["1", "insertion", "", "ehm"],
        ["1", "substitution", "den", "sen"],
        ["1", "deletion", "žluťoučký", ""],
    ]
    assert (tmp_path / "out/alignments.txt").read_text("utf-8").splitlines()[:4] == [
        "id:  a",
        "ref: příliš žluťoučký kůň",
        "hyp: příliš ***       kůň",
        "            D",
    ]
    assert (tmp_path / "out/hyp.trn").read_text("utf-8") == "příliš kůň (eva-a)\ndobrý sen (=1+1-b)\nehm (eva-c)\n"


def test_trn_holds_nothing_that_sclite_would_interpret(score, tmp_path):
    (tmp_path / "utt2spk").write_text("../a(1) Jan (st-1)\n")
    text = "../a(1) ;; @ { x / y } (z) w* a;b c\\d\n100% v\n"
    score(text, text, "--details", tmp_path / "out")
    assert (tmp_path / "out/ref.trn").read_text().splitlines() == [
        "x y z w a b c d (Jan%20%28st%2D1%29-../a%281%29)",
        "v (unknown-100%25)",
    ]
