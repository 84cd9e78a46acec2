"""wav2vec2, HuBERT, WavLM or MMS as the proposal: fine-tuned with CTC, under a new output layer for our tokens."""

import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from jsa_asr import files
from jsa_asr.constants import BOUNDARY, SAMPLE_RATE, UNKNOWN
from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.errors import UserError
from jsa_asr.jsa import State
from jsa_asr.models.batch import Batch, upload, within
from jsa_asr.models.noise import Noise
from jsa_asr.models.pretrained import load_pretrained, load_weights
from jsa_asr.models.proposals.base import Proposal
from jsa_asr.models.proposals.config import Wav2Vec2Config
from jsa_asr.models.proposals.ctc import CtcOutput, frames_needed
from jsa_asr.models.proposals.waveforms import from_pcm, masked, to_pcm
from jsa_asr.search.config import SearchWeights
from jsa_asr.search.guide import Guide
from jsa_asr.search.hypothesis import Hypothesis
from jsa_asr.search.ngram import Ngram

_KINDS = ("wav2vec2", "hubert", "wavlm")  # MMS is a wav2vec2
_RECEPTIVE_FIELD = 400  # samples; it costs up to two frames at the ends
_NEVER = -30.0  # a logit


class Wav2Vec2Proposal(Proposal[CtcOutput]):
    def __init__(self, tokenizer: Tokenizer, config: Wav2Vec2Config) -> None:
        from transformers import AutoConfig, AutoFeatureExtractor, AutoModelForCTC

        super().__init__(tokenizer)
        self.config = config
        stored = load_pretrained(AutoConfig, config.model)
        if stored.model_type not in _KINDS or getattr(stored, "add_adapter", False):
            raise UserError(f"{config.model}: is not a plain wav2vec2, HuBERT, WavLM or MMS model; give one of those")
        self.extractor = load_pretrained(AutoFeatureExtractor, config.model)
        self.model = load_weights(
            AutoModelForCTC,
            config.model,
            optional=("lm_head", "masked_spec_embed"),
            vocab_size=stored.vocab_size or tokenizer.size,
            layerdrop=0.0,
        )
        if getattr(stored, "jsa_asr_tokenizer", None) != tokenizer.fingerprint:
            self._replace_output_layer()
        self.model.base_model.feature_extractor._freeze_parameters()
        if hasattr(self.model.base_model, "masked_spec_embed"):
            # Unused, since masks are zeros here, and left uninitialised by a checkpoint that lacks it.
            self.model.base_model.masked_spec_embed.requires_grad_(False).nan_to_num_()
        if config.gradient_checkpointing:
            self.model.gradient_checkpointing_enable({"use_reentrant": False})

    def _replace_output_layer(self) -> None:
        self.model.lm_head = nn.Linear(self.model.lm_head.in_features, self.tokenizer.size)
        self.model.lm_head.bias.data[UNKNOWN] = _NEVER  # no transcript has it
        ours = {"vocab_size": self.tokenizer.size, "pad_token_id": BOUNDARY, "bos_token_id": None, "eos_token_id": None}
        self.model.config.update(ours | {"jsa_asr_tokenizer": self.tokenizer.fingerprint})

    def prepare(self, waveforms: Sequence[np.ndarray]) -> list[np.ndarray]:
        return list(map(to_pcm, waveforms))

    def fits(self, state: State, frames: int) -> bool:
        return frames_needed(state) <= max(1, frames - 2)

    @torch.no_grad()
    def _convolved(self, pcm: np.ndarray) -> Tensor:
        """[frames, channels]. One utterance at a time, since the convolutions' group norm would see padding."""
        waveform = np.pad(from_pcm(pcm), (0, max(0, _RECEPTIVE_FIELD - len(pcm))))
        samples = self.extractor(waveform, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_values
        return self.model.base_model.feature_extractor(samples.to(self.model.device))[0].T

    def encode(self, batch: Batch, noise: Noise | None = None) -> CtcOutput:
        base, rows = self.model.base_model, list(map(self._convolved, batch.inputs))
        frames = torch.tensor([len(row) for row in rows])
        x = base.feature_projection(nn.utils.rnn.pad_sequence(rows, batch_first=True))
        x = x[0] if isinstance(x, tuple) else x  # HuBERT alone returns nothing beside it
        if noise:
            x = masked(x, noise, self.config.masking)
        hidden = base.encoder(x, attention_mask=upload(within(frames, x.shape[1]), x.device)).last_hidden_state
        logits = self.model.lm_head(self.model.dropout(hidden)).float()
        # The frames that the convolutions lose become sure blanks, so that ours match the features' one to one.
        size = batch.features.shape[1]
        blank = torch.where(torch.arange(logits.shape[2], device=x.device) == BOUNDARY, 0.0, _NEVER)
        padded = nn.functional.pad(logits, (0, 0, 0, size - logits.shape[1]))
        return CtcOutput(
            padded.where(upload(within(frames, size), x.device)[..., None], blank).log_softmax(2), batch.frames
        )

    def loss(self, encoded: CtcOutput, states: Sequence[State], noise: Noise) -> Tensor:
        return -encoded.score(range(len(states)), states)

    def draw(self, encoded: CtcOutput, count: int, rngs: Sequence[random.Random]) -> list[list[State]]:
        return encoded.draw(count, rngs)

    def score(self, encoded: CtcOutput, rows: Sequence[int], states: Sequence[State]) -> Tensor:
        return encoded.score(rows, states)

    def greedy(self, encoded: CtcOutput) -> list[State]:
        return encoded.greedy()

    def search(
        self,
        encoded: CtcOutput,
        ngram: Ngram,
        weights: SearchWeights,
        beam: int,
        nbest: int,
        guide: Guide | None = None,
    ) -> list[list[Hypothesis]]:
        return encoded.search(ngram, weights, beam, nbest, self.separator)

    def frame_posteriors(self, encoded: CtcOutput) -> CtcOutput:
        return encoded

    def export_pretrained(self, folder: Path) -> bool:
        from transformers import Wav2Vec2CTCTokenizer, Wav2Vec2Processor

        self.model.save_pretrained(folder)
        names = ["<pad>", "<unk>", *(piece.replace(" ", "|") for piece in self.tokenizer.pieces[2:])]
        files.write_json(folder / "vocab.json", {name: token for token, name in enumerate(names)})
        letters = Wav2Vec2CTCTokenizer(str(folder / "vocab.json"), bos_token=None, eos_token=None)
        Wav2Vec2Processor(self.extractor, letters).save_pretrained(folder)
        return True
