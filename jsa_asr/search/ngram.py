"""An n-gram as a backoff automaton in two flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import ArrayLike
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from jsa_asr.constants import BOUNDARY
from jsa_asr.errors import UserError
from jsa_asr.files import write_bytes
from jsa_asr.search.compiled import compiled

STATE = np.dtype([("first_arc", "<i4"), ("backoff", "<i4"), ("backoff_weight", "<f4")])
ARC = np.dtype([("token", "<i4"), ("target", "<i4"), ("log_prob", "<f4")])


@dataclass(frozen=True, eq=False)
class Ngram:
    """A state stands for a context. A token without an arc there is looked up in the state that it backs off to.

    State 0 has an arc for every token, and every other state backs off to an earlier one, so a look-up always ends.
    """

    states: np.ndarray  # STATE [S + 1]; the last one only marks the end of the arcs
    arcs: np.ndarray  # ARC [A], sorted by state, then token
    start: int  # the state before a sentence's first token
    log_frequencies: np.ndarray  # [V]: of each token in text, centred on their mean; 0 for the boundary

    @classmethod
    def assemble(
        cls,
        *,
        source: np.ndarray,
        token: np.ndarray,
        target: np.ndarray,
        log_prob: np.ndarray,
        backoff: np.ndarray,
        backoff_weight: np.ndarray,
        start: int,
    ) -> Ngram:
        """From four columns about the arcs, sorted by source and token, and two about the states."""
        states, arcs = np.zeros(len(backoff) + 1, STATE), np.empty(len(source), ARC)
        states["first_arc"][1:] = np.bincount(source, minlength=len(backoff)).cumsum()
        states["backoff"][:-1], states["backoff_weight"][:-1] = backoff, backoff_weight
        arcs["token"], arcs["target"], arcs["log_prob"] = token, target, log_prob
        return cls(states, arcs, int(start), np.zeros(states["first_arc"][1], np.float32))

    def with_frequencies(self, text: np.ndarray) -> Ngram:
        """Count the tokens of `text`. The floor keeps a token that is all but absent from being favoured wildly."""
        counts = np.bincount(text, minlength=self.vocab_size)[1:]
        shares = counts / max(int(counts.sum()), 1)
        logs = np.log(shares + 1 / (50 * self.vocab_size))
        return replace(self, log_frequencies=np.insert(logs - shares @ logs, BOUNDARY, 0).astype(np.float32))

    @property
    def vocab_size(self) -> int:
        return int(self.states["first_arc"][1])

    def check_tokens(self, tokens: np.ndarray) -> None:
        """Compiled code checks no bounds, so every token passes through here first."""
        if tokens.size and not 0 <= tokens.min() <= tokens.max() < self.vocab_size:
            raise ValueError(f"tokens {tokens.min()} to {tokens.max()} are not all among the {self.vocab_size} known")

    def token_log_probs(self, tokens: ArrayLike, lengths: ArrayLike) -> np.ndarray:
        """[n, L] to [n, L + 1]. Position `length` holds the end of the sentence, and later ones 0."""
        tokens, ends = np.asarray(tokens), np.asarray(lengths, np.int64)
        positions = np.arange(tokens.shape[1] + 1)
        scores = np.zeros((len(tokens), len(positions)), np.float32)
        scores[positions <= ends[:, None]] = self._score(tokens[positions[:-1] < ends[:, None]], ends)
        return scores

    def log_probs(self, states: Sequence[tuple[int, ...]]) -> np.ndarray:
        """The log-probability of each whole sentence, float32 [n]."""
        lengths = np.fromiter(map(len, states), np.int64)
        scores = self._score(np.fromiter(chain.from_iterable(states), np.int64), lengths)
        return np.bincount(np.arange(len(states)).repeat(lengths + 1), scores).astype(np.float32)

    def _score(self, joined: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        self.check_tokens(joined)
        text = np.insert(joined.astype(np.int32), lengths.cumsum(), BOUNDARY)
        return _score_text(self.states, self.arcs, self.start, text)

    def step(self, states: ArrayLike, tokens: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The log-probability of each token in its state, and the state after it."""
        states, tokens = (np.array(array, np.int64, ndmin=1) for array in np.broadcast_arrays(states, tokens))
        self.check_tokens(tokens)
        return _advance_all(self.states, self.arcs, states, tokens)

    def state_after(self, state: int, tokens: Sequence[int]) -> int:
        return _state_after(self.states, self.arcs, state, np.array(tokens, np.int64))

    def sources(self) -> np.ndarray:
        """The state that each arc leaves."""
        return np.arange(len(self.states) - 1).repeat(np.diff(self.states["first_arc"]))

    def save(self, path: Path) -> None:
        tensors = {"states": self.states.view("<i4"), "arcs": self.arcs.view("<i4"), "start": np.array([self.start])}
        # Not `save_file`: its file is readable by its owner alone, and a full disk there is no OSError.
        write_bytes(path, save(tensors | {"log_frequencies": self.log_frequencies, "checksum": self._checksum()}))

    @classmethod
    def load(cls, path: Path) -> Ngram:
        remedy = "delete it and run the stage that made it again"
        try:
            tensors = load_file(path)
            states, arcs = tensors["states"].view(STATE), tensors["arcs"].view(ARC)
            ngram = cls(states, arcs, int(tensors["start"].item()), tensors["log_frequencies"])
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise UserError(f"{path}: cannot be read as an n-gram ({error}); {remedy}") from error
        if not np.array_equal(tensors.get("checksum", []), ngram._checksum()):
            raise UserError(f"{path}: the n-gram is damaged; {remedy}")
        return ngram

    def _checksum(self) -> np.ndarray:
        digest = xxhash.xxh3_64(self.states.view(np.uint8).data, seed=self.start)
        digest.update(self.arcs.view(np.uint8).data)
        digest.update(self.log_frequencies.tobytes())
        return np.frombuffer(digest.digest(), np.uint8)


@compiled
def advance(states: np.ndarray, arcs: np.ndarray, state: int, token: int) -> tuple[float, int]:
    """The token's log-probability in this state, and the state after it."""
    weight = 0.0
    while state:
        low, high = states[state].first_arc, states[state + 1].first_arc
        while low < high:
            middle = (low + high) >> 1
            if arcs[middle].token == token:
                return weight + arcs[middle].log_prob, arcs[middle].target
            if arcs[middle].token < token:
                low = middle + 1
            else:
                high = middle
        weight += states[state].backoff_weight
        state = states[state].backoff
    return weight + arcs[token].log_prob, arcs[token].target


@compiled
def _score_text(states: np.ndarray, arcs: np.ndarray, start: int, text: np.ndarray) -> np.ndarray:
    scores = np.empty(len(text), np.float32)
    state = start
    for position in range(len(text)):
        scores[position], state = advance(states, arcs, state, np.int64(text[position]))
        if text[position] == BOUNDARY:
            state = start
    return scores


@compiled
def _state_after(states: np.ndarray, arcs: np.ndarray, state: int, tokens: np.ndarray) -> int:
    for token in tokens:
        _, state = advance(states, arcs, np.int64(state), token)
    return state


@compiled
def _advance_all(
    states: np.ndarray, arcs: np.ndarray, sources: np.ndarray, tokens: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    log_probs, targets = np.empty(len(tokens)), np.empty(len(tokens), np.int64)
    for i in range(len(tokens)):
        log_probs[i], targets[i] = advance(states, arcs, sources[i], tokens[i])
    return log_probs, targets
