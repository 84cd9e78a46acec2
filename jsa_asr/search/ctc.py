"""CTC prefix beam search with an n-gram.

Masses are plain probabilities with the n-gram and the bonuses multiplied in, rescaled at each frame, so the inner
loops take no logarithm. An extension is looked up only if it could enter the beam with an n-gram probability of 1,
which makes a surely blank frame cost one pass over the beam and loses nothing.
"""

from functools import partial

import numpy as np

from jsa_asr.constants import BOUNDARY, UNKNOWN
from jsa_asr.search.compiled import compiled
from jsa_asr.search.hypothesis import Hypothesis
from jsa_asr.search.ngram import Ngram, advance
from jsa_asr.weights import Weights

MARGIN = 1e-13  # a new prefix this far (30 nats) under the best is dropped even if the beam has room
MAX_TOKENS = 64  # tried per frame
LOG_PROB_FLOOR = -80.0  # float32 holds its exponential
CACHE_SIZE = 8192  # n-gram look-ups; a power of 2

# A node of the tree of prefixes. `gain` is the factor of its last token; `slot` is its place in the beam, or -1.
PREFIX = np.dtype(
    [(name, "i4") for name in ("parent", "token", "child", "sibling", "state", "slot")] + [("gain", "f8")]
)
# A place in the beam: the mass of alignments that end in a blank, and of all. `token` >= 0 awaits a node of its own.
SLOT = np.dtype([("prefix", "i4"), ("token", "i4"), ("blank", "f8"), ("total", "f8")])
LOOKUP = np.dtype([("key", "i8"), ("state", "i8"), ("gain", "f8")])


def divided_by_frequency(log_probs: np.ndarray, ngram: Ngram, weights: Weights) -> np.ndarray:
    """Frame probabilities, less the preference for common tokens that the n-gram would otherwise count twice."""
    scores = log_probs - np.float32(weights.get("rarity", 0)) * ngram.log_frequencies
    return np.exp(np.fmax(scores, LOG_PROB_FLOOR, dtype=np.float32, order="C"))


def search_frames(
    probs: np.ndarray,
    ngram: Ngram,
    weights: Weights,
    beam: int,
    nbest: int,
    separator: int | None,
    state: int,
    closing: int,
) -> list[Hypothesis]:
    """One stretch of frames [T, V], which the n-gram reads from `state` and ends with the token `closing`.

    Alignments with a leading, doubled or trailing separator count towards the hypothesis without it.
    """
    bonus = np.full(ngram.vocab_size, float(weights.get("length", 0)))
    if separator is not None:
        bonus[separator] += weights.get("words", 0)
    space, lm_weight = -1 if separator is None else int(separator), float(weights.get("ngram", 0))
    tree, slots, log_scale = _search(probs, ngram.states, ngram.arcs, state, lm_weight, bonus, beam, space)
    tokens, sizes, score = _finish(tree, slots, ngram.states, ngram.arcs, lm_weight, space, closing, len(probs))
    order = np.argsort(-score, kind="stable")[:nbest]
    order = order[score[order] > -np.inf]
    columns = (tokens[order, : sizes.max()], sizes[order], score[order] + log_scale)
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [Hypothesis(tuple(backwards[:size][::-1]), score) for backwards, size, score in rows]


@compiled
def _search(
    probs: np.ndarray,
    states: np.ndarray,
    arcs: np.ndarray,
    start: int,
    lm_weight: float,
    bonus: np.ndarray,
    beam: int,
    separator: int,
) -> tuple[np.ndarray, np.ndarray, float]:
    """The tree of prefixes, the last frame's beam, and the log of the factor taken out of its masses."""
    tree, cache = np.empty(len(probs) * beam + 1, PREFIX), np.zeros(CACHE_SIZE, LOOKUP)
    old, new = np.zeros(beam, SLOT), np.zeros(beam, SLOT)
    heap = np.arange(beam)  # of a full beam's slots, the lightest first
    tokens = np.empty(MAX_TOKENS + 1, np.int64)
    max_gain = 0.0
    for value in bonus:
        max_gain = max(max_gain, np.exp(value))

    root = tree[0]  # the empty prefix behaves as if it followed a separator
    root.parent, root.token, root.child, root.state, root.slot = -1, separator, -1, start, 0
    old[0].blank = old[0].total = best = 1.0
    nodes, size, log_scale = 1, 1, 0.0

    for t in range(len(probs)):
        frame, scale = probs[t], 1 / best
        log_scale += np.log(best)
        best = _stay(tree, old, new, size, frame, scale, separator)
        filled, floor = size, best * MARGIN
        if filled == beam:
            floor = _heapify(new, heap)

        for rank in range(_likely_tokens(frame, floor / max_gain, tokens)):
            token = tokens[rank]
            prob = frame[token] * scale
            if frame[token] * max_gain <= floor:
                break
            for i in range(size):
                prefix = old[i].prefix
                repeats = tree[prefix].token == token
                mass = (old[i].blank if repeats else old[i].total) * prob
                if mass * max_gain <= floor or (repeats and token == separator):
                    continue
                mass *= cache[_look_up(cache, states, arcs, tree[prefix].state, token, lm_weight, bonus)].gain
                if mass <= floor:
                    continue
                child = _child(tree, prefix, token)
                if child >= 0 and tree[child].slot >= 0:
                    continue  # `_stay` has added this mass
                slot = new[filled if filled < beam else heap[0]]
                slot.prefix, slot.token, slot.blank, slot.total = prefix, token, 0.0, mass
                best = max(best, mass)
                if filled == beam:
                    floor = _sift_down(new, heap, 0)
                elif (filled := filled + 1) == beam:
                    floor = _heapify(new, heap)

        for i in range(size):
            tree[old[i].prefix].slot = -1
        for i in range(filled):
            prefix, token = new[i].prefix, np.int64(new[i].token)
            if token >= 0:
                child = _child(tree, prefix, token)
                if child < 0:
                    step = cache[_look_up(cache, states, arcs, tree[prefix].state, token, lm_weight, bonus)]
                    child, node, nodes = nodes, tree[nodes], nodes + 1
                    node.parent, node.token, node.child, node.sibling = prefix, token, -1, tree[prefix].child
                    node.state, node.gain = step.state, step.gain
                    tree[prefix].child = child
                new[i].prefix = child
            tree[new[i].prefix].slot = i
        old, new, size = new, old, filled
    return tree, old[:size], log_scale


