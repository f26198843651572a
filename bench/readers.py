"""Vectors from the file formats in which benchmark sets are published."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def read_bin(path: Path, element: str) -> Array:
    rows, dimensions = np.fromfile(path, "<u4", count=2)
    return np.memmap(path, element, "r", offset=8, shape=(int(rows), int(dimensions)))


def read_fvecs(path: Path) -> Array:
    """Each row starts with its length."""
    dimensions = int(np.fromfile(path, "<i4", count=1)[0])
    return np.memmap(path, "<f4", "r").reshape(-1, 1 + dimensions)[:, 1:]


def read_vectors(path: Path) -> tuple[Array, str]:
    """The file's vectors, and their metric: L2 unless the file names another."""
    match path.suffix:
        case ".npy":
            return np.load(path, mmap_mode="r"), "l2"
        case ".fbin":
            return read_bin(path, "<f4"), "l2"
        case ".u8bin":
            return read_bin(path, "u1"), "l2"
        case ".fvecs":
            return read_fvecs(path), "l2"
        case ".hdf5" | ".h5":
            with h5py.File(path) as file:
                metrics = {"angular": "cosine", "dot": "ip"}
                return file["train"][:], metrics.get(file.attrs.get("distance"), "l2")
    raise SystemExit(f"{path} is neither a recipe nor a .npy, .fbin, .u8bin, .fvecs or .hdf5 file")
