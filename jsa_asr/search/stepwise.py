"""Label-synchronous beam search with an n-gram, for attention decoders.

The decoder runs on its own device. Only each slot's few best tokens come to the CPU, where the n-gram lives.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike

from jsa_asr.constants import BOUNDARY
from jsa_asr.search.compiled import compiled
from jsa_asr.search.hypothesis import Hypothesis
from jsa_asr.search.ngram import Ngram, advance
from jsa_asr.search.spelling import NOTHING, Spelling, read_byte
from jsa_asr.weights import Weights

MIN_LOOP = 4  # tokens that must repeat to make a loop, so that "ll" and "anana" are none

# How far the n-gram has read a hypothesis. A separator is `owed` until a token follows it, and `code` is a
# character that is `missing` some bytes. `text` is a hash of the letters read.
READING = np.dtype(
    [(name, "i8") for name in ("state", "tokens", "owed", "code", "missing", "text")] + [("score", "f8")]
)


class Move(NamedTuple):
    """Utterances that have finished leave the batch. Then slot [b, w] becomes [b, parents[b, w]] and one more token."""

    staying: torch.Tensor  # [B]: each one's place in the batch of the step before, in order
    parents: torch.Tensor  # [B, W]
    tokens: torch.Tensor  # [B, W]

    def narrow(self, of_utterances: torch.Tensor) -> torch.Tensor:
        return of_utterances if len(of_utterances) == len(self.staying) else of_utterances.index_select(0, self.staying)

    def inherit(self, of_slots: torch.Tensor) -> torch.Tensor:
        """From the step before's [utterances, slots, ...] to [B × W, ...]."""
        sources = self.staying[:, None] * of_slots.shape[1] + self.parents
        return of_slots.flatten(0, 1).index_select(0, sources.flatten())


class Stepper(Protocol):
    """A decoder over B utterances, with W = `beam` slots for each."""

    @property
    def end(self) -> int:
        """The token that ends a hypothesis."""

    def step(self, move: Move | None) -> torch.Tensor:
        """Log-probabilities [B, W, V] of the next token. The first step has no move, and may give [B, 1, V]."""


