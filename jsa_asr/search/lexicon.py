"""An n-gram of words, compiled into an n-gram of their letters with exact look-ahead.

A state is a history h of words and a prefix p of the next one. With M(h, p) the probability that the next word
begins with p, a letter c has probability M(h, pc) / M(h, p), so the letters of a word multiply to the word's
probability. Only prefixes of the words listed after h get a state: for any other, M(h, p) = backoff(h) M(h', p),
which is again a backoff, to (h', p). The empty history backs off to a speller of unknown words.
"""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np

from jsa_asr.constants import BOUNDARY, UNKNOWN
from jsa_asr.search.ngram import Ngram


class _Trie:
    """The prefixes of all words. Node 0 is the empty one."""

    def __init__(self, spellings: Sequence[tuple[int, ...]], letter_probs: np.ndarray) -> None:
        prefixes = sorted({word[:length] for word in spellings for length in range(len(word) + 1)})
        node = {prefix: i for i, prefix in enumerate(prefixes)}
        self.parent = np.array([node[prefix[:-1]] for prefix in prefixes])
        self.letter = np.array([prefix[-1] if prefix else BOUNDARY for prefix in prefixes])
        self.node_of_word = np.array([node[word] for word in spellings])
        self.speller_mass = np.ones(len(prefixes))
        for i in range(1, len(prefixes)):
            self.speller_mass[i] = self.speller_mass[self.parent[i]] * letter_probs[self.letter[i]]

    def __len__(self) -> int:
        return len(self.parent)


def spell_out(words: Ngram, spellings: Sequence[tuple[int, ...]], vocab_size: int, separator: int) -> Ngram:
    """`spellings[w]` is word w in tokens. Words 0 and 1 are the boundary and the unknown word."""
    speller = _speller(words, spellings, vocab_size, separator)
    trie = _Trie(spellings, speller)
    listed = words.arcs["token"] > UNKNOWN
    history, arcs = words.sources()[listed], words.arcs[listed]
    node = trie.node_of_word[arcs["token"]]
    prob = np.exp(arcs["log_prob"], dtype=float)
    lower = np.exp(words.step(words.states["backoff"][history], arcs["token"])[0])
    lower[history == 0] = trie.speller_mass[node[history == 0]] * speller[[BOUNDARY, separator]].sum()

    keys, mass, taken = _prefix_sums(trie, history * len(trie) + node, prob, lower, len(words.states) - 1)
    backoff, backoff_weight = _add_backoff_mass(words, trie, keys, mass, taken)

    # State 0 is the speller, and state i + 1 is keys[i].
    between_words = keys.searchsorted(np.arange(len(words.states) - 1) * len(trie)) + 1
    spelling = np.where(np.arange(vocab_size) == separator, between_words[0], 0)
    inner = np.flatnonzero(keys % len(trie))
    prefix = keys[inner] % len(trie)
    parent = keys.searchsorted(keys[inner] - prefix + trie.parent[prefix])
    whole = keys.searchsorted(history * len(trie) + node)
    ends = np.exp(words.step(arcs["target"], BOUNDARY)[0]).clip(max=1 - 1e-7)
    groups: list[tuple] = [  # source, token, target, probability
        (0, np.arange(vocab_size), spelling, speller),
        (parent + 1, trie.letter[prefix], inner + 1, mass[inner] / mass[parent]),
        (whole + 1, separator, between_words[arcs["target"]], prob * (1 - ends) / mass[whole]),
        (whole + 1, BOUNDARY, 0, prob * ends / mass[whole]),
    ]

    # One more state starts the sentence, and gives the empty one its probability in place of the speller's.
    first, empty = between_words[words.start], min(math.exp(words.step(words.start, BOUNDARY)[0][0]), 1 - 1e-7)
    groups.append((len(keys) + 1, BOUNDARY, 0, np.atleast_1d(empty)))
    del taken, inner, prefix, parent  # hundreds of megabytes each, for a large model
    source, token, target, log_prob = _sorted_arcs(groups, vocab_size)
    ngram = Ngram.assemble(
        source=source,
        token=token,
        target=target,
        log_prob=log_prob,
        backoff=np.concatenate([[0], backoff, [first]]),
        backoff_weight=np.concatenate([[0], backoff_weight, [0]]),
        start=len(keys) + 1,
    )
    spelt_empty = np.exp(ngram.step(first, BOUNDARY)[0].item())
    ngram.states["backoff_weight"][ngram.start] = np.log((1 - empty) / (1 - spelt_empty))
    return ngram


