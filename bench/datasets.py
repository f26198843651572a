"""Data sets: a table's rows, the queries for them, and a cache of what is slow to compute."""

import hashlib
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from bench.readers import Array, read_vectors

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pgdisk"
OPERATORS = {"l2": "<->", "cosine": "<=>", "ip": "<#>"}
RECIPE_METRICS = {
    "sift": "l2",
    "fashion": "l2",
    "minilm": "cosine",
    "mpnet": "cosine",
    "tokens": "cosine",
    "glosses": "cosine",
    "questions": "cosine",
    "states": "ip",
    "vocabulary": "cosine",
    "masked": "ip",
}
# These recipes give queries, which are unlike the rows that another one gives.
ROWS_FOR_QUERIES = {"questions": "glosses", "states": "tokens", "masked": "vocabulary"}
QUERY_COUNT = 2000


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    rows: Array  # a row's id is its position
    queries: Array
    metric: str
    type: str = "vector"
    sample: Array | None = None  # further queries, for an index to learn from

    @property
    def dimensions(self) -> int:
        return int(self.rows.shape[1])

    @property
    def label(self) -> str:
        return f"{self.name}, {len(self.rows):,} x {self.dimensions}"

    @cached_property
    def key(self) -> str:
        """Names this data in caches."""
        sample = self.rows[:: max(1, len(self.rows) // 1000)]
        description = f"{self.rows.shape} {self.metric} {self.type}".encode()
        return digest(description + sample.tobytes() + self.queries.tobytes())

    @cached_property
    def query_texts(self) -> list[str]:
        row_format = ",".join(["%.9g"] * self.dimensions)
        return [f"[{row_format % tuple(query)}]" for query in self.queries.tolist()]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def cached_array(name: str, compute: Callable[[], Array]) -> Array:
    path = CACHE / "derived" / f"{name}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial.npy")
        np.save(partial, compute())
        partial.rename(path)
    return np.asarray(np.load(path, mmap_mode="r"))


def hold_out(name: str, vectors: Array, metric: str, rows: int | None = None) -> Dataset:
    """Random queries, and up to `rows` of the other vectors, in their own order."""
    if len(vectors) <= QUERY_COUNT:
        raise SystemExit(f"{name} needs more than {QUERY_COUNT} vectors, which serve as queries")
    order = np.random.default_rng(0).permutation(len(vectors))
    kept = np.sort(order[QUERY_COUNT:][:rows])
    return Dataset(name, vectors[kept], vectors[order[:QUERY_COUNT]], metric)


def made_by_recipe(name: str) -> Path:
    path = CACHE / "data" / f"{name}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["scripts/run-recipe", name, path], check=True)
    return path


def with_own_queries(label: str, name: str, metric: str, rows: int | None) -> Dataset:
    vectors, _ = read_vectors(made_by_recipe(ROWS_FOR_QUERIES[name]))
    queries, _ = read_vectors(made_by_recipe(name))
    rng = np.random.default_rng(0)
    kept = np.sort(rng.permutation(len(vectors))[:rows])
    # Queries that follow one another may come from one text, so they are parted before they mix.
    searched, sample = map(rng.permutation, np.split(queries, [QUERY_COUNT]))
    return Dataset(label, vectors[kept], searched, metric, sample=sample)


def open_dataset(source: str, rows: int | None) -> Dataset:
    """The source is a recipe's name or a file, either of which may end in `:metric`."""
    name, _, metric = source.rpartition(":")
    if metric not in OPERATORS:
        name, metric = source, ""
    path = Path(name)
    if name in RECIPE_METRICS:
        metric = metric or RECIPE_METRICS[name]
        if name in ROWS_FOR_QUERIES:
            return with_own_queries(source, name, metric, rows)
        path = made_by_recipe(name)
    vectors, own_metric = read_vectors(path)
    return hold_out(Path(source).name, vectors, metric or own_metric, rows)
