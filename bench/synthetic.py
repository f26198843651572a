"""Vectors made from a real set, where it has too few rows or not the dimension wanted."""

from dataclasses import replace

import numpy as np

from bench.datasets import QUERY_COUNT, Dataset, cached_array
from bench.readers import Array

ROWS_PER_CELL = 250
PARENTS = 3
BLOCK_ROWS = 8192


def assign_cells(rows: Array) -> Array:
    """Each row's nearest among a random sample of the rows."""
    chosen = np.random.default_rng(0).choice(len(rows), 1 + len(rows) // ROWS_PER_CELL, False)
    leaders = rows[chosen].astype(np.float32)
    half_norms = (leaders**2).sum(axis=1) / 2
    blocks = (rows[i : i + BLOCK_ROWS].astype(np.float32) for i in range(0, len(rows), BLOCK_ROWS))
    nearest = np.concatenate([(block @ leaders.T - half_norms).argmax(axis=1) for block in blocks])
    return np.unique(nearest, return_inverse=True)[1]


def blends(dataset: Dataset, count: int, seed: int) -> Array:
    """New rows with the local mean and covariance of the real ones.

    Each is the mean of a small cell plus the offsets from it of three of the cell's rows, over √3.
    """

    def compute() -> Array:
        rows = dataset.rows
        cells = cached_array(f"cells-{dataset.key}", lambda: assign_cells(rows))
        members, sizes = np.argsort(cells, kind="stable"), np.bincount(cells)
        starts = sizes.cumsum() - sizes
        means = np.array([rows[m].mean(axis=0) for m in np.split(members, starts[1:])], np.float32)
        random = np.random.default_rng(seed)
        result = np.empty((count, dataset.dimensions), rows.dtype)
        for start in range(0, count, BLOCK_ROWS):
            cell = random.choice(cells, min(BLOCK_ROWS, count - start))
            parents = members[
                starts[cell] + random.integers(sizes[cell], size=(PARENTS, len(cell)))
            ]
            block = means[cell] + (rows[parents] - means[cell]).sum(axis=0) / PARENTS**0.5
            if np.issubdtype(rows.dtype, np.integer):
                block = block.round().clip(np.iinfo(rows.dtype).min, np.iinfo(rows.dtype).max)
            result[start : start + BLOCK_ROWS] = block
        return result

    return cached_array(f"blends-{dataset.key}-{count}-{seed}", compute)


def with_row_count(dataset: Dataset, count: int) -> Dataset:
    """Rows and queries are all blends, so that sets of different sizes are alike."""
    rows, queries = blends(dataset, count, seed=1), blends(dataset, QUERY_COUNT, seed=2)
    return replace(dataset, name=f"blends of {dataset.name}", rows=rows, queries=queries)


def sampled(dataset: Dataset, count: int) -> Dataset:
    return replace(dataset, rows=dataset.rows[:: max(1, len(dataset.rows) // count)][:count])


def with_dimensions(dataset: Dataset, dimensions: int) -> Dataset:
    """Through a random layer of a neural network, which keeps neighbours near but has full rank."""
    centre, spread = dataset.rows.mean(axis=0), dataset.rows.std(axis=0)
    weights = np.random.default_rng(0).normal(size=(dataset.dimensions, dimensions))
    weights /= np.linalg.norm(spread)

    def layer(vectors: Array) -> Array:
        return np.asarray(np.tanh((vectors - centre) @ weights), np.float32)

    return replace(dataset, rows=layer(dataset.rows), queries=layer(dataset.queries))


def as_halfvec(dataset: Dataset) -> Dataset:
    rows, queries = dataset.rows.astype(np.float16), dataset.queries.astype(np.float16)
    return replace(dataset, rows=rows, queries=queries, type="halfvec")
