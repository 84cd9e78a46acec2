"""The latents as transcripts of the unlabelled audio, with confidences."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import torch

from jsa_asr import files
from jsa_asr.console import progress, say
from jsa_asr.constants import FRAMES_PER_SECOND
from jsa_asr.data import kaldi
from jsa_asr.data.batching import by_length, entries
from jsa_asr.data.tokenizer import Tokenizer
from jsa_asr.data.utterance import Utterance, counted
from jsa_asr.errors import UserError
from jsa_asr.evaluation.candidates import Candidates
from jsa_asr.evaluation.confidence import readings
from jsa_asr.layout import Layout
from jsa_asr.models.batch import Batch
from jsa_asr.models.bundle import build_proposal
from jsa_asr.models.device import Device
from jsa_asr.models.proposals.base import Proposal
from jsa_asr.pipeline.latents import committed
from jsa_asr.pipeline.loading import load_models, load_weights
from jsa_asr.pipeline.recipes import load_config
from jsa_asr.store.features import FeatureCache
from jsa_asr.store.latents import LatentStore
from jsa_asr.training.chains import from_shard, shard_texts


@dataclass(frozen=True, slots=True)
class Inferred:
    utterance: Utterance  # with the latent as its text
    confidence: float


def _open(layout: Layout, system: str) -> tuple[Proposal, LatentStore]:
    """An untrained proposal is enough to turn tokens into text."""
    config = load_config(layout.config)
    generation = committed(layout, system)
    proposal = build_proposal(config.model, Tokenizer.load(layout.tokenizer), config.corpus.language)
    return proposal, LatentStore(layout.system(system).latents, generation, proposal.fingerprint)


def latent_texts(layout: Layout, system: str) -> Iterator[tuple[str, str]]:
    proposal, store = _open(layout, system)
    for shard in store:
        yield from shard_texts(proposal, shard).items()


def chain_of(layout: Layout, system: str, id: str) -> dict[str, Any]:
    """One utterance's state, and its chain's counters."""
    proposal, store = _open(layout, system)
    for shard in store:
        if id in shard.ids:
            chain = asdict(from_shard(shard)[shard.ids.index(id)])
            if (state := chain.pop("state")) is None:
                return {"id": id, "started": "no"} | chain
            return {
                "id": id,
                "started": "yes",
                "text": proposal.text(state),
                "tokens": " ".join(map(str, state)),
            } | chain
    raise UserError(
        f"{layout.system(system).latents}: has no chain for {id!r}; give an id of {layout.data / 'unlabelled'}"
    )


def infer(layout: Layout, system: str = "jsa") -> Iterator[Inferred]:
    """Each started chain's state. Stage 2's proposal judges it, which has not been trained on it."""
    config = load_config(layout.config)
    generation = committed(layout, system)
    device = Device.choose(config.run.ngpu != 0, config.run.mixed_precision)
    models = load_models(config, layout, layout.models("supervised"), device)
    store = LatentStore(layout.system(system).latents, generation, models.proposal.fingerprint)
    weights, decode = load_weights(layout.pretrained("channel")), config.decode
    utterances = {utterance.id: utterance for utterance in kaldi.read_dir(layout.data / "unlabelled")}
    cache = FeatureCache(layout.features("unlabelled"), store.shards)
    for shard in progress(cache, "confidences", len(cache.shards)):
        texts = shard_texts(models.proposal, store.read(shard.key))
        started = [entry for entry in entries([shard]) if entry.id in texts and entry.id in utterances]
        for planned in by_length(started, decode.batch_seconds * FRAMES_PER_SECOND):
            batch = Batch.load(planned).to(device.place)
            with torch.no_grad(), device.autocast():
                encoded = models.proposal.encode(batch)
                found = Candidates.search(models, batch, encoded, weights.search, decode.beam, decode.nbest)
                others = readings(models, found, found.terms(models, ()), {})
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
