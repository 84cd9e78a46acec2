import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jsa_asr.data.batching import Position, Walk
from jsa_asr.errors import UserError
from jsa_asr.store.features import FEATURES, MANIFEST, FeatureCache, write_features
from jsa_asr.store.latents import LatentShard, LatentStore
from jsa_asr.store.manifest import Manifest


def latent_shard(ids, tokens):
    return LatentShard(ids, [np.array(own, np.int32) for own in tokens], {"visits": np.arange(len(ids))})


def committed(folder, *shards):
    store = LatentStore(folder, None, "tokens")
    store.adopt(map(store.write, shards))
    return store, store.commit()


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.lists(st.integers(0, 70_000), max_size=5), min_size=1, max_size=5))
def test_latents_round_trip(tmp_path_factory, tokens):
    folder, ids = tmp_path_factory.mktemp("store"), [f"../žluť{number}" for number in range(len(tokens))]
    (shard,) = LatentStore(folder, committed(folder, latent_shard(ids, tokens))[1])
    assert (shard.ids, [own.tolist() for own in shard.tokens]) == (ids, tokens)
    assert shard.columns["visits"].tolist() == list(range(len(ids)))


def test_a_generation_stands_until_it_is_removed(tmp_path):
    store, old = committed(tmp_path, latent_shard(["a"], [[1]]), latent_shard(["b"], [[2]]))
    store.adopt([store.write(latent_shard(["a"], [[3, 4]]))])
    new = store.commit()

    def read(manifest):
        return {shard.ids[0]: shard.tokens[0].tolist() for shard in LatentStore(tmp_path, manifest)}

    assert read(old) == {"a": [1], "b": [2]}
    store.remove_old_generations(new)
    assert read(new) == {"a": [3, 4], "b": [2]}
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("fault", ["flipped", "missing", "foreign"])
def test_a_bad_shard_is_named_and_never_read(tmp_path, fault):
    store, _ = committed(tmp_path, latent_shard(["a"], [[1]]), latent_shard(["b"], [[2]]))
    bad, good = (tmp_path / shard.name for shard in store.shards.values())
    if fault == "missing":
        bad.unlink()
    else:
        bad.write_bytes(good.read_bytes() if fault == "foreign" else bad.read_bytes()[:-1] + b"\x07")
    with pytest.raises(UserError, match=bad.name):
        list(store)


def test_another_tokenizer_and_a_newer_format_are_refused(tmp_path):
    _, manifest = committed(tmp_path, latent_shard(["a"], [[1]]))
    with pytest.raises(UserError, match="another tokenizer"):
        LatentStore(tmp_path, manifest, "other tokens")
    (tmp_path / manifest).write_text(json.dumps(json.loads((tmp_path / manifest).read_text()) | {"format": 99}))
    with pytest.raises(UserError, match=r"format 99.*upgrade"):
        LatentStore(tmp_path, manifest)


@pytest.fixture
def cache(tmp_path):
    def utterances(shard):
        return {f"{shard}-{n}": {FEATURES: np.full((1 + 7 * n % 23, 2), n, np.int8)} for n in range(10 + shard)}

    Manifest("", tuple(write_features(tmp_path, utterances(shard), "") for shard in range(5))).write(
        tmp_path / MANIFEST
    )
    return FeatureCache(tmp_path)


def two_epochs(walk, start):
    for step in walk.steps(start):
        yield [entry.id for entry in step.entries], step.after
        if step.after == Position(2):
            return


def test_an_epoch_visits_each_utterance_once_within_the_budget(cache):
    seen = []
    for step in Walk(cache, budget=50, window=2, seed=0, without={"0-3"}).steps(Position()):
        assert len(step.entries) * max(entry.frames for entry in step.entries) <= 50
        assert all(
            (entry.shard.read(entry.row) == np.full((entry.frames, 2), entry.row)).all() for entry in step.entries
        )
        seen += [entry.id for entry in step.entries]
        if step.after.epoch:
            break
    assert sorted([*seen, "0-3"]) == sorted(id for shard in cache for id in shard.ids)


def test_a_walk_resumes_from_any_position(cache):
    walk = Walk(cache, budget=50, window=2, seed=0)
    whole = list(two_epochs(walk, Position()))
    for number, (_, after) in enumerate(whole[:-1]):
        assert list(two_epochs(walk, after)) == whole[number + 1 :]


def test_light_modules_import_no_torch():
    modules = "jsa_asr.cli, jsa_asr.store.latents, jsa_asr.pipeline.run, jsa_asr.evaluation.results"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'torch' not in sys.modules"], check=True)


def test_frames_that_lie_transposed_in_memory_are_stored_in_order(tmp_path):
    frames = np.arange(12, dtype=np.int8).reshape(3, 4).T
    Manifest("", (write_features(tmp_path, {"a": {FEATURES: frames}}, ""),)).write(tmp_path / MANIFEST)
    (shard,) = FeatureCache(tmp_path)
    assert shard.read(0).tolist() == frames.tolist()
