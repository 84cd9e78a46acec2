"""The peer's half of beam_search.py. It prints its seconds and each utterance's tokens, as JSON."""

import json
import sys
import time
from itertools import groupby

import numpy as np
from flashlight.lib.text.decoder import CriterionType, LexiconFreeDecoder, LexiconFreeDecoderOptions
from flashlight.lib.text.decoder.kenlm import KenLM
from flashlight.lib.text.dictionary import Dictionary

folder, settings = sys.argv[1], json.loads(sys.argv[2])
options = LexiconFreeDecoderOptions(
    beam_size=settings["beam"],
    beam_size_token=settings["tokens"],
    beam_threshold=settings["threshold"],
    lm_weight=np.log(10),  # it weighs KenLM's base-10 logarithms as they are
    sil_score=0,
    log_add=True,  # sum over alignments, as ours does
    criterion_type=CriterionType.CTC,
)
kenlm = KenLM(f"{folder}/lm.arpa", Dictionary(settings["names"]))
decoder = LexiconFreeDecoder(options, kenlm, settings["names"].index("▁"), 0, [])
utterances, found = [*np.load(f"{folder}/frames.npz").values()], []
began = time.perf_counter()
for frames in utterances:
    best = max(decoder.decode(frames.ctypes.data, *frames.shape), key=lambda result: result.score)
    found.append([token for token, _ in groupby(best.tokens) if token])
print(json.dumps([time.perf_counter() - began, found]))
