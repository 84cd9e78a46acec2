import runpy
from pathlib import Path

import numpy as np
import pytest

from jsa_asr.search.arpa import read_arpa
from jsa_asr.search.config import NgramConfig
from jsa_asr.search.kneser_ney import estimate

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def test_the_benchmark_gives_its_peer_the_same_model(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)  # as running a script there does
    write_arpa = runpy.run_path(str(BENCHMARKS / "beam_search.py"))["write_arpa"]
    pieces, rng = ["<blank>", "<unk>", "▁", "a", "b"], np.random.default_rng(0)
    ngram = estimate(np.append(rng.choice([0, 2, 3, 3, 3, 4], 500), 0), 5, NgramConfig(order=5), 2)
    write_arpa(ngram, pieces, tmp_path / "lm.arpa")
    probes = [tuple(rng.integers(2, 5, length).tolist()) for length in range(30)]
    read = read_arpa(tmp_path / "lm.arpa", pieces, lambda word: [1], 2)
    assert read.log_probs(probes) == pytest.approx(ngram.log_probs(probes), abs=1e-4)
