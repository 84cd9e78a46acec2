"""Running and comparing copies of the smoke experiment."""

import json
import shutil

import safetensors.numpy

from jsa_asr.layout import Layout
from jsa_asr.pipeline.recipes import build_config, override, read_yaml
from jsa_asr.pipeline.run import run
from jsa_asr.store.header import read_header
from jsa_asr.store.latents import LatentStore


def copy_of(experiment, target, without=("jsa", "decode")):
    """Its Kaldi directories still name the original's audio."""
    shutil.copytree(experiment, target)
    for name in without:
        shutil.rmtree(target / name)
    return target


def rerun(expdir, *assignments, **options):
    """In this process, with the saved config and `assignments`."""
    run(build_config([read_yaml(expdir / "config.yaml"), *map(override, assignments)]), Layout(expdir), **options)


def chains(expdir, system="jsa"):
    """Each id's tokens and counters."""
    folder = Layout(expdir).system(system)
    return {
        id: (shard.tokens[row].tolist(), {name: column[row].item() for name, column in shard.columns.items()})
        for shard in LatentStore(folder.latents, read_header(folder.checkpoint)["manifest"])
        for row, id in enumerate(shard.ids)
    }


def tensors(path):
    return {name: array.tobytes() for name, array in safetensors.numpy.load_file(path).items()}


def log(expdir, system="jsa"):
    return [json.loads(line) for line in (Layout(expdir).system(system).path / "log.jsonl").read_text().splitlines()]


def errors(expdir, mode="lm", measure="wer"):
    """By system, the mean over dev and test."""
    rows = [row for row in json.loads((expdir / "results.json").read_text()) if row["mode"] == mode]
    return {
        row["system"]: sum(other[measure] for other in rows if other["system"] == row["system"]) / 2 for row in rows
    }
