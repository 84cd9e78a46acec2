"""A user's ARPA file, of tokens or of words, as an n-gram over our tokens."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from jsa_asr.console import say
from jsa_asr.constants import BOUNDARY, UNKNOWN
from jsa_asr.errors import UserError
from jsa_asr.search.arpa_format import ArpaFile, Section
from jsa_asr.search.lexicon import spell_out
from jsa_asr.search.ngram import Ngram

MAX_TOKEN_NGRAMS = 20_000_000
MAX_WORD_NGRAMS = 4_000_000  # each becomes about one state per letter, and needs up to 1 kB on the way
UNSEEN_LOG_PROB = np.log(1e-6)  # of a token that the file lacks, and at least of an unknown word
SPACE_NAMES = ("▁", "<space>", "<sp>", "|", "_")
MARKERS = ("<s>", "</s>", "<unk>")


def read_arpa(
    path: Path, pieces: Sequence[str], encode: Callable[[str], Sequence[int]], separator: int | None
) -> Ngram:
    """`pieces` names each token. `encode` normalises a word and spells it in tokens, unknown ones included.

    Entries that the tokens cannot spell are left out, with a note, and the rest is normalised again.
    """
    file = ArpaFile(path)
    names = list(file.index)
    if not {"<s>", "</s>"} <= {name.lower() for name in names}:
        raise UserError(f"{path}: <s> or </s> is missing from the 1-grams; estimate it with sentence boundaries")

    spellings = _spellings(file, pieces, encode, separator)
    left_out = [name for i, name in enumerate(names) if i not in spellings and name.lower() not in MARKERS]
    examples = ", ".join(left_out[:5])
    weight = np.bincount(file.unigrams.symbols[:, 0], np.exp(file.unigrams.log_prob))
    if weight[list(spellings)].sum() <= weight[[file.index[name] for name in left_out]].sum():
        raise UserError(f"{path}: the tokens cannot spell most of it ({examples}); give a model of this language")
    if left_out:
        say(f"{path}: left out {len(left_out)} entries that the tokens cannot spell, or spell like another: {examples}")

    if np.mean([len(spelling) == 1 for spelling in spellings.values()]) >= 0.9:
        tokens = {symbol: spelling[0] for symbol, spelling in spellings.items() if len(spelling) == 1}
        if separator is not None and separator not in tokens.values():
            raise UserError(f"{path}: this model of characters has no space; write it as {' or '.join(SPACE_NAMES)}")
        return _automaton(file, tokens, len(pieces), MAX_TOKEN_NGRAMS)
    if separator is None or any(name.startswith("▁") and name != "▁" for name in names):
        raise UserError(
            f"{path}: its entries are not this model's tokens; give a file over the same tokens, "
            "or one over words together with character tokens"
        )
    words = {symbol: word for word, symbol in enumerate(spellings, UNKNOWN + 1)}
    model = _automaton(file, words, len(words) + 2, MAX_WORD_NGRAMS)
    return spell_out(model, [(), (), *spellings.values()], len(pieces), separator)


def _spellings(
    file: ArpaFile, pieces: Sequence[str], encode: Callable[[str], Sequence[int]], separator: int | None
) -> dict[int, tuple[int, ...]]:
    """The tokens of each usable symbol. Of symbols spelt alike (`The`, `the`), the likeliest stands."""
    named = {piece: (token,) for token, piece in enumerate(pieces) if token != separator}
    # In a file of words, "_" or "|" is a stray word and not the space.
    if separator is not None and np.mean([len(name) == 1 for name in file.index if name[0] != "<"] or 0) >= 0.9:
        named |= {name: (separator,) for name in (*SPACE_NAMES, pieces[separator]) if name not in named}
    names, owners = list(file.index), dict[tuple[int, ...], int]()
    for symbol in file.unigrams.symbols[np.argsort(-file.unigrams.log_prob, kind="stable"), 0].tolist():
        if (name := names[symbol]).lower() in MARKERS:
            continue
        spelling = named.get(name) or tuple(encode(name))
        if name not in named and spelling[:1] == (separator,):
            spelling = spelling[1:]
        is_one_word = separator not in spelling or name in named
        if spelling and min(spelling) > UNKNOWN and is_one_word:
            owners.setdefault(spelling, symbol)
    return {symbol: spelling for spelling, symbol in owners.items()}


def _automaton(file: ArpaFile, labels: dict[int, int], size: int, limit: int) -> Ngram:
    """The file's n-grams over the symbols in `labels`, relabelled. Arc i, below the top order, leads to state i + 1."""
    label = np.full(len(file.index), -1)
    label[list(labels)] = list(labels.values())
    markers = {name.lower(): symbol for name, symbol in file.index.items() if name.lower() in MARKERS}
    begin, end = markers["<s>"], markers["</s>"]
    label[[begin, end]] = BOUNDARY

    # Unigrams are dense. The boundary has the probability of </s>, and the backoff weight of <s>.
    symbol, log_prob, weight = file.unigrams.symbols[:, 0], file.unigrams.log_prob, file.unigrams.backoff_weight
    log_probs, weights = [np.full(size, UNSEEN_LOG_PROB)], [np.zeros(1), np.zeros(size)]
    predicted, context = (label[symbol] >= 0) & (symbol != begin), (label[symbol] >= 0) & (symbol != end)
    log_probs[0][label[symbol[predicted]]] = log_prob[predicted]
    log_probs[0][UNKNOWN] = log_prob[symbol == markers.get("<unk>")].max(initial=UNSEEN_LOG_PROB)
    weights[1][label[symbol[context]]] = weight[context]

    keys = np.arange(size)  # source * size + label
    bounds = [0, size]  # of each order's arcs
    for section in file.higher_orders(limit):
        within = (section.symbols[:, 1:] != begin).all(axis=1) & (section.symbols[:, :-1] != end).all(axis=1)
        section = section.rows(within & (label[section.symbols] >= 0).all(axis=1))
        new_keys, first = np.unique(_keys(file, section, label, keys, size), return_index=True)
        keys = np.concatenate([keys, new_keys])
        log_probs.append(section.log_prob[first])
        weights.append(section.backoff_weight[first])
        bounds.append(len(keys))

    backoff_weight = np.concatenate(weights[:-1])
    ngram = Ngram.assemble(
        source=keys // size,
        token=keys % size,
        target=np.arange(1, len(keys) + 1) * (len(bounds) > 2),
        log_prob=np.concatenate(log_probs),
        backoff=np.zeros(len(backoff_weight)),
        backoff_weight=backoff_weight,
        start=BOUNDARY + 1 if len(bounds) > 2 else 0,
    )
    _link_and_normalise(ngram, bounds)
    return ngram