@torch.no_grad()
def stepwise_search(
    decoder: Stepper,
    max_lengths: ArrayLike,
    ngram: Ngram,
    weights: Weights,
    beam: int,
    nbest: int = 1,
    separator: int | None = None,
    spelling: Spelling | Sequence[Sequence[int]] | None = None,
    preselect: int = 8,
    keep_greedy: bool = False,
    recombine: bool = False,
) -> list[list[Hypothesis]]:
    """Up to `nbest` hypotheses for each utterance, best first, in the decoder's tokens and without its end token.

    The n-gram reads the `preselect` best tokens of each slot: as they are, or through `spelling`, in which case
    leading, repeated and trailing separators collapse. A token that continues a loop earns no bonus, and is
    ruled out if it spells nothing.
    Hypotheses that reach `max_lengths` without ending are returned only if none ended.
    With `keep_greedy`, one slot follows the decoder alone, and its hypothesis is listed whatever its score.
    With `recombine`, of hypotheses that spell the same text only the best goes on.
    """
    caps = np.asarray(max_lengths.cpu() if isinstance(max_lengths, torch.Tensor) else max_lengths)
    collapse = spelling is not None
    if not isinstance(spelling, Spelling):
        spelling = Spelling([[token] for token in range(ngram.vocab_size)] if spelling is None else spelling)
    ngram.check_tokens(spelling.letters())
    rules = (decoder.end, -1 if separator is None else separator, collapse)
    factors = tuple(float(weights.get(name, 0)) for name in ("ngram", "length", "words"))
    tables = (ngram.states, ngram.arcs, spelling.tokens, spelling.offsets, spelling.characters)

    def read(history: np.ndarray, readings: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        return _read(*tables, rules, factors, history, readings, tokens)

    history = np.zeros((len(caps), beam, 0), np.int64)
    acoustic = np.full((len(caps), beam), -np.inf)
    readings = np.zeros((len(caps), beam), READING)
    acoustic[:, 0], readings["state"] = 0, ngram.start
    results: list[list[Hypothesis]] = [[] for _ in caps]
    ended, move = results, None  # `ended`, like the arrays, has only the utterances still searched
    greedy: list[list[Hypothesis]] = [[] for _ in caps]
    utterances, following = np.arange(len(caps)), np.full(len(caps), keep_greedy)  # whether slot 0 is still greedy

    while ended:
        rows, log_probs = np.arange(len(caps))[:, None], decoder.step(move)
        if log_probs.shape[2] >= len(spelling.offsets):
            raise ValueError(f"the decoder has {log_probs.shape[2]} tokens, and only {len(spelling.offsets) - 1} spelt")
        top = log_probs.topk(min(max(preselect, beam + 1), log_probs.shape[2]))
        width = top.indices.shape[2]
        tokens = top.indices.expand(-1, beam, -1).contiguous().cpu().numpy()
        # Candidates, [B, W * width]
        new_readings = read(history, readings, tokens).reshape(len(caps), -1)
        new_acoustic = (acoustic[:, :, None] + top.values.float().cpu().numpy()).reshape(len(caps), -1)
        tokens = tokens.reshape(len(caps), -1)
        scores = new_acoustic + new_readings["score"]

        ends = tokens == decoder.end
        following &= scores[:, 0] > -np.inf
        priorities = scores.copy()
        priorities[following, 0] = np.inf
        if recombine:
            _keep_best_spellings(priorities, new_readings, ends)
            scores[priorities == -np.inf] = -np.inf
        leaders = np.argsort(-priorities, kind="stable")[:, :beam]
        for b, rank in np.argwhere((ends & (scores > -np.inf))[rows, leaders]):
            i = leaders[b, rank]
            ended[b].append(Hypothesis(tuple(history[b, i // width].tolist()), float(scores[b, i])))
            if following[b] and i == 0:
                greedy[utterances[b]], following[b] = ended[b][-1:], False

        capped = caps <= history.shape[2]
        if unended := [b for b in np.flatnonzero(capped) if not ended[b]]:
            closed = acoustic + read(history, readings, np.full((len(caps), beam, 1), decoder.end))[..., 0]["score"]
            for b in unended:
                for w in np.flatnonzero(acoustic[b] > -np.inf):
                    ended[b].append(Hypothesis(tuple(history[b, w].tolist()), float(closed[b, w])))

        scores[ends] = priorities[ends] = new_acoustic[ends | (scores == -np.inf)] = -np.inf
        kept = np.argsort(-priorities, kind="stable")[:, :beam]
        parents = np.where(new_acoustic[rows, kept] > -np.inf, kept // width, 0)  # an empty slot follows a real one
        history, readings = history[rows, parents], new_readings[rows, kept]
        acoustic, tokens = new_acoustic[rows, kept], tokens[rows, kept, None]
        history = np.concatenate([history, tokens], axis=2)
        # A bonus lets scores rise, so no bound says when to stop: go on until a beam's worth have ended higher.
        bar = [sorted(h.score for h in found)[-beam] if len(found) >= beam else -np.inf for found in ended]
        staying = np.flatnonzero(~capped & (following | (scores.max(axis=1) > bar)))
        caps, history, acoustic, readings = caps[staying], history[staying], acoustic[staying], readings[staying]
        utterances, following, ended = utterances[staying], following[staying], [ended[b] for b in staying]
        arrays = (staying, parents[staying], tokens[staying, :, 0])
        move = Move(*(torch.from_numpy(array).to(log_probs.device) for array in arrays))

    best = (sorted(found, key=lambda h: -h.score)[:nbest] for found in results)
    return [list(dict.fromkeys(own + extra)) for own, extra in zip(best, greedy, strict=True)]


@compiled
def _keep_best_spellings(scores: np.ndarray, readings: np.ndarray, ends: np.ndarray) -> None:
    """Otherwise a narrow beam is spent on capitals and punctuation. All are [utterances, candidates]."""
    for b in range(len(scores)):
        seen = {(-1, 0, 0, False)}
        for i in np.argsort(-scores[b], kind="mergesort"):
            key = (readings[b, i].text, readings[b, i].owed, readings[b, i].code, ends[b, i])
            if key in seen:
                scores[b, i] = -np.inf
            seen.add(key)


@compiled
def _read(
    states: np.ndarray,
    arcs: np.ndarray,
    spelt: np.ndarray,
    offsets: np.ndarray,
    characters: np.ndarray,
    rules: tuple[int, int, bool],
    factors: tuple[float, float, float],
    history: np.ndarray,
    readings: np.ndarray,
    tokens: np.ndarray,
) -> np.ndarray:
    """The reading of each slot [B, W] after each of its `tokens` [B, W, K]."""
    end, separator, collapse = rules
    lm_weight, token_bonus, word_bonus = factors
    result = np.empty(tokens.shape, READING)
    for b, w in np.ndindex(readings.shape):
        before, looping = readings[b, w], _token_that_loops(history[b, w])
        for k in range(tokens.shape[2]):
            token = tokens[b, w, k]
            result[b, w, k] = before
            after, lm, bonus = result[b, w, k], 0.0, 0.0
            if token == end:
                lm += advance(states, arcs, after.state, np.int64(BOUNDARY))[0]
            else:
                for letter in spelt[offsets[token] : offsets[token + 1]]:
                    if letter < 0:
                        letter, after.code, after.missing = read_byte(-letter, after.code, after.missing, characters)
                        if letter == NOTHING:
                            continue
                    if collapse and letter == separator:
                        after.owed = after.tokens > 0
                        continue
                    for remaining in range(after.owed, -1, -1):
                        unit = separator if remaining else letter
                        log_prob, after.state = advance(states, arcs, after.state, unit)
                        lm += log_prob
                        after.tokens, after.text = after.tokens + 1, after.text * 1_000_003 + unit + 1
                        bonus += token_bonus + word_bonus * (unit == separator)
                    after.owed = 0
            if token == looping:  # a loop of punctuation would cost nothing at all
                bonus = min(bonus, 0.0) if after.tokens > before["tokens"] or after.missing else -np.inf
            after.score += lm_weight * lm + bonus
    return result


@compiled
def _token_that_loops(tokens: np.ndarray) -> int:
    """If the tokens end in a phrase said twice running, the token that goes on to say it a third time; else -1."""
    for period in range(1, len(tokens) // 2 + 1):
        matched = 0
        while period + matched < len(tokens) and tokens[-1 - matched] == tokens[-1 - matched - period]:
            matched += 1
            if matched == max(period, MIN_LOOP):
                return tokens[-period]
    return -1
