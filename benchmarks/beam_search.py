"""Our CTC beam search beside flashlight-text's lexicon-free decoder: the same 5-gram, weight and beam, on one core.

Both maximise CTC's log-probability plus the 5-gram's. Neither gets a bonus, since they have none in common: ours are
per token and per word, and flashlight's `sil_score` is per frame of the separator.

python benchmarks/beam_search.py EXPDIR. Needs `pip install -e '.[benchmarks]'`.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

import jiwer
import numpy as np
import torch
from experiment import Opened
from flashlight.lib.text.decoder import CriterionType, LexiconFreeDecoder, LexiconFreeDecoderOptions
from flashlight.lib.text.decoder.kenlm import KenLM
from flashlight.lib.text.dictionary import Dictionary

from jsa_asr.constants import BOUNDARY
from jsa_asr.data import kaldi
from jsa_asr.pipeline.prepare import language_text
from jsa_asr.search.config import NgramConfig, SearchWeights
from jsa_asr.search.ctc import ctc_search
from jsa_asr.search.kneser_ney import estimate
from jsa_asr.search.ngram import Ngram

Decode = Callable[[np.ndarray], Sequence[int]]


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


def compare(
    log_probs: list[np.ndarray],
    references: list[str],
    lm_tokens: np.ndarray,
    pieces: Sequence[str],
    beam: int = 24,
    lm_weight: float = 1.0,
) -> None:
    """Print speed and WER. `log_probs` are [T, V] each; `pieces` names the V characters, the space as "▁" or " "."""
    pieces = [piece.replace(" ", "▁") for piece in pieces]
    separator = pieces.index("▁")
    five_gram = estimate(lm_tokens, len(pieces), NgramConfig(order=5), separator)
    weights = SearchWeights(lm=lm_weight)
    with tempfile.TemporaryDirectory() as folder:
        names = ["<blank>", "<unk>", *pieces[2:]]
        write_arpa(five_gram, names, Path(folder, "lm.arpa"))
        kenlm = KenLM(str(Path(folder, "lm.arpa")), Dictionary(names))

    def ours(frames: np.ndarray, beam: int = beam) -> Sequence[int]:
        return ctc_search(frames[None], [len(frames)], five_gram, weights, beam, 8, separator)[0][0].tokens

    def flashlight(tokens: int, threshold: float) -> Decode:
        options = LexiconFreeDecoderOptions(
            beam_size=beam,
            beam_size_token=tokens,
            beam_threshold=threshold,
            lm_weight=lm_weight * np.log(10),  # it weighs KenLM's base-10 logarithms as they are
            sil_score=0,
            log_add=True,  # sum over alignments, as ours does
            criterion_type=CriterionType.CTC,
        )
        decoder = LexiconFreeDecoder(options, kenlm, separator, BOUNDARY, [])

        def decode(frames: np.ndarray) -> list[int]:
            best = max(decoder.decode(frames.ctypes.data, *frames.shape), key=lambda result: result.score)
            return [token for token, _ in groupby(best.tokens) if token != BOUNDARY]

        return decode

    decoders = {
        "ours": ours,
        "ours, twice the beam": lambda frames: ours(frames, 2 * beam),
        "flashlight, all tokens, threshold 50": flashlight(len(pieces), 50),
        "flashlight, 10 tokens, threshold 15": flashlight(10, 15),
        "flashlight, 5 tokens, threshold 8": flashlight(5, 8),
    }
    log_probs = [np.ascontiguousarray(frames, np.float32) for frames in log_probs]
    print(f"{len(log_probs)} utterances, {sum(map(len, log_probs)):,} frames, beam {beam}, best of 3 runs\n")
    print("| Decoder | Seconds | Times ours | WER | Same text as ours |\n|---|---|---|---|---|")
    first = None
    for name, decode in decoders.items():
        seconds = float("inf")
        for _ in range(3):
            began = time.perf_counter()
            results = [decode(frames) for frames in log_probs]
            seconds = min(seconds, time.perf_counter() - began)
        texts = [" ".join("".join(pieces[t] for t in tokens).replace("▁", " ").split()) for tokens in results]
        our_seconds, our_texts = first = first or (seconds, texts)
        wer, same = 100 * jiwer.wer(references, texts), np.mean(np.equal(texts, our_texts))
        print(f"| {name} | {seconds:.3f} | {seconds / our_seconds:.1f} | {wer:.1f} | {same:.0%} |")


if __name__ == "__main__":
    opened = Opened(Path(sys.argv[1]))
    said, frames, references = kaldi.read_text(opened.layout.transcripts("dev")), [], []
    with torch.no_grad():
        for batch in opened.dev_batches():
            ctc = opened.models.proposal.encode(batch).ctc
            frames += [own[:count].cpu().numpy() for own, count in zip(ctc.log_probs, ctc.frames, strict=True)]
            references += [said[id] for id in batch.ids]
    tokenizer = opened.models.tokenizer
    compare(frames, references, language_text(opened.config, opened.layout, tokenizer), tokenizer.pieces)
