"""Load real vectors into a private server, index them, and compare a search with an exact scan."""

import argparse
import shlex
from pathlib import Path

import numpy as np
import skimage

from bench.datasets import hold_out
from bench.engines import PGDISK
from bench.pgbench import statements_per_second
from bench.readers import Array
from bench.recall import Probe
from bench.server import Server
from bench.table import Search, Table
from bench.truth import Truth
from cluster import Cluster

PHOTOS = ("astronaut", "brick", "camera", "chelsea", "coffee", "grass", "gravel", "rocket")
ROWS = 100_000
SETTINGS = {"shared_buffers": "512MB"}


def photo_patches() -> Array:
    """DAISY descriptors, which are much like SIFT's, of the photos that scikit-image ships."""
    batches = []
    for name in PHOTOS:
        photo = getattr(skimage.data, name)()
        grey = skimage.color.rgb2gray(photo) if photo.ndim == 3 else photo
        grid = skimage.feature.daisy(grey, step=4, radius=12, rings=2, histograms=6)
        batches.append(grid.reshape(-1, grid.shape[-1]).astype(np.float32))
    return np.concatenate(batches)


def show_search(table: Table) -> None:
    query = "(SELECT embedding FROM queries WHERE id = 0)"
    print(f"\n  {table.statement(query)};\n")
    for name, search in (("index", Search()), ("exact", Search(exact=True))):
        ids = table.value(f"SELECT ARRAY({table.statement(query, search)})")
        print(f"  {name}:", *ids)


def compare(table: Table) -> None:
    recall = Probe(Truth(table.dataset)).recall(table)
    indexed = 1000 / statements_per_second(table, table.statements())
    exact = 1000 / statements_per_second(table, table.statements(Search(exact=True)))
    print("\nOn queries that are not in the table, with no tuning:\n")
    print(f"  index: {indexed:7.3f} ms a query, recall@10 {recall:.3f}")
    print(f"  exact: {exact:7.3f} ms a query, {exact / indexed:.0f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cluster", type=Path, help="an earlier demo in this folder is replaced")
    folder = parser.parse_args().cluster
    if Cluster(folder).data.exists():
        Cluster(folder).destroy()

    print("Describing patches of photos...", flush=True)
    dataset = hold_out("photo patches", photo_patches(), "l2", ROWS)
    server = Server(folder, SETTINGS)
    table = Table(server, dataset, PGDISK, "demo").load()
    print(f"Loaded {len(dataset.rows):,} vectors of {dataset.dimensions} dimensions.")
    print(f"\n  {table.index_definition().as_string()};\n", flush=True)
    seconds = table.build()
    print(f"Built in {seconds:.1f} s; {table.index_bytes() >> 20} MB.")
    show_search(table)
    compare(table)

    psql = server.cluster.bindir / "psql"
    print("\nThe server is still running. To open psql on it, and to stop it:\n")
    print(" ", shlex.join([str(psql), server.cluster.dsn(table.database)]))
    print("  make demo-stop")


if __name__ == "__main__":
    main()
