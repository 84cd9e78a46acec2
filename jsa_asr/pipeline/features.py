"""Stage 1: each set's feature cache, which is made and resumed shard by shard."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import xxhash

from jsa_asr import ranks
from jsa_asr.backbones.frontend import Frontend
from jsa_asr.backbones.whitening import Whitening
from jsa_asr.console import progress_bar, say
from jsa_asr.constants import SAMPLE_RATE
from jsa_asr.data import kaldi
from jsa_asr.data.audio import AudioError, AudioReader
from jsa_asr.data.batching import prefetched
from jsa_asr.data.utterance import Utterance
from jsa_asr.errors import UserError
from jsa_asr.experts.system import backbone_of
from jsa_asr.files import checksum
from jsa_asr.formats import read_record, write_record
from jsa_asr.layout import STAMP, Layout
from jsa_asr.pipeline.choices import chosen_model
from jsa_asr.pipeline.config import Config
from jsa_asr.pipeline.loading import device_of
from jsa_asr.pipeline.stamps import content_digests, file_digests
from jsa_asr.store.features import MANIFEST, write_features
from jsa_asr.store.manifest import Manifest, remove_unlisted
from jsa_asr.store.shards import ShardRef
from jsa_asr.training.config import RunConfig

_CHUNK_SECONDS = 300  # of audio in memory at once


def runs(utterances: Iterable[Utterance], seconds: float, most: float = np.inf) -> Iterator[list[Utterance]]:
    """Consecutive utterances, cut as soon as they reach `seconds` or number `most`."""
    run, total = [], 0.0
    for utterance in utterances:
        run.append(utterance)
        total += utterance.duration or 0
        if total >= seconds or len(run) >= most:
            yield run
            run, total = [], 0.0
    if run:
        yield run


def waveforms_of(utterances: Iterable[Utterance], allow_shell: bool) -> Iterator[dict[str, np.ndarray]]:
    with AudioReader(allow_shell) as reader:
        for chunk in runs(utterances, _CHUNK_SECONDS):
            read = {}
            for utterance in chunk:
                try:
                    read[utterance.id] = reader.read(utterance)
                except AudioError as error:
                    say(f"Left out {error}", every_rank=True)
            yield read


def _partition(utterances: Sequence[Utterance], record: Path, config: RunConfig) -> list[list[Utterance]]:
    """An id stays in the shard that `record` first gave it, and so keeps its chain. New ids make new shards."""
    free = {utterance.id: utterance for utterance in utterances}
    known = read_record(record)["shards"] if record.exists() else []
    kept = [[free.pop(id) for id in ids.split(" ") if id in free] for ids in known]
    new = list(runs(free.values(), 60 * config.shard_minutes, config.shard_utterances))
    ranks.barrier()
    if new and ranks.leads():
        write_record(record, {"shards": known + [" ".join(utterance.id for utterance in shard) for shard in new]})
    return [*filter(None, kept), *new]


def _source(utterances: Sequence[Utterance], fingerprint: str, layout: Layout) -> str:
    """Audio that stage 0 writes is known by its content, since each run of that stage writes it anew."""
    places = [(u.id, u.audio, u.start, u.end, u.channel) for u in utterances]
    paths = [Path(name) for name in dict.fromkeys(u.audio for u in utterances) if not name.endswith("|")]
    ours = layout.data.absolute()
    audio = file_digests(path for path in paths if not path.is_relative_to(ours))
    audio |= content_digests(ours, (path for path in paths if path.is_relative_to(ours)))
    return xxhash.xxh3_64_hexdigest(repr((fingerprint, places, audio)).encode())


def _fingerprint(config: Config, layout: Layout) -> str:
    """Of all that the features depend on but the audio. Without an output it is format 1's, whose shards then stay."""
    model = chosen_model(config, layout)
    frontend = config.model.frontend.model_dump(exclude={"registers"})
    settings = {f"model.frontend.{key}": value for key, value in frontend.items()} | {"model.proposal.kind": "hybrid"}
    if model.recogniser.enabled and not model.recogniser.model:
        settings["output"] = model.recogniser.language
    return xxhash.xxh3_64_hexdigest(repr((checksum(layout.whitening), settings)).encode())


def extract(config: Config, layout: Layout, name: str) -> None:
    folder = layout.features(name)
    fingerprint = _fingerprint(config, layout)
    shards = _partition(kaldi.read_dir(layout.data / name), layout.partition(name), config.run)
    sources = [_source(shard, fingerprint, layout) for shard in shards]
    # A finished shard has a manifest of its own until the set's manifest lists it.
    manifests = [*folder.glob(MANIFEST), *folder.glob("part-*.json")]
    done = {shard.source: shard for path in manifests for shard in Manifest.read(path).shards}
    missing = [(shard, source) for shard, source in zip(shards, sources, strict=True) if source not in done]
    ranks.barrier()
    made = _extract_shards(config, layout, folder, ranks.share(missing), fingerprint)
    done |= {shard.source: shard for shards_of_rank in ranks.gather(made) for shard in shards_of_rank}
    manifest = Manifest(fingerprint, tuple(done[source] for source in sources if source in done))
    if not manifest.shards:
        raise UserError(f"{layout.data / name}: none of this audio can be read; mend it as the lines above say")
    if ranks.leads():
        manifest.write(folder / MANIFEST)
        remove_unlisted(folder, [MANIFEST, STAMP, *(shard.name for shard in manifest.shards)])


def _extract_shards(
    config: Config, layout: Layout, folder: Path, shards: Sequence[tuple[list[Utterance], str]], fingerprint: str
) -> list[ShardRef]:
    if not shards:
        return []
    device = device_of(config)
    model = chosen_model(config, layout)
    whitening = Whitening.load(layout.whitening, device)
    frontend = Frontend(backbone_of(model), model.frontend.layers or (), whitening, device)
    frontend.backbone.to(device.place)
    made = []
    with progress_bar(f"features of {folder.name}", sum(u.duration or 0 for shard, _ in shards for u in shard)) as bar:
        for utterances, source in shards:
            streams: dict[str, dict[str, np.ndarray]] = {}
            for chunk in prefetched(waveforms_of(utterances, config.corpus.allow_shell)):
                streams.update(zip(chunk, frontend(list(chunk.values())), strict=True))
                bar.update(min(sum(map(len, chunk.values())) / SAMPLE_RATE, bar.total - bar.n))
            if streams:
                made.append(write_features(folder, streams, source))
                Manifest(fingerprint, (made[-1],)).write(folder / f"part-{source}.json")
    return made
