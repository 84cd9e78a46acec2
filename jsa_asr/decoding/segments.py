"""Joining the n-best lists of an utterance's segments.

A segment's candidates are scored on its own frames, between its neighbours' first hypotheses, so the best of the very
many ways to join them are found at the cost of one list.
"""

import heapq
from collections.abc import Sequence
from itertools import islice

from jsa_asr.decoding.panel import Panel
from jsa_asr.decoding.rank import Lists, rank
from jsa_asr.experts.base import Candidates, SegmentCandidates
from jsa_asr.experts.batch import Span
from jsa_asr.jsa import State
from jsa_asr.search.segments import Segment
from jsa_asr.weights import Weights

_CONTEXT = 12  # tokens on each side of a segment: more than the n-gram reads


def best_joins(panel: Panel, segments: Sequence[Sequence[Segment]], weights: Weights, count: int) -> Lists:
    """Each utterance's `count` best texts, by those of the weighted experts that can score a segment."""
    tokenizer, candidates = panel.system.tokenizer, _candidates(panel, segments)
    given = {name: panel.expert(name).score_segments(candidates) for name in weights}
    scores = {name: score.cpu().numpy() for name, score in given.items() if score is not None}
    lists = [[tokenizer.decode(h.tokens) for h in segment.hypotheses] for own in segments for segment in own]
    ranked = iter(rank(lists, scores, {name: weights[name] for name in scores}))
    joined = []
    for own in segments:
        best = [(0.0, "")]
        for segment in islice(ranked, len(own)):
            first = list(islice(segment.items(), count))
            joins = ((so_far + score, f"{left} {right}".strip()) for so_far, left in best for right, score in first)
            best = heapq.nlargest(count, joins, key=lambda join: join[0])
        joined.append([text for _, text in best])
    return joined


def _candidates(panel: Panel, segments: Sequence[Sequence[Segment]]) -> SegmentCandidates:
    tokenizer = panel.system.tokenizer
    space: State = () if tokenizer.separator is None else (tokenizer.separator,)

    def joined(*parts: State) -> State:
        return tuple(token for part in parts if part for token in (*space, *part))[len(space) :]

    spans: list[Span] = []
    places, rows, alone, in_context = [], [], [], []
    for row, own in enumerate(segments):
        firsts = [segment.hypotheses[0].tokens for segment in own]
        for number, (start, end, hypotheses) in enumerate(own):
            left, right = int(number > 0), int(number + 1 < len(own))  # whether a separator's frame lies there
            before, after = joined(*firsts[:number])[-_CONTEXT:], joined(*firsts[number + 1 :])[:_CONTEXT]
            places += [len(spans)] * len(hypotheses)
            rows += [row] * len(hypotheses)
            spans.append((row, start - left, end + right))
            alone += [space * left + h.tokens + space * right for h in hypotheses]
            in_context += [joined(before, h.tokens, after) for h in hypotheses]
    return SegmentCandidates(
        spans, Candidates.of_states(places, alone, tokenizer), Candidates.of_states(rows, in_context, tokenizer)
    )
