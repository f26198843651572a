"""Rows in COPY's binary format.

id          the row's position in its data set
shuffled    0 to 9,999, at random: for filters that have nothing to do with the vectors
ranked      0 to 9,999, along the vectors' first principal direction: for correlated filters
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import psycopg
from psycopg import sql

from bench.datasets import Dataset, cached_array
from bench.readers import Array

FILTER_VALUES = 10_000
BLOCK_ROWS = 8192
HEADER, TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"


def filter_columns(dataset: Dataset) -> dict[str, Array]:
    def rank() -> Array:
        rows = dataset.rows
        sample = rows[:: max(1, len(rows) // 1000)].astype(np.float32)
        direction = np.linalg.svd(sample - sample.mean(axis=0), full_matrices=False).Vh[0]
        blocks = (rows[i : i + BLOCK_ROWS] @ direction for i in range(0, len(rows), BLOCK_ROWS))
        return np.concatenate(list(blocks)).argsort().argsort() * FILTER_VALUES // len(rows)

    ranked = cached_array(f"ranked-{FILTER_VALUES}-{dataset.key}", rank)
    return {"shuffled": np.random.default_rng(0).permutation(ranked), "ranked": ranked}


def encode(type_name: str, vectors: Array, integers: list[Array]) -> Iterator[bytes]:
    element = np.dtype(">f2" if type_name == "halfvec" else ">f4")
    dimensions = vectors.shape[1]
    layout = [
        ("fields", ">i2"),
        ("integers", ">i4", (len(integers), 2)),
        ("length", ">i4"),
        ("header", ">i2", 2),
        ("vector", element, dimensions),
    ]
    yield HEADER
    for start in range(0, len(vectors), BLOCK_ROWS):
        part = slice(start, start + BLOCK_ROWS)
        block = np.empty(len(vectors[part]), layout)
        block["fields"] = len(integers) + 1
        block["integers"][:, :, 0] = 4
        block["integers"][:, :, 1] = np.stack([column[part] for column in integers], axis=1)
        block["length"] = 4 + element.itemsize * dimensions
        block["header"] = (dimensions, 0)
        block["vector"] = vectors[part]
        yield block.tobytes()
    yield TRAILER


def copy_rows(
    connection: psycopg.Connection[Any],
    table: str,
    type_name: str,
    vectors: Array,
    columns: dict[str, Array],
) -> None:
    statement = sql.SQL("COPY {} ({}, embedding) FROM STDIN (FORMAT binary)").format(
        sql.Identifier(table), sql.SQL(", ").join(map(sql.Identifier, columns))
    )
    with connection.cursor().copy(statement) as copy:
        for block in encode(type_name, vectors, list(columns.values())):
            copy.write(block)
