"""Decoding whole sets, shard by shard: the stored n-best lists, and stage 4."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from jsa_asr import ranks
from jsa_asr.console import progress_bar
from jsa_asr.constants import FRAMES_PER_SECOND
from jsa_asr.data import kaldi
from jsa_asr.data.batching import by_length, entries
from jsa_asr.decoding.candidates import backbone_lists, joint_lists
from jsa_asr.decoding.config import MODES, Tuning
from jsa_asr.decoding.modes import decode
from jsa_asr.decoding.panel import Panel
from jsa_asr.decoding.tuning import cautious, tune_decoding
from jsa_asr.experts.batch import Batch
from jsa_asr.experts.system import BACKBONE
from jsa_asr.formats import read_record, write_record
from jsa_asr.layout import Layout
from jsa_asr.pipeline.choices import read_tuning
from jsa_asr.pipeline.config import Config
from jsa_asr.pipeline.loading import Job
from jsa_asr.store.nbest import part_of


def decode_set(
    job: Job, name: str, source: str | None, folder: Path, work: Callable[[Panel], Sequence[Any]]
) -> list[Path]:
    """Keep what `work` gives for each utterance under `folder`, in a part for each shard. Finished parts stay."""
    cache, store = job.features(name), job.nbest(source, name)
    parts = [part_of(folder, shard) for shard in cache]
    finished = ranks.gather([part.exists() for part in parts])[0]
    with progress_bar(f"decoding {name}", cache.frames) as bar:
        for ref, part, done in zip(cache.shards, parts, finished, strict=True):
            if done:
                bar.update(ref.size)
                continue
            results: dict[str, Any] = {}
            planned = by_length(entries([cache.open(ref)]), job.config.decode.batch_seconds * FRAMES_PER_SECOND)
            for chosen in ranks.share(planned):
                batch = Batch.load(chosen).to(job.device.place)
                with torch.no_grad(), job.device.autocast():
                    results.update(zip(batch.ids, work(Panel(job.system, batch, store.read(chosen))), strict=True))
                bar.update(min(int(batch.frames.sum()) * ranks.count(), bar.total - bar.n))
            everyone = sorted(item for own in ranks.gather(results) for item in own.items())
            if ranks.leads():
                write_record(part, {"utterances": dict(everyone)})
    ranks.barrier()
    return parts


def read_parts(parts: Sequence[Path]) -> dict[str, Any]:
    return {id: result for part in parts for id, result in read_record(part)["utterances"].items()}


def _with_backbone_scores(panel: Panel, lists: Sequence[Sequence[str]]) -> list[dict[str, float]]:
    panel.scores(list(map(list, lists)), [BACKBONE])
    return [{text: known[text] for text in own} for own, known in zip(lists, panel.known[BACKBONE], strict=True)]


def backbone_nbest(config: Config, layout: Layout, name: str) -> None:
    """The backbone's own lists of a set, which every system starts from."""

    def work(panel: Panel) -> list[dict[str, float]]:
        return _with_backbone_scores(panel, backbone_lists(panel, config.pretrain.channel))

    decode_set(Job(config, layout, []), name, None, layout.nbest("backbone", name), work)


def joint_nbest(config: Config, layout: Layout, name: str) -> None:
    """The lists of all stage 2's experts under the target, so that stage 3 seldom has to ask the backbone."""
    tuning = read_tuning(layout.pretrained("channel").weights, config.model)

    def work(panel: Panel) -> list[dict[str, float]]:
        weights = {**tuning.joint, **tuning.target}
        return _with_backbone_scores(
            panel, list(map(list, joint_lists(panel, tuning.search, weights, config.pretrain.channel)))
        )

    decode_set(Job(config, layout, layout.models("supervised")), name, "backbone", layout.nbest("joint", name), work)


def _starting_tuning(job: Job, name: str) -> Tuning:
    if job.system.config.proposal.kind == "none":
        return Tuning(joint=cautious(job.system.names))
    folder = job.layout.pretrained("channel") if name == "supervised" else job.layout.system(name)
    trained = read_tuning(folder.weights, job.config.model)
    return Tuning(search=trained.search, joint=trained.joint)


def system(config: Config, layout: Layout, name: str) -> None:
    """Stage 4: tune a system on dev, then decode dev and test in every mode."""
    job = Job(config, layout, layout.models(name), name)
    source = None if name == "finetuned" else "backbone"  # it searches for itself
    if ranks.gather(layout.decoding_weights(name).exists())[0]:
        tuning = read_tuning(layout.decoding_weights(name), config.model)
    else:
        tuning = _starting_tuning(job, name)
        if dev := job.dev(source):
            tuning = tune_decoding(dev, job.system, tuning, config.decode)
        if ranks.leads():
            write_record(layout.decoding_weights(name), tuning.model_dump())

    def work(panel: Panel, rough: bool) -> list[tuple[str, ...]]:
        return list(zip(*(decode(panel, mode, tuning, config.decode, rough) for mode in MODES), strict=True))

    for set_name in filter(layout.has, ("dev", "test")):
        rough = set_name == "dev" and layout.has("test")  # no choice and no conclusion then rests on its greedy mode
        parts = decode_set(job, set_name, source, layout.decode(name) / "parts", partial(work, rough=rough))
        if ranks.leads():
            # An utterance whose audio could not be read has no words, so that its reference counts as deleted.
            texts = dict.fromkeys(kaldi.read_text(layout.transcripts(set_name)), [""] * len(MODES)) | read_parts(parts)
            for number, mode in enumerate(MODES):
                path = layout.decode(name) / mode / set_name / "text"
                kaldi.write_text(path, {id: own[number] for id, own in texts.items()})
