"""The columns of a table beside its vectors.

id          the row's position in its data set
shuffled    0 to 9,999, at random: for filters that have nothing to do with the vectors
ranked      0 to 9,999, along the vectors' first principal direction: for correlated filters
"""

import numpy as np

from bench.datasets import Dataset, cached_array
from bench.readers import Array

FILTER_VALUES = 10_000
BLOCK_ROWS = 8192


def filter_columns(dataset: Dataset) -> dict[str, Array]:
    def rank() -> Array:
        rows = dataset.rows
        sample = rows[:: max(1, len(rows) // 1000)].astype(np.float32)
        direction = np.linalg.svd(sample - sample.mean(axis=0), full_matrices=False).Vh[0]
        blocks = (rows[i : i + BLOCK_ROWS] @ direction for i in range(0, len(rows), BLOCK_ROWS))
        return np.concatenate(list(blocks)).argsort().argsort() * FILTER_VALUES // len(rows)

    ranked = cached_array(f"ranked-{FILTER_VALUES}-{dataset.key}", rank)
    return {"shuffled": np.random.default_rng(0).permutation(ranked), "ranked": ranked}
