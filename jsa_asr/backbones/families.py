"""Building a backbone of any family."""

from collections.abc import Sequence

lazy import transformers

from jsa_asr.backbones.base import Backbone
from jsa_asr.backbones.loading import load_pretrained
from jsa_asr.backbones.log_mel import LogMel
from jsa_asr.backbones.wav2vec2 import Wav2Vec2
from jsa_asr.backbones.whisper import Whisper

FAMILIES: dict[str, type[Backbone]] = {"whisper": Whisper, "wav2vec2": Wav2Vec2, "log_mel": LogMel}


def family_of(model: str) -> str:
    return "whisper" if load_pretrained(transformers.AutoConfig, model).model_type == "whisper" else "wav2vec2"


def build_backbone(family: str, model: str, registers: Sequence[int] | None, language: str | None) -> Backbone:
    """Frozen. With a `language`, it has its own recogniser."""
    if family == "log_mel":
        return LogMel()
    backbone = Whisper(model, registers, language) if family == "whisper" else Wav2Vec2(model, language)
    return backbone.requires_grad_(False).eval()
