"""Pools of rows, and how likely each row is to be drawn."""

import numpy as np


class Pool:
    """A growing set of rows, drawn uniformly."""

    def __init__(self) -> None:
        self.rows = np.zeros(0, np.int32)
        self.size = 0

    def add(self, rows: np.ndarray) -> None:
        if (size := self.size + len(rows)) > len(self.rows):
            self.rows = np.resize(self.rows, max(size, 2 * len(self.rows)))
        self.rows[self.size : size] = rows
        self.size = size

    def draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        """Positions in `rows`."""
        return rng.integers(self.size, size=shape)


class WeightedPool(Pool):
    """Rows drawn in proportion to their weights, through a tree of sums. New rows get the largest so far."""

    def __init__(self) -> None:
        super().__init__()
        self.largest = 1.0
        self._tree = np.zeros(2)

    @property
    def weights(self) -> np.ndarray:
        return self._tree[len(self._tree) // 2 :][: self.size]

    def add(self, rows: np.ndarray) -> None:
        old = self.weights
        super().add(rows)
        if self.size > len(self._tree) // 2:
            self._tree = np.zeros(2 << (self.size - 1).bit_length())
            self.weigh(np.arange(len(old)), old)
        self.weigh(np.arange(len(old), self.size), np.full(len(rows), self.largest))

    def weigh(self, positions: np.ndarray, weights: np.ndarray) -> None:
        tree = self._tree
        nodes = positions.ravel() + len(tree) // 2
        tree[nodes] = weights.ravel()
        self.largest = max(self.largest, float(weights.max(initial=0)))
        pairs = tree.reshape(-1, 2)
        for _ in range(len(tree).bit_length() - 2):
            nodes = nodes >> 1
            children = pairs.take(nodes, axis=0)
            tree[nodes] = children[:, 0] + children[:, 1]

    def draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        """Each batch takes one position from each of its equal slices of the total weight."""
        tree = self._tree
        mass = (np.arange(shape[1]) + rng.random(shape)) * (tree[1] / shape[1])
        nodes = np.ones(shape, np.int64)
        for _ in range(len(tree).bit_length() - 2):
            nodes <<= 1
            left = tree.take(nodes)
            right = mass >= left
            mass -= left * right
            nodes += right
        return np.minimum(nodes - len(tree) // 2, self.size - 1)
