"""Killing runs of a small smoke experiment, for the tests and for benchmarks/kills.py."""

import os
import subprocess
import sys
import time

from experiments import chains, tensors

SMALL = [
    "--recipe=smoke",
    "--ngpu=0",
    "corpus.options={unlabelled: 40, dev: 8, test: 8}",
    "run={checkpoint_seconds: 0, shard_utterances: 12}",
    "pretrain={proposal: {min_steps: 60, searches: 1}, prior: {steps: 5}, channel: {min_steps: 10}}",
    "jsa={epochs: 2, window: 2, batch_seconds: 6, finishing_steps: 3, searches: 2}",
    "decode.searches=2",
]


def start(expdir, *arguments, **options):
    command = [sys.executable, "-m", "jsa_asr", "run", f"--expdir={expdir}", *arguments]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=environment, **options
    )


def finish(expdir, *arguments):
    process = start(expdir, *arguments)
    _, messages = process.communicate()
    assert process.returncode == 0, messages
    return messages


def wait_until(process, condition):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)


def outcome(expdir, systems=2):
    """Every learned weight, latent and transcript."""
    models = {str(path.relative_to(expdir)): tensors(path) for path in expdir.glob("**/model.safetensors")}
    decoded = {str(path.relative_to(expdir)): path.read_text() for path in expdir.glob("decode/**/text")}
    assert len(models) == 4 and len(decoded) == 6 * systems
    return models, tensors(expdir / "jsa/checkpoint.safetensors"), chains(expdir), decoded
