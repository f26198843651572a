"""Seeded vectors for tests. Each function returns a float32 array with one vector per row."""

import numpy as np


def clusters(rows, dimensions=32, *, seed=0, count=20):
    """Like embeddings: groups that each lie near a small subspace. Sorted by group."""
    rng = np.random.default_rng(seed)
    sizes = rng.multinomial(rows, [1 / count] * count)
    groups = [
        rng.standard_normal(dimensions)
        + rng.standard_normal((size, 8)) @ rng.normal(scale=0.15, size=(8, dimensions))
        + rng.normal(scale=0.03, size=(size, dimensions))
        for size in sizes
    ]
    return np.concatenate(groups).astype(np.float32)


def gaussian(rows, dimensions=32, *, seed=0):
    """No structure at all, which is the hardest case for a graph."""
    return np.random.default_rng(seed).standard_normal((rows, dimensions), dtype=np.float32)


def shuffled(points, *, seed=0):
    return np.random.default_rng(seed).permutation(points)


def queries_near(points, count=20, *, seed=1):
    """Vectors that lie among the points without being any of them."""
    rng = np.random.default_rng(seed)
    picked, other = rng.integers(len(points), size=(2, count))
    return (0.9 * points[picked] + 0.1 * points[other]).astype(np.float32)


def as_text(vector):
    """pgvector's input syntax, with enough digits to keep every bit of a float32."""
    return "[" + ",".join(format(element, ".9g") for element in vector.tolist()) + "]"


def literal(vector):
    return f"'{as_text(vector)}'"
