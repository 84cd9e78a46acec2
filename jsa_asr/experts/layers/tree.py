"""Candidates as prefix trees, so that a decoder computes what they share once."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from jsa_asr.jsa import State

_MOST_NODES = 384  # attention within a tree is quadratic, so an utterance with more has several trees


class Forest(NamedTuple):
    """A node reads one token and predicts the next. The nodes of all trees lie end to end."""

    tokens: np.ndarray  # [nodes]
    depths: np.ndarray  # [nodes]
    rows: np.ndarray  # [nodes]: each one's utterance
    trees: np.ndarray  # [nodes]: each one's tree
    visible: np.ndarray  # [trees, 1, most nodes, most nodes]: a node sees itself and its ancestors
    paths: list[np.ndarray]  # for each candidate, the node that predicts each of its targets

    @classmethod
    def grow(cls, prefix: State, rows: Sequence[int], targets: Sequence[State]) -> Self:
        nodes: list[tuple[int, int, int, int]] = []  # token, depth, row and tree
        roots: list[int] = []
        children: dict[tuple[int, int], int] = {}  # of the tree being grown, by parent and token
        paths = [np.zeros(0, np.int64)] * len(targets)
        for number in sorted(range(len(targets)), key=lambda number: (rows[number], targets[number])):
            if not nodes or nodes[-1][2] != rows[number] or len(children) >= _MOST_NODES:
                roots.append(len(nodes))
                children = {}
            path = [-1]
            for depth, token in enumerate(prefix + targets[number][:-1]):
                path.append(children.setdefault((path[-1], token), len(nodes)))
                if path[-1] == len(nodes):
                    nodes.append((token, depth, rows[number], len(roots) - 1))
            paths[number] = np.array(path[1:])
        tokens, depths, owners, trees = np.array(nodes).T
        visible = np.tile(np.eye(np.bincount(trees).max(), dtype=bool), (len(roots), 1, 1, 1))
        for along in paths:
            local = along - along[0]
            visible[trees[along[0]], 0, local[:, None], local] = np.tri(len(along), dtype=bool)
        return cls(tokens, depths, owners, trees, visible, [path[len(prefix) - 1 :] for path in paths])