@compiled
def _stay(
    tree: np.ndarray, old: np.ndarray, new: np.ndarray, size: int, frame: np.ndarray, scale: float, separator: int
) -> float:
    """Carry the beam's own prefixes over a frame, and return the greatest mass."""
    best = 0.0
    for i in range(size):
        node = tree[old[i].prefix]
        emitting = old[i].total if node.token == separator else old[i].total - old[i].blank
        if node.parent >= 0 and tree[node.parent].slot >= 0:
            parent = old[tree[node.parent].slot]
            emitting += node.gain * (parent.blank if tree[node.parent].token == node.token else parent.total)
        new[i].prefix, new[i].token = old[i].prefix, -1
        new[i].blank = old[i].total * frame[BOUNDARY] * scale
        new[i].total = new[i].blank + (emitting * frame[node.token] * scale if node.token >= 0 else 0.0)
        best = max(best, new[i].total)
    return best


@compiled
def _likely_tokens(frame: np.ndarray, threshold: float, tokens: np.ndarray) -> int:
    """Put the tokens above the threshold in `tokens`, likeliest first, and return how many."""
    count = 0
    for token in range(UNKNOWN + 1, len(frame)):
        if frame[token] > threshold:
            place = count
            while place and frame[tokens[place - 1]] < frame[token]:
                tokens[place] = tokens[place - 1]
                place -= 1
            tokens[place] = token
            if count < MAX_TOKENS:
                count += 1
            else:
                threshold = frame[tokens[count - 1]]
    return count


@partial(compiled, inline="always")
def _look_up(
    cache: np.ndarray, states: np.ndarray, arcs: np.ndarray, state: int, token: int, lm_weight: float, bonus: np.ndarray
) -> int:
    """Where the cache holds this step of the n-gram, once it does."""
    place, key = (state * 40503 + token) & (CACHE_SIZE - 1), (np.int64(state) << 32) + token
    entry = cache[place]
    if entry.key != key:
        log_prob, entry.state = advance(states, arcs, np.int64(state), token)
        entry.key, entry.gain = key, np.exp(lm_weight * log_prob + bonus[token])
    return place


@compiled
def _child(tree: np.ndarray, prefix: int, token: int) -> int:
    child = tree[prefix].child
    while child >= 0 and tree[child].token != token:
        child = tree[child].sibling
    return child


@compiled
def _heapify(slots: np.ndarray, heap: np.ndarray) -> float:
    """Order the heap, and return the least mass. The last frame's order is nearly right."""
    for place in range(len(heap) // 2, 0, -1):
        _sift_down(slots, heap, place)
    return _sift_down(slots, heap, 0)


@compiled
def _sift_down(slots: np.ndarray, heap: np.ndarray, place: int) -> float:
    moving = heap[place]
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        if child + 1 < len(heap) and slots[heap[child + 1]].total < slots[heap[child]].total:
            child += 1
        if slots[heap[child]].total >= slots[moving].total:
            break
        heap[place], place = heap[child], child
    heap[place] = moving
    return slots[heap[0]].total


@compiled
def _finish(
    tree: np.ndarray,
    slots: np.ndarray,
    states: np.ndarray,
    arcs: np.ndarray,
    lm_weight: float,
    separator: int,
    closing: int,
    frames: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each slot's tokens (backwards), their number, and its score."""
    for slot in slots:  # hand the mass of a trailing separator to the prefix before it
        node = tree[slot.prefix]
        if node.token == separator and node.parent >= 0:
            slot.prefix, slot.total = node.parent, slot.total / node.gain
            if tree[node.parent].slot >= 0:
                slots[tree[node.parent].slot].total += slot.total
                slot.total = 0.0

    tokens, sizes = np.empty((len(slots), frames), np.int32), np.zeros(len(slots), np.int32)
    score = np.empty(len(slots))
    for i in range(len(slots)):
        node = tree[slots[i].prefix]
        end, _ = advance(states, arcs, np.int64(node.state), closing)
        score[i] = np.log(slots[i].total) + lm_weight * end
        while node.parent >= 0:
            tokens[i, sizes[i]] = node.token
            sizes[i] += 1
            node = tree[node.parent]
    return tokens, sizes, score
