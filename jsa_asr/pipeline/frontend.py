"""Stage 1's choices, from one pass over a sample of the audio: the language, the layers and the whitening.

They are made once, so that audio can join later.
"""

import random
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from jsa_asr.backbones.base import Backbone
from jsa_asr.backbones.families import FAMILIES, build_backbone, family_of
from jsa_asr.backbones.frontend import encodings
from jsa_asr.backbones.whitening import Whitening
from jsa_asr.console import say
from jsa_asr.data import kaldi
from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.data.utterance import Utterance
from jsa_asr.device import Device
from jsa_asr.errors import UserError
from jsa_asr.formats import write_record
from jsa_asr.layout import Layout
from jsa_asr.pipeline.config import Config
from jsa_asr.pipeline.features import runs, waveforms_of
from jsa_asr.pipeline.loading import device_of
from jsa_asr.training.probe import CHOSEN, best_layers, probe, probed_layers

_SMALL_WIDTH = 768  # of whisper-small


def _sample(config: Config, layout: Layout) -> list[Utterance]:
    """Transcribed speech first, since only that can judge the layers."""
    shuffled = []
    for name in filter(layout.has, ("labelled", "unlabelled")):
        utterances = kaldi.read_dir(layout.data / name)
        shuffled += random.Random(0).sample(utterances, len(utterances))
    return sorted(next(runs(shuffled, config.model.frontend.whitening_seconds)), key=lambda u: (u.audio, u.start))


def _language(config: Config, layout: Layout, sample: Sequence[np.ndarray]) -> str | None:
    """The recogniser's code for the language, or None if there is no recogniser to use."""
    frontend, own = config.model.frontend, config.model.recogniser
    name, family = (own.model, family_of(own.model)) if own.model else (frontend.model, frontend.kind)
    given = own.language or config.corpus.language
    # Its text is spelt to the n-gram letter by letter.
    usable = own.enabled and family != "log_mel" and config.model.tokenizer.kind == "char"
    if language := FAMILIES[family].find_language(name, given, sample) if usable else None:
        say(f"{name} can transcribe this language ({language}), so its own recogniser is an expert.")
        if config.finetune.enabled and family != "whisper":
            raise UserError(f"{name}: only a Whisper can be fine-tuned; give one as --model, or use --recipe custom")
        return language
    cause = f"{name} cannot transcribe {given}" if given else f"{name} does not recognise the language"
    cause = cause if usable else "no pretrained recogniser is in use"
    if config.finetune.enabled:
        raise UserError(f"{cause}, so it cannot be fine-tuned; give the closest language that it has as --language")
    if not layout.has("labelled"):
        raise UserError(f"there is no transcribed speech to start from, and {cause}; give --labelled")
    if usable:
        say(f"{cause}, so only its encoder is used.{'' if given else ' If it should, give --language.'}")
    return None


def _layers(config: Config, backbone: Backbone) -> list[int]:
    """To encode: those asked for, or else those to choose from."""
    frontend = config.model.frontend
    if frontend.layers is None or frontend.kind == "log_mel":
        return probed_layers(backbone.depth)
    if not all(0 < abs(layer) <= backbone.depth for layer in frontend.layers):
        raise UserError(
            f"{frontend.model} has {backbone.depth} layers, so model.frontend.layers cannot be {frontend.layers}"
        )
    return [layer % (backbone.depth + 1) for layer in frontend.layers]


def _encoded(backbone: Backbone, sample: Sequence[np.ndarray], layers: Sequence[int], device: Device) -> list[Tensor]:
    parts: list[list[Tensor]] = [[] for _ in sample]
    with torch.no_grad(), device.autocast():
        for index, encoding in encodings(backbone, sample, layers, device.place):
            parts[index].append(encoding.layers.to("cpu", torch.float16))
    return [torch.cat(parts.pop(0)) for _ in sample]


def choose(config: Config, layout: Layout) -> None:
    frontend, device, utterances = config.model.frontend, device_of(config), _sample(config, layout)
    sample = {id: one for chunk in waveforms_of(utterances, config.corpus.allow_shell) for id, one in chunk.items()}
    with device.autocast():
        language = _language(config, layout, [*sample.values()])
        backbone = build_backbone(frontend.kind, frontend.model, frontend.registers, None).to(device.place)
    layers = _layers(config, backbone)
    encoded = dict(zip(sample, _encoded(backbone, [*sample.values()], layers, device), strict=True))

    chosen, losses = layers, {}
    if frontend.layers is None and len(layers) > CHOSEN:
        tokenizer, texts = Tokenizer.load(layout.tokenizer), {u.id: u.text for u in utterances if u.id in sample}
        known = {id: tokenizer.encode(text) for id, text in texts.items() if text}
        losses = dict(
            zip(layers, probe([encoded[id] for id in known], [*known.values()], tokenizer.size), strict=False)
        )
        # Without transcripts the backbone knows the language, and its upper layers are then the best.
        chosen = best_layers(losses) if losses else layers[-CHOSEN:]
        say(f"The features come from layers {', '.join(map(str, chosen))} of {backbone.depth}.")
    columns = [layers.index(layer) for layer in chosen]
    Whitening.fit(torch.cat([x[:, columns].flatten(1) for x in encoded.values()]).float(), frontend.width).save(
        layout.whitening
    )
    record = {
        "frontend": {"layers": chosen, "registers": list(backbone.registers)},
        "recogniser": {"enabled": language is not None, "language": language},
        "probe": losses,
    }
    write_record(layout.choices, record)
    if device.place.type == "cuda" and frontend.kind == "whisper" and backbone.width <= _SMALL_WIDTH:
        say("A GPU can afford a larger backbone, such as --model openai/whisper-large-v3-turbo.")
