"""Exact nearest neighbours, by brute force, and recall against them."""

from collections.abc import Sequence

import numpy as np

from bench.datasets import Dataset, cached_array, digest
from bench.readers import Array
from neighbors import count_matches, distances_to

BLOCK_ROWS = 16384


def distances(metric: str, queries: Array, rows: Array) -> Array:
    """A matrix in which each query's line is in the order of the metric, but for rounding."""
    products = queries @ rows.T
    if metric == "l2":
        products -= (rows**2).sum(axis=1) / 2
    elif metric == "cosine":
        products /= np.maximum(np.linalg.norm(rows, axis=1), 1e-30)
    return np.negative(products, out=products)


def nearest_ids(dataset: Dataset, queries: Array, k: int, among: Array) -> Array:
    queries = queries.astype(np.float32)
    best = np.full((len(queries), k), np.inf, np.float32)
    ids = np.zeros((len(queries), k), np.int64)
    for start in range(0, len(among), BLOCK_ROWS):
        block = among[start : start + BLOCK_ROWS]
        found = distances(dataset.metric, queries, dataset.rows[block].astype(np.float32))
        for i in np.flatnonzero(found.min(axis=1) < best.max(axis=1)):
            merged = np.concatenate([best[i], found[i]])
            kept = merged.argpartition(k - 1)[:k]
            best[i], ids[i] = merged[kept], np.concatenate([ids[i], block])[kept]
    return ids


class Truth:
    """The k nearest rows, of those `among` some ids, to each of the first `count` queries."""

    def __init__(
        self, dataset: Dataset, k: int = 10, count: int = 1000, among: Array | None = None
    ) -> None:
        ids = np.arange(len(dataset.rows)) if among is None else among
        self.dataset, self.k, self.count = dataset, min(k, len(ids)), count
        self.ids = cached_array(
            f"truth-{dataset.key}-{self.k}-{count}-{digest(ids.tobytes())}",
            lambda: nearest_ids(dataset, dataset.queries[:count], self.k, ids),
        )

    def recall(self, query: int, found: Sequence[int]) -> float:
        data = self.dataset
        given, true = (
            distances_to(data.metric, data.queries[query], data.rows[ids])
            for ids in (list(set(found)), self.ids[query])
        )
        return count_matches(given, true) / self.k
