"""The time and peak memory of stage 3's epochs: supervised, pseudo-labelling and JSA, and JSA on copies of the audio.

    python benchmarks/epochs.py EXPDIR [COPIES]

Each runs in a process of its own from the experiment's stage 2, with no dev set, so that only training is timed.
The supervised epoch trains the proposal alone, on the unlabelled audio's true transcripts.
"""

import json
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

from jsa_asr.formats import write_record
from jsa_asr.layout import Layout
from jsa_asr.pipeline.launch import call
from jsa_asr.pipeline.recipes import build_config, override, read_yaml
from jsa_asr.store.features import FEATURES, MANIFEST, OUTPUT, FeatureCache, write_features
from jsa_asr.store.manifest import Manifest
from jsa_asr.store.nbest import NbestStore


def epoch(expdir: Path, system: str, copies: int, epochs: int) -> tuple[float, int]:
    """The last epoch's seconds, and the peak in MB."""
    with tempfile.TemporaryDirectory() as folder:
        layout = Layout(Path(folder))
        for name in (
            "tokenizer",
            "pretrain",
            "features/whitening",
            "features/labelled",
            "data/labelled",
            "data/unlabelled",
            "data/oracle",
        ):
            (layout.root / name).parent.mkdir(exist_ok=True)
            (layout.root / name).symlink_to(expdir.absolute() / name)
        shards, lists = [], Layout(expdir).nbest("joint", "unlabelled")
        for copy, shard in product(range(copies), FeatureCache(Layout(expdir).features("unlabelled"))):
            streams = [FEATURES, OUTPUT] if lists.exists() else [FEATURES]
            ids = {id + "'" * copy: row for row, id in enumerate(shard.ids)}
            rows = {id: {name: shard.read(row, name) for name in streams} for id, row in ids.items()}
            shards.append(write_features(layout.features("unlabelled"), rows, ""))
            if stored := NbestStore(lists if lists.exists() else None).read((shard, row) for row in ids.values()):
                part = layout.nbest("joint", "unlabelled") / Path(shards[-1].name).with_suffix(".json")
                write_record(part, {"utterances": dict(zip(ids, stored, strict=True))})
        Manifest("", tuple(shards)).write(layout.features("unlabelled") / MANIFEST)
        settings = [
            f"jsa={{epochs: {epochs}, min_steps: 0, finishing_steps: 0}}",
            "baselines={oracle: {learn: [proposal]}}",
        ]
        saved = read_yaml(expdir / "config.yaml") | {"baselines": {}}
        call(["train.system", system], build_config([saved, *map(override, settings)]), layout)
        *_, before, last = map(json.loads, (layout.root / system / "log.jsonl").read_text().splitlines())
    return last["seconds"] - before["seconds"], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def main() -> None:
    expdir, copies = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 10
    runs = [("supervised", "oracle", 1, 2), ("pseudo-labelling", "pseudo_label", 1, 2), ("JSA", "jsa", 1, 2)]
    for name, *arguments in runs + [(f"JSA, {copies} copies", "jsa", copies, 1)] * (copies > 1):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            seconds, megabytes = process.submit(epoch, expdir, *arguments).result()
        print(f"{name:<18}{seconds:7.1f} s an epoch, peak {megabytes} MB", flush=True)


if __name__ == "__main__":
    main()
