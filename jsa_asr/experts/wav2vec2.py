"""The CTC head of a wav2vec2 checkpoint as an expert. Its letters are mapped to our tokens."""

import tempfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
lazy import transformers

from jsa_asr import files
from jsa_asr.backbones.loading import load_pretrained
from jsa_asr.backbones.wav2vec2 import Wav2Vec2
from jsa_asr.constants import BOUNDARY, UNKNOWN
from jsa_asr.data.text import normalise
from jsa_asr.experts.batch import Batch
from jsa_asr.experts.ctc import CtcExpert
from jsa_asr.experts.recogniser import Recogniser

_UNSPELT = 1e-6  # the probability, in every frame, of a token that the head cannot write


class Wav2Vec2Recogniser(Recogniser):
    backbone: Wav2Vec2

    @cached_property
    def letters(self) -> Any:
        """The head's tokenizer."""
        return load_pretrained(transformers.AutoTokenizer, self.backbone.name, **self.backbone.adapter)

    def load_format_1(self, tensors: Mapping[str, Tensor]) -> None:
        """It had a new head, for our tokens."""
        model, names = self.backbone.model, ["<pad>", "<unk>", *self.tokenizer.pieces[2:]]
        model.lm_head = nn.Linear(model.lm_head.in_features, len(names), device=model.device)
        model.config.update({"vocab_size": len(names), "pad_token_id": BOUNDARY})
        model.load_state_dict(tensors, strict=False)
        with tempfile.TemporaryDirectory() as folder:
            vocabulary = Path(folder, "vocab.json")
            files.write_json(vocabulary, {name.replace(" ", "|"): token for token, name in enumerate(names)})
            self.letters = transformers.Wav2Vec2CTCTokenizer(str(vocabulary), bos_token=None, eos_token=None)

    def _spelt(self, token: int) -> str:
        name = self.letters.convert_ids_to_tokens(token)
        if name == self.letters.word_delimiter_token:
            return " "
        # Between two digits, a text keeps its apostrophes and marks.
        return "" if name in self.letters.all_special_tokens else normalise(f"0{name}0")[1:-1]

    def expert(self, batch: Batch) -> CtcExpert:
        probs = nn.utils.rnn.pad_sequence(self.outputs(batch), batch_first=True).float().softmax(2)
        ours = {piece: token for token, piece in enumerate(self.tokenizer.pieces)} | {"": BOUNDARY}
        tokens = torch.tensor([ours.get(self._spelt(token), UNKNOWN) for token in range(probs.shape[2])])
        mapped = probs.new_full((*probs.shape[:2], self.tokenizer.size), _UNSPELT)
        return CtcExpert(mapped.index_add_(2, tokens.to(probs.device), probs).log(), batch.frames, self.tokenizer)

    def save(self, folder: Path) -> None:
        self.backbone.save(folder)
        self.letters.save_pretrained(folder)
        if self.backbone.adapter:
            adapter = {name: weight.detach() for name, weight in self.backbone.model._get_adapters().items()}
            safetensors.torch.save_file(adapter, folder / f"adapter.{self.backbone.language}.safetensors")
