"""Loads vectors by COPY's binary format, for the tests and the benchmark."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import psycopg
from numpy.typing import NDArray

BLOCK_ROWS = 8192
HEADER, TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"


def encode(type_name: str, vectors: NDArray[Any], integers: list[NDArray[Any]]) -> Iterator[bytes]:
    element = np.dtype({"vector": ">f4", "halfvec": ">f2"}[type_name])
    dimensions = vectors.shape[1]
    layout = [
        ("fields", ">i2"),
        ("integers", ">i4", (len(integers), 2)),
        ("length", ">i4"),
        ("header", ">i2", 2),
        ("vector", element, (dimensions,)),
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


def copy_vectors(
    connection: psycopg.Connection[Any],
    table: str,
    integers: Mapping[str, NDArray[Any]],
    column: str,
    vectors: NDArray[Any],
    type_name: str = "vector",
) -> None:
    """Fills some int columns and one of vectors. The names are pieces of SQL."""
    statement = f"COPY {table} ({', '.join(integers)}, {column}) FROM STDIN (FORMAT binary)"
    with connection.cursor().copy(statement) as copy:
        for block in encode(type_name, vectors, list(integers.values())):
            copy.write(block)
