"""Our CTC beam search beside flashlight-text's lexicon-free decoder: the same 5-gram, weight and beam, on one core.

Both maximise CTC's log-probability plus the 5-gram's. Neither gets a bonus, since they have none in common: ours are
per token and per word, and flashlight's `sil_score` is per frame of the separator.

python benchmarks/beam_search.py EXPDIR
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import jiwer
import numpy as np
import torch
from experiment import opened
from peers import peers_python

from jsa_asr.constants import BOUNDARY
from jsa_asr.pipeline.prepare import language_text
from jsa_asr.search.config import NgramConfig
from jsa_asr.search.kneser_ney import estimate
from jsa_asr.search.ngram import Ngram
from jsa_asr.search.segments import search_by_segments

BEAM = 24
PEER = Path(__file__).with_name("flashlight_search.py")


def write_arpa(ngram: Ngram, names: Sequence[str], path: Path) -> None:
    """Write an estimated n-gram. The first arc into each of its states is the one that spells the state's context."""
    contexts: dict[int, tuple[str, ...]] = {0: (), ngram.start: ("<s>",)}
    weights = ngram.states["backoff_weight"] / np.log(10)
    orders = {1: [f"-99\t<s>\t{weights[ngram.start]:.7f}"]}
    for source, (token, target, log_prob) in zip(ngram.sources().tolist(), ngram.arcs.tolist(), strict=True):
        gram = (*contexts[source], "</s>" if token == BOUNDARY else names[token])
        line = f"{log_prob / np.log(10):.7f}\t{' '.join(gram)}"
        if contexts.setdefault(target, gram) == gram:
            line += f"\t{weights[target]:.7f}"
        orders.setdefault(len(gram), []).append(line)
    header = "".join(f"ngram {order}={len(lines)}\n" for order, lines in orders.items())
    body = "".join(f"\n\\{order}-grams:\n" + "\n".join(lines) + "\n" for order, lines in orders.items())
    path.write_text(f"\\data\\\n{header}{body}\n\\end\\\n", encoding="utf-8")


def compare(log_probs: list[np.ndarray], references: list[str], lm_tokens: np.ndarray, pieces: Sequence[str]) -> None:
    """Print speed and WER. `log_probs` are [T, V] each; `pieces` names the V characters."""
    names, separator = ["<blank>", "<unk>", *(piece.replace(" ", "▁") for piece in pieces[2:])], pieces.index(" ")
    five_gram = estimate(lm_tokens, len(pieces), NgramConfig(order=5), separator)

    def ours(beam: int) -> tuple[float, list[Sequence[int]]]:
        began, weights = time.perf_counter(), {"ngram": 1}
        found = [
            search_by_segments(frames[None], np.array([len(frames)]), five_gram, weights, beam, 8, separator, 0)
            for frames in log_probs
        ]
        return time.perf_counter() - began, [whole.hypotheses[0].tokens for ((whole,),) in found]

    with tempfile.TemporaryDirectory() as folder:
        write_arpa(five_gram, names, Path(folder, "lm.arpa"))
        np.savez(Path(folder, "frames.npz"), *log_probs)

        def flashlight(tokens: int, threshold: float) -> tuple[float, list[Sequence[int]]]:
            settings = {"names": names, "beam": BEAM, "tokens": tokens, "threshold": threshold}
            return json.loads(subprocess.check_output([peers_python(), PEER, folder, json.dumps(settings)]))

        decoders = {
            "ours": lambda: ours(BEAM),
            "ours, twice the beam": lambda: ours(2 * BEAM),
            "flashlight, all tokens, threshold 50": lambda: flashlight(len(pieces), 50),
            "flashlight, 10 tokens, threshold 15": lambda: flashlight(10, 15),
            "flashlight, 5 tokens, threshold 8": lambda: flashlight(5, 8),
        }
        results = {name: min(decode() for _ in range(3)) for name, decode in decoders.items()}
    print(f"{len(log_probs)} utterances, {sum(map(len, log_probs)):,} frames, beam {BEAM}, best of 3 runs\n")
    print("| Decoder | Seconds | Times ours | WER |\n|---|---|---|---|")
    for name, (seconds, found) in results.items():
        wer = 100 * jiwer.wer(references, ["".join(pieces[token] for token in tokens) for tokens in found])
        print(f"| {name} | {seconds:.3f} | {seconds / results['ours'][0]:.1f} | {wer:.1f} |")


@torch.no_grad()
def main() -> None:
    job, frames, references = opened(Path(sys.argv[1])), [], []
    dev, tokenizer = job.dev(), job.system.tokenizer
    for panel in dev.panels(job.system):
        ctc = panel.expert("ctc")
        frames += [own[:count].cpu().numpy() for own, count in zip(ctc.log_probs, ctc.frames, strict=True)]
        references += [dev.references[id] for id in panel.batch.ids]
    compare(frames, references, language_text(job.config, job.layout, tokenizer), tokenizer.pieces)


if __name__ == "__main__":
    main()
