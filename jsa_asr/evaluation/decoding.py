"""The decoding modes: `greedy`, `lm` (beam search with the n-gram) and `joint` (rescored with the channel too)."""

from collections.abc import Sequence
from typing import Any

import torch

from jsa_asr.evaluation.candidates import Candidates
from jsa_asr.evaluation.config import DecodeConfig, DecodingWeights, Mode
from jsa_asr.jsa import State
from jsa_asr.models.batch import Batch
from jsa_asr.models.bundle import Models

# The terms by which each mode orders the search's candidates. `second` is the head that did not search.
RESCORING_TERMS: dict[Mode, tuple[str, ...]] = {
    "lm": ("search", "second", "length"),
    "joint": ("search", "second", "length", "ngram", "prior", "channel"),
}


def candidates_of(
    mode: Mode, models: Models, batch: Batch, encoded: Any, weights: DecodingWeights, config: DecodeConfig
) -> Candidates:
    search, piece_frames = (
        (weights.guided or weights.search, config.piece_frames) if mode == "joint" else (weights.search, 0)
    )
    return Candidates.search(models, batch, encoded, search, config.beam, config.nbest, piece_frames)


@torch.no_grad()
def decode(
    models: Models, batch: Batch, modes: Sequence[Mode], weights: DecodingWeights, config: DecodeConfig
) -> dict[Mode, list[State]]:
    """Each mode's transcripts, from one pass of the encoder. Modes that can share a search do."""
    encoded = models.proposal.encode(batch)
    decoded: dict[Mode, list[State]] = {"greedy": models.proposal.greedy(encoded)} if "greedy" in modes else {}
    candidates = None
    for mode in (mode for mode in RESCORING_TERMS if mode in modes):
        searched = weights.searched_as(mode)
        if candidates is None or (
            searched == "joint" and (weights.guided or models.proposal.frame_posteriors(encoded))
        ):
            candidates = candidates_of(searched, models, batch, encoded, weights, config)
        rescoring = weights.rescoring.get(searched, {})
        decoded[mode] = candidates.best(candidates.terms(models, rescoring), rescoring)
    return decoded
