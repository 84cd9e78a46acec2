import jiwer
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jsa_asr.evaluation.scoring import align, count_errors, error_rate, utterance_errors

sentences = st.lists(st.sampled_from(["a", "b", "ab", "žába"]), max_size=7).map(" ".join)


def test_errors_are_pooled_not_averaged():
    references, hypotheses = ["yes", "a b c d e f g h i"], ["no", "a b c d e f g h i"]
    assert error_rate(references, hypotheses, "word") == 10
    assert utterance_errors(references, hypotheses, "word").tolist() == [1, 0]


def test_an_empty_reference_counts_insertions_and_an_empty_hypothesis_deletions():
    counts = count_errors(["", "a b c", "d"], ["x y", "", "e"])
    assert counts.kaldi_line("WER") == "%WER 150.00 [ 6 / 4, 2 ins, 3 del, 1 sub ]"


def test_spaces_are_characters_only_where_words_have_them():
    assert error_rate(["ab c"], ["abc"], "char") == 25
    assert error_rate(["今天 天气"], ["今 天天汽"], "char") == 25


def test_unequal_lists_are_an_error():
    with pytest.raises(ValueError, match="shorter"):
        utterance_errors(["a", "b"], ["a"], "word")


@pytest.mark.parametrize(("unit", "process"), [("word", jiwer.process_words), ("char", jiwer.process_characters)])
@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(sentences, sentences), min_size=1, max_size=4))
def test_counts_distances_and_alignments_agree_with_jiwer(unit, process, pairs):
    references, hypotheses = map(list, zip(*pairs, strict=True))
    counts, expected = count_errors(references, hypotheses, unit), process(references, hypotheses)
    assert counts.insertions.sum() == expected.insertions
    assert counts.deletions.sum() == expected.deletions
    assert counts.substitutions.sum() == expected.substitutions
    assert counts.lengths.sum() == expected.hits + expected.substitutions + expected.deletions
    assert utterance_errors(references, hypotheses, unit).tolist() == counts.errors.tolist()
    mismatches = [sum(a != b for a, b in alignment) for alignment in align(references, hypotheses, unit)]
    assert mismatches == counts.errors.tolist()
