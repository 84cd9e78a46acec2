from collections import Counter

import pytest

from jsa_asr.constants import BOUNDARY
from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.layout import Layout
from jsa_asr.pipeline import prepare
from jsa_asr.pipeline.config import Config


@pytest.fixture
def layout(tmp_path):
    """A sorted text of 3,000 sentences and 12,000 tokens."""
    layout = Layout(tmp_path)
    layout.data.mkdir()
    layout.lm_text.write_text("".join(f"{letter * 3}\n" * 1000 for letter in "abc"))
    return layout


@pytest.mark.parametrize(("limit", "kept"), [(1200, 100), (12_000, 1000), (20_000, 1000)])
def test_a_text_over_the_limit_is_thinned_evenly_with_a_note(layout, capsys, limit, kept):
    config = Config(model={"ngram": {"max_tokens": limit}})
    tokens = Tokenizer.train(["abc"], config.model.tokenizer)
    counts = Counter(prepare.language_text(config, layout, tokens).tolist())
    assert [counts[token] / 3 for token in tokens.encode("abc")] == pytest.approx([kept] * 3, abs=1)
    assert counts[BOUNDARY] == pytest.approx(3 * kept, abs=1)
    assert ("10.0% of the text" in capsys.readouterr().err) == (kept == 100)


def test_the_tokenizer_sees_the_end_of_a_long_text(layout, monkeypatch):
    monkeypatch.setattr(prepare, "_TOKENIZER_SENTENCES", 30)
    prepare.tokenizer(Config(), layout)
    assert set("abc") <= set(Tokenizer.load(layout.tokenizer).pieces)