def _keys(file: ArpaFile, section: Section, label: np.ndarray, shorter: np.ndarray, size: int) -> np.ndarray:
    """Each n-gram's key, found by walking its context through the keys of the shorter ones."""
    keys = label[section.symbols[:, 0]]
    for column in section.symbols.T[1:]:
        arc = shorter.searchsorted(keys).clip(max=len(shorter) - 1)
        if (missing := shorter[arc] != keys).any():
            names = list(file.index)
            entry = " ".join(names[symbol] for symbol in section.symbols[missing.argmax()])
            raise UserError(f"{file.path}: `{entry}` is listed but its context is not; rewrite it with `ngram -renorm`")
        keys = (arc + 1) * size + label[column]
    return keys


def _link_and_normalise(ngram: Ngram, bounds: list[int]) -> None:
    """Fill in where states back off to and where the top order leads, and make each state sum to 1."""
    states, arcs, source = ngram.states[:-1], ngram.arcs, ngram.sources()
    lower = np.zeros(len(arcs))  # each arc's probability in the state that its source backs off to
    for begin, end in pairwise(bounds[1:]):
        log_prob, shorter = ngram.step(states["backoff"][source[begin:end]], arcs["token"][begin:end])
        lower[begin:end] = np.exp(log_prob)
        if begin + 1 < len(states):
            states["backoff"][begin + 1 : end + 1] = shorter
        else:
            arcs["target"][begin:end] = shorter

    total = np.bincount(source, np.exp(arcs["log_prob"], dtype=float), len(states))
    taken = np.bincount(source, lower, len(states))
    for begin, end in pairwise(bounds[:-1]):
        level = slice(begin + 1, end + 1)
        left = (total[states["backoff"][level]] - taken[level]).clip(min=0)
        total[level] += np.exp(states["backoff_weight"][level], dtype=float) * left
    arcs["log_prob"] -= np.log(total[source])
    states["backoff_weight"] += np.log(total[states["backoff"]] / total)
