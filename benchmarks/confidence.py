"""Whether confidence means something: the error rates of the more and the less confident half.

python benchmarks/confidence.py EXPDIR. The latents' rows need the true transcripts in data/oracle/text.
"""

import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np

import jsa_asr
from jsa_asr.data import kaldi
from jsa_asr.data.text import split_words
from jsa_asr.evaluation.scoring import error_rate
from jsa_asr.inference.confidence import matched
from jsa_asr.layout import Layout
from jsa_asr.pipeline.inferred import infer


def print_halves(name: str, truth: Mapping[str, str], found: Mapping[str, tuple[str, float]]) -> None:
    """`found` holds each id's text and confidence."""
    ids = sorted(found.keys() & truth.keys(), key=lambda id: (-found[id][1], id))
    parts = ids, ids[: len(ids) // 2], ids[len(ids) // 2 :], ids[: len(ids) // 10], ids[-(len(ids) // 10) :]
    rates = (error_rate([truth[id] for id in part], [found[id][0] for id in part]) for part in parts)
    print(f"| {name} | {len(ids):,} | {' | '.join(f'{rate:.1f}' for rate in rates)} |")


def main(layout: Layout) -> None:
    print("| WER (%) of | Utterances | All | Surer half | Other half | Surest tenth | Least sure tenth |")
    print("|---|---|---|---|---|---|---|")
    latents = {item.utterance.id: (item.utterance.text or "", item.confidence) for item in infer(layout)}
    print_halves("latents", kaldi.read_text(layout.transcripts("oracle")), latents)
    transcripts, truth = (
        jsa_asr.load(layout.root).transcribe([layout.data / "test"]),
        kaldi.read_text(layout.transcripts("test")),
    )
    print_halves("test transcripts", truth, {t.id: (t.text, t.confidence) for t in transcripts})

    print("\n| Confidence | Words of test | Right (%) |\n|---|---|---|")
    confidences = np.array([word.confidence for t in transcripts for word in t.words])
    right = np.concatenate([matched([word.text for word in t.words], split_words(truth[t.id])) for t in transcripts])
    bins = np.minimum(confidences * 5, 4).astype(int)
    for number in np.unique(bins):
        own = right[bins == number]
        print(f"| {number / 5:.1f} to {(number + 1) / 5:.1f} | {len(own):,} | {100 * own.mean():.0f} |")


if __name__ == "__main__":
    main(Layout(Path(sys.argv[1])))