def _sorted_arcs(groups: list[tuple], vocab_size: int) -> list[np.ndarray]:
    """Empty `groups` into four columns, with the probabilities as logarithms."""
    labels = [
        np.concatenate([np.broadcast_to(group[i], len(group[3])) for group in groups], dtype=np.int32) for i in range(3)
    ]
    log_prob = np.concatenate([np.log(group[3]) for group in groups], dtype=np.float32)
    groups.clear()
    order = np.argsort(labels[0].astype(np.int64) * vocab_size + labels[1], kind="stable")
    return [column[order] for column in (*labels, log_prob)]


def _speller(words: Ngram, spellings: Sequence[tuple[int, ...]], vocab_size: int, separator: int) -> np.ndarray:
    """The probability of each token within an unknown word: its share of the word list."""
    counts = np.bincount(np.fromiter(chain.from_iterable(spellings), np.int64), minlength=vocab_size) + 0.1
    ends = np.exp(words.arcs["log_prob"][BOUNDARY], dtype=float)
    counts[[BOUNDARY, separator]] = len(spellings) * ends, len(spellings) * (1 - ends)
    return counts / counts.sum()


def _prefix_sums(
    trie: _Trie, word_keys: np.ndarray, prob: np.ndarray, lower: np.ndarray, histories: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sorted keys, h * len(trie) + p, of all states, and the sums of `prob` and `lower` over the words below."""
    parts = [(np.arange(histories) * len(trie), np.zeros(histories), np.zeros(histories))]
    keys = word_keys
    while len(keys):
        parts.append((keys, prob, lower))
        node = keys % len(trie)
        keys, prob, lower = _sum_by_key((keys - node + trie.parent[node])[node > 0], prob[node > 0], lower[node > 0])
    return _sum_by_key(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _sum_by_key(keys: np.ndarray, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    distinct, group = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(group, first), np.bincount(group, second)


def _add_backoff_mass(
    words: Ngram, trie: _Trie, keys: np.ndarray, mass: np.ndarray, taken: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Complete `mass` to M(h, p), in place, and return where each state backs off to and the log of its weight."""
    shorter, weight = words.states["backoff"][:-1].astype(np.int64), words.states["backoff_weight"][:-1].astype(float)
    weight[0] = words.arcs["log_prob"][UNKNOWN]
    backoff, backoff_weight = np.zeros(len(keys), np.int32), np.empty(len(keys), np.float32)
    done, ready = np.zeros(len(shorter), bool), np.arange(len(shorter)) == 0
    while ready.any():  # histories of 0 words, then those that back off to them, and so on
        level = np.flatnonzero(ready[keys // len(trie)])
        history, node = np.divmod(keys[level], len(trie))
        if ready[0]:
            lower_mass = trie.speller_mass[node]
        else:
            found, skipped = np.zeros(len(level), np.int64), np.zeros(len(level))
            seeking, below = np.arange(len(level)), shorter[history]
            while len(seeking):  # in a pruned model, (h', p) may itself have no state
                wanted = below * len(trie) + node[seeking]
                found[seeking] = keys.searchsorted(wanted)
                absent = keys[found[seeking]] != wanted
                seeking, below = seeking[absent], below[absent]
                skipped[seeking] += weight[below]
                below = shorter[below]
            backoff[level], lower_mass = found + 1, np.exp(skipped) * mass[found]
        mass[level] += np.exp(weight[history]) * (lower_mass - taken[level]).clip(min=0)
        backoff_weight[level] = weight[history] + np.log(lower_mass.clip(min=1e-300) / mass[level])
        done |= ready
        ready = done[shorter] & ~done
    return backoff, backoff_weight
