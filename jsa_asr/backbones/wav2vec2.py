"""wav2vec2, HuBERT, WavLM and MMS. One utterance at a time, since their group norm would see padding."""

from collections.abc import Sequence
from pathlib import Path

import langcodes
import numpy as np
lazy import transformers

from jsa_asr.backbones.base import SAMPLES_PER_FRAME, Backbone, Encoding, frame_count, standardised
from jsa_asr.backbones.loading import load_model, load_pretrained
from jsa_asr.constants import SAMPLE_RATE
from jsa_asr.errors import UserError

ANY_LANGUAGE = "und"  # of a CTC head that does not say which it knows


class Wav2Vec2(Backbone):
    def __init__(self, model: str, language: str | None) -> None:
        super().__init__()
        self.name, self.language = model, language
        self.extractor = load_pretrained(transformers.AutoFeatureExtractor, model)
        if self.extractor.model_input_names[0] != "input_values":
            raise UserError(f"{model}: does not read waveforms; give a wav2vec2, HuBERT, WavLM or MMS model")
        self.adapter = {"target_lang": language} if language not in (None, ANY_LANGUAGE) else {}
        loader = transformers.AutoModelForCTC if language else transformers.AutoModel
        self.model = load_model(loader, model, optional=("masked_spec_embed", "lm_head"))
        if self.adapter:
            self.model.load_adapter(language, use_safetensors=True)
        self.depth, self.width = self.model.config.num_hidden_layers, self.model.config.hidden_size

    @classmethod
    def find_language(cls, model: str, given: str | None, sample: Sequence[np.ndarray]) -> str | None:
        architectures = load_pretrained(transformers.AutoConfig, model).architectures or []
        if not any(name.endswith("ForCTC") for name in architectures):
            return None
        vocabulary = load_pretrained(transformers.AutoTokenizer, model).vocab
        adapters = [name for name, tokens in vocabulary.items() if isinstance(tokens, dict)]
        if not adapters:
            return ANY_LANGUAGE
        if given and given not in adapters and langcodes.tag_is_valid(given):
            given = langcodes.get(given).to_alpha3()
        return given if given in adapters else None

    def forward(self, waveforms: Sequence[np.ndarray], layers: Sequence[int]) -> list[Encoding]:
        """An output is the CTC head's logits."""
        return [self._encode(waveform, layers) for waveform in waveforms]

    def _encode(self, waveform: np.ndarray, layers: Sequence[int]) -> Encoding:
        # The convolutions see 400 samples and step by 320.
        padded = np.pad(waveform, (0, frame_count(waveform) * SAMPLES_PER_FRAME + 80 - len(waveform)))
        samples = self.extractor(padded, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_values
        found = self.model(samples.to(self.model.device), output_hidden_states=True)
        chosen = standardised([found.hidden_states[n][0] for n in layers])
        return Encoding(chosen, found.logits[0] if self.language else None)

    def save(self, folder: Path) -> None:
        self.extractor.save_pretrained(folder)
        self.model.save_pretrained(folder)
