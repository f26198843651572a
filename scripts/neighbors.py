"""What recall means, for the tests and the benchmark."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def count_matches(found: Sequence[Any], truth: Sequence[Any]) -> int:
    """How many of the true nearest rows were found, given the distances of both.

    Going by distance, it does not matter which of several equally near rows was returned.
    """
    if not truth:
        return 0
    last = max(truth)
    nearer = sum(distance < last for distance in found)
    return int(min(len(truth), nearer + min(found.count(last), truth.count(last))))


def distances_to(metric: str, query: NDArray[Any], rows: NDArray[Any]) -> list[float]:
    """Numbers in the metric's order. Equal rows get exactly the same."""
    rows, query = rows.astype(np.float64), query.astype(np.float64)
    if metric == "l2":
        return list(((rows - query) ** 2).sum(axis=1).tolist())
    products = (rows * query).sum(axis=1)
    if metric == "cosine":
        products /= np.maximum(np.linalg.norm(rows, axis=1), 1e-30)
    return list((-products).tolist())


def recall_among(
    rows: NDArray[Any], query: NDArray[Any], found: Iterable[int], k: int, metric: str = "l2"
) -> float:
    """Of a search for the `k` nearest `rows`, which returned those at the positions `found`."""
    distances = distances_to(metric, query, rows)
    truth = sorted(distances)[:k]
    return count_matches([distances[i] for i in set(found)], truth) / len(truth)
