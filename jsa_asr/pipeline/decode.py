"""Stage 4: tune a system's decoding weights on dev, then decode dev and test in every mode, shard by shard."""

from pathlib import Path

from jsa_asr import files, ranks
from jsa_asr.console import progress
from jsa_asr.constants import FRAMES_PER_SECOND
from jsa_asr.data import kaldi
from jsa_asr.data.batching import by_length, entries
from jsa_asr.evaluation.config import MODES, DecodingWeights
from jsa_asr.evaluation.decoding import decode
from jsa_asr.formats import read_record, write_record
from jsa_asr.layout import Layout
from jsa_asr.models.batch import Batch
from jsa_asr.pipeline.config import Config
from jsa_asr.pipeline.loading import device_of, load_dev, load_models, load_weights
from jsa_asr.store.features import FeatureCache, FeatureShard


def system(config: Config, layout: Layout, name: str) -> None:
    device = device_of(config)
    models = load_models(config, layout, layout.models(name), device)
    if ranks.gather(layout.decoding_weights(name).exists())[0]:
        weights = DecodingWeights(**read_record(layout.decoding_weights(name)))
    else:
        dev = load_dev(config, layout, device)
        weights = DecodingWeights(search=config.decode.weights, guided=config.decode.guided)
        if dev and name != "pretrained":
            trained = load_weights(layout.system(name))
            weights = DecodingWeights(search=trained.search, guided=trained.guided or weights.guided)
        if dev:
            weights = dev.tune_decoding(models, weights, config.decode)
        if ranks.leads():
            write_record(layout.decoding_weights(name), weights.model_dump())

    def decode_shard(shard: FeatureShard, part: Path) -> None:
        texts: dict[str, list[str]] = {}  # an utterance's text in each mode
        planned = by_length(entries([shard]), config.decode.batch_seconds * FRAMES_PER_SECOND)
        for batch in map(Batch.load, progress(ranks.share(planned), f"decoding with {name}")):
            with device.autocast():
                decoded = decode(models, batch.to(device.place), MODES, weights, config.decode)
            texts |= {
                id: [models.proposal.text(decoded[mode][row]) for mode in MODES] for row, id in enumerate(batch.ids)
            }
        everyone = ranks.gather(texts)
        if ranks.leads():
            files.write_json(part, {id: text for own in everyone for id, text in own.items()})

    for set_name in filter(layout.has, ("dev", "test")):
        cache = FeatureCache(layout.features(set_name))
        parts = {layout.decode(name) / "parts" / f"{shard.checksum}.json": shard for shard in cache.shards}
        for part in ranks.gather([part for part in parts if not part.exists()])[0]:
            decode_shard(cache.open(parts[part]), part)
        if ranks.leads():
            # An utterance whose audio could not be read has no words, so that its reference counts as deleted.
            texts = dict.fromkeys(kaldi.read_text(layout.transcripts(set_name)), [""] * len(MODES))
            for part in parts:
                texts |= files.read_json(part)
            for number, mode in enumerate(MODES):
                kaldi.write_text(
                    layout.decode(name) / mode / set_name / "text", {id: own[number] for id, own in texts.items()}
                )
