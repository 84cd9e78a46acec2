"""The latents as transcripts of the unlabelled audio, with confidences."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import torch
lazy import transformers

from jsa_asr import files
from jsa_asr.backbones.families import family_of
from jsa_asr.backbones.loading import load_pretrained
from jsa_asr.console import progress, say
from jsa_asr.constants import FRAMES_PER_SECOND
from jsa_asr.data import kaldi
from jsa_asr.data.batching import by_length, entries
from jsa_asr.data.text import normalise
from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.data.utterance import Utterance, counted
from jsa_asr.decoding.modes import nbest
from jsa_asr.decoding.panel import Panel
from jsa_asr.errors import UserError
from jsa_asr.experts.batch import Batch
from jsa_asr.inference.confidence import readings
from jsa_asr.jsa import State
from jsa_asr.layout import Layout
from jsa_asr.pipeline.choices import read_tuning
from jsa_asr.pipeline.latents import committed
from jsa_asr.pipeline.loading import Job
from jsa_asr.pipeline.recipes import load_config
from jsa_asr.store.latents import LatentStore
from jsa_asr.training.chains import from_shard, shard_texts


@dataclass(frozen=True, slots=True)
class Inferred:
    utterance: Utterance  # with the latent as its text
    confidence: float


def _open(layout: Layout, system: str) -> tuple[Callable[[State], str], LatentStore]:
    """How to read the latents' tokens, and their store."""
    model, generation = load_config(layout.config).model, committed(layout, system)
    if model.proposal.kind == "none" and family_of(name := model.recogniser.model or "") == "whisper":
        words = load_pretrained(transformers.AutoTokenizer, name)  # format 1 kept Whisper's own tokens

        def text(state: State) -> str:
            return normalise(words.decode(state, skip_special_tokens=True))

        return text, LatentStore(layout.system(system).latents, generation)
    tokenizer = Tokenizer.load(layout.tokenizer)
    return tokenizer.decode, LatentStore(layout.system(system).latents, generation, tokenizer.fingerprint)


def latent_texts(layout: Layout, system: str) -> Iterator[tuple[str, str]]:
    text, store = _open(layout, system)
    for shard in store:
        yield from shard_texts(text, shard).items()


def chain_of(layout: Layout, system: str, id: str) -> dict[str, Any]:
    """One utterance's state, and its chain's counters."""
    text, store = _open(layout, system)
    for shard in store:
        if id in shard.ids:
            chain = asdict(from_shard(shard)[shard.ids.index(id)])
            if (state := chain.pop("state")) is None:
                return {"id": id, "started": "no"} | chain
            return {
                "id": id,
                "started": "yes",
                "text": text(state),
                "tokens": " ".join(map(str, state)),
            } | chain
    raise UserError(
        f"{layout.system(system).latents}: has no chain for {id!r}; give an id of {layout.data / 'unlabelled'}"
    )


def infer(layout: Layout, system: str = "jsa") -> Iterator[Inferred]:
    """Each started chain's state. Stage 2's proposal judges it, which has not been trained on it."""
    config = load_config(layout.config)
    text, store = _open(layout, system)
    job = Job(config, layout, layout.models("supervised"))
    tuning, device = read_tuning(layout.pretrained("channel").weights, config.model), job.device
    utterances = {utterance.id: utterance for utterance in kaldi.read_dir(layout.data / "unlabelled")}
    cache = job.features("unlabelled", store.shards)
    for shard in progress(cache, "confidences", len(cache.shards)):
        texts = shard_texts(text, store.read(shard.key))
        started = [entry for entry in entries([shard]) if entry.id in texts and entry.id in utterances]
        for planned in by_length(started, config.decode.batch_seconds * FRAMES_PER_SECOND):
            batch = Batch.load(planned).to(device.place)
            with torch.no_grad(), device.autocast():
                panel = Panel(job.system, batch)
                others = readings(panel, nbest(panel, "lm", tuning, config.decode))
            for id, own in zip(batch.ids, others, strict=True):
                yield Inferred(replace(utterances.pop(id), text=texts[id]), own.confidences(texts[id])[1])
    if utterances:
        say(
            f"Left out {counted(len(utterances), 'utterance')} whose chains have not started, such as {min(utterances)}"
        )


def export_latents(
    layout: Layout, system: str, out: Path, format: Literal["kaldi", "nemo"], min_confidence: float
) -> list[Inferred]:
    # Not even an earlier export is replaced: its transcripts may have been corrected since.
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise UserError(f"{out}: is there already; choose a new or empty folder")
    everything = sorted(infer(layout, system), key=lambda item: item.utterance.id)
    kept = [item for item in everything if item.confidence >= min_confidence]
    if not kept:
        best = max((item.confidence for item in everything), default=0)
        raise UserError(f"--min-confidence {min_confidence}: leaves no latent, the surest having {best:.3f}; lower it")
    if len(kept) < len(everything):
        say(
            f"Left out {len(everything) - len(kept):,} of {len(everything):,}, with a confidence under {min_confidence}"
        )
    with files.replacing_folder(out) as folder:
        (_write_kaldi if format == "kaldi" else _write_nemo)(folder, kept)
    if any(Path(item.utterance.audio).is_relative_to(layout.root.absolute()) for item in kept):
        say(f"{out}: names audio that lies in {layout.data}; keep that folder")
    return kept


def _write_kaldi(folder: Path, items: Sequence[Inferred]) -> None:
    kaldi.write_dir(folder, [item.utterance for item in items])
    kaldi.write_text(folder / "utt2conf", {item.utterance.id: f"{item.confidence:.4f}" for item in items})


def _write_nemo(folder: Path, items: Sequence[Inferred]) -> None:
    with (folder / "manifest.json").open("w", encoding="utf-8") as file:
        for item in items:
            u = item.utterance
            if u.audio.endswith("|"):
                raise UserError(f"{u.id}: its audio is a command, which NeMo cannot run; use --format kaldi")
            row: dict[str, Any] = {"id": u.id, "audio_filepath": u.audio, "duration": u.duration, "text": u.text}
            row |= {"speaker": u.speaker, "confidence": round(item.confidence, 4)}
            row |= {} if u.is_whole_recording else {"offset": u.start}
            row |= {} if u.channel is None else {"channel_selector": u.channel}
            file.write(json.dumps(row, ensure_ascii=False) + "\n")
