"""The prior p(h) from a frozen causal language model, mixed sentence by sentence with the n-gram.

The mixture is fitted on dev, so a model that does not know the language hands over to the n-gram.
"""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
lazy from transformers import AutoModelForCausalLM, AutoTokenizer

from jsa_asr.backbones.loading import load_model, load_pretrained
from jsa_asr.data.batching import pack
from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.device import upload
from jsa_asr.errors import UserError
from jsa_asr.experts.batch import pad_tokens, within
from jsa_asr.experts.config import HubPriorConfig
from jsa_asr.jsa import State
from jsa_asr.search.ngram import Ngram


class HubPrior(nn.Module):
    def __init__(self, tokenizer: Tokenizer, config: HubPriorConfig, ngram: Ngram) -> None:
        super().__init__()
        self.config, self.ngram = config, ngram
        self.pieces = [piece or "\ufffd" for piece in tokenizer.pieces]  # an unknown character is not free
        self.words = load_pretrained(AutoTokenizer, config.model)
        self.model = load_model(AutoModelForCausalLM, config.model).requires_grad_(False)
        if self.words.eos_token_id is None or not self.words.tokenize("a"):
            raise UserError(f"{config.model}: has no tokenizer with an end token; give a whole causal language model")
        self.shares = nn.Parameter(torch.full((2,), 0.5))  # of the language model and the n-gram

    def _language_model(self, texts: Sequence[State]) -> Tensor:
        """[texts]: -inf for one that is longer than the model's context."""
        end = self.words.eos_token_id
        start = end if self.words.bos_token_id is None else self.words.bos_token_id
        written = ["".join(self.pieces[token] for token in text).strip() for text in texts]
        rows = [(start, *ids, end) for ids in self.words(written, add_special_tokens=False).input_ids]
        context = getattr(self.model.config, "max_position_embeddings", torch.inf)
        order = sorted((i for i, row in enumerate(rows) if len(row) <= context), key=lambda i: len(rows[i]))
        scores = torch.full((len(rows),), -torch.inf, device=self.shares.device)
        for chosen in pack(order, lambda i: len(rows[i]), self.config.batch_tokens):
            # Padding comes last, where a causal model needs no mask for it.
            tokens, lengths = (upload(x, scores.device) for x in pad_tokens([rows[i] for i in chosen]))
            logits = self.model(tokens[:, :-2], use_cache=False).logits
            log_probs = logits.float().log_softmax(2).gather(2, tokens[:, 1:-1, None])[..., 0]
            scores[chosen] = (log_probs * within(lengths - 1, log_probs.shape[1])).sum(1)
        return scores

    def _both(self, texts: Sequence[State]) -> Tensor:
        """[texts, 2]: log-probabilities under each model."""
        counted = upload(self.ngram.log_probs(texts), self.shares.device)
        return torch.stack([self._language_model(texts), counted], 1)

    def forward(self, texts: Sequence[State]) -> Tensor:
        """log p(h), [texts]."""
        return (self._both(texts) + self.shares.log()).logsumexp(1)

    @torch.no_grad()
    def fit_shares(self, held_out: Sequence[State]) -> None:
        """Choose the mixture by EM."""
        log_probs = self._both(held_out)
        for _ in range(30):
            self.shares.copy_((log_probs + self.shares.log()).softmax(1).mean(0))

    def save(self, folder: Path) -> None:
        """Write what this class needs if `folder` is given as the model."""
        self.model.save_pretrained(folder)
        self.words.save_pretrained(folder)
