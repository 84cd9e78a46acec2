import pytest
import tiny_models
import torch

from jsa_asr.experts.config import HubPriorConfig
from jsa_asr.experts.hub_prior import HubPrior
from jsa_asr.experts.parameters import learned

SENTENCES = ["an ak", "ka na", "a", "ak an ka na an"]
TOKENIZER, NGRAM = tiny_models.letters_and_ngram(SENTENCES)


@pytest.fixture
def prior(tmp_path):
    config = HubPriorConfig(model=tiny_models.language_model(tmp_path / "model"), batch_tokens=24)
    with torch.no_grad():
        yield HubPrior(TOKENIZER, config, NGRAM)


def test_it_is_the_language_model_where_that_has_the_whole_share(prior):
    prior.shares.copy_(torch.tensor([1.0, 0.0]))
    texts, end, expected = [*SENTENCES, ""], prior.words.eos_token_id, []
    for text in texts:
        tokens = torch.tensor([[end, *prior.words(text).input_ids, end]])
        expected.append(-prior.model(tokens, labels=tokens).loss * (tokens.shape[1] - 1))
    torch.testing.assert_close(prior(list(map(TOKENIZER.encode, texts))), torch.stack(expected))


def test_a_text_longer_than_its_context_is_left_to_the_ngram(prior):
    text = TOKENIZER.encode("na " * 40)
    assert float(prior([text])) == pytest.approx(NGRAM.log_probs([text])[0] + float(prior.shares[1].log()))


def test_a_model_that_does_not_know_the_language_loses_its_share(prior):
    prior.fit_shares(list(map(TOKENIZER.encode, SENTENCES)))
    assert prior.shares.tolist() == pytest.approx([0, 1], abs=1e-3)
    assert list(learned(prior)) == ["shares"]


def test_it_loads_from_what_it_saves(prior, tmp_path):
    prior.save(tmp_path / "saved")
    again, texts = HubPrior(TOKENIZER, HubPriorConfig(model=str(tmp_path / "saved")), NGRAM), [TOKENIZER.encode("kk")]
    torch.testing.assert_close(again(texts), prior(texts))
