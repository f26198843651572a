"""The benchmark's own arithmetic and readers, which every published figure rests on."""

import h5py
import numpy as np
import pytest

from bench import datasets
from bench.readers import read_vectors
from bench.recall import interpolate
from bench.report import markdown
from bench.results import NO_SEARCH, Figure, Results, against_peers, cost
from bench.synthetic import blends
from bench.truth import Truth

VECTORS = np.random.default_rng(0).integers(256, size=(22_000, 6)).astype(np.float32)


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "CACHE", tmp_path)


def test_every_format_gives_the_same_vectors(tmp_path):
    header = np.array(VECTORS.shape, "<u4").tobytes()
    (tmp_path / "v.fbin").write_bytes(header + VECTORS.tobytes())
    (tmp_path / "v.u8bin").write_bytes(header + VECTORS.astype("u1").tobytes())
    (tmp_path / "v.fvecs").write_bytes(b"".join(header[4:] + row.tobytes() for row in VECTORS))
    np.save(tmp_path / "v.npy", VECTORS)
    with h5py.File(tmp_path / "v.hdf5", "w") as file:
        file["train"], file.attrs["distance"] = VECTORS, "angular"

    for suffix in ("fbin", "u8bin", "fvecs", "npy", "hdf5"):
        vectors, metric = read_vectors(tmp_path / f"v.{suffix}")
        assert np.array_equal(vectors, VECTORS)
        assert metric == ("cosine" if suffix == "hdf5" else "l2")
    assert datasets.open_dataset(f"{tmp_path}/v.npy:ip", 100).metric == "ip"


def test_queries_are_not_in_the_table():
    dataset = datasets.hold_out("v", VECTORS, "l2")
    assert len(dataset.rows) + len(dataset.queries) == len(VECTORS)
    assert not set(map(bytes, dataset.rows)) & set(map(bytes, dataset.queries))


@pytest.mark.parametrize("metric", datasets.OPERATORS)
def test_recall_agrees_with_a_plain_sort(metric):
    dataset = datasets.hold_out("v", VECTORS, metric)
    rows, query = dataset.rows.astype(float), dataset.queries[3].astype(float)
    order = {
        "l2": np.linalg.norm(rows - query, axis=1),
        "ip": -rows @ query,
        "cosine": -rows @ query / np.linalg.norm(rows, axis=1),
    }[metric].argsort()
    truth = Truth(dataset, count=5)
    assert truth.recall(3, order[:10]) == 1
    assert truth.recall(3, order[3:13]) == 0.7
    assert truth.recall(3, [order[0]] * 10) == 0.1
    assert truth.recall(3, []) == 0


def test_blends_keep_mean_and_spread():
    dataset = datasets.hold_out("v", VECTORS, "l2")
    made = blends(dataset, 20_000, seed=0)
    assert made.mean(axis=0) == pytest.approx(dataset.rows.mean(axis=0), rel=0.02)
    assert made.std(axis=0) == pytest.approx(dataset.rows.std(axis=0), rel=0.02)


def test_interpolation_never_extrapolates():
    curve = {10: 0.9, 40: 0.975}
    assert interpolate(curve, 0.95, float) == pytest.approx(20, rel=0.01)
    assert interpolate(curve, 0.5, float) == 10
    assert interpolate(curve, 0.99, float) is None


@pytest.mark.parametrize(
    ("peer", "cut_short", "ending"),
    [
        (60, False, "| 30x | ≥ 20x | yes |"),
        (30, False, "| 15x | ≥ 20x | **no** |"),
        (60, True, "| more than 30x | ≥ 20x | yes |"),
        (30, True, "| more than 15x | ≥ 20x | not known |"),
    ],
)
def test_verdict_on_the_latest_figures(tmp_path, peer, cut_short, ending):
    results, measure = Results(tmp_path), cost("VACUUM, s", advantage=20)
    results.add(Figure("vacuum", "v", "pgdisk", measure, 99, False))
    results.add(Figure("vacuum", "v", "hnsw", measure, peer, cut_short))
    results.add(Figure("vacuum", "v", "pgdisk", measure, 2, False))
    assert markdown(results.read()[0]).strip().endswith(ending)


def test_wide_suite_ranks_by_the_best_peer():
    speeds = {
        "won": {"pgdisk": 9, "hnsw": 1, "vchordrq": 3},
        "lost": {"pgdisk": 9, "hnsw": 10, "vchordrq": 1, NO_SEARCH: 13},
        "at the limit": {"pgdisk": 9, "hnsw": 1, "vchordrq": 8, NO_SEARCH: 12},
    }
    figures = [
        Figure("wide", "v", engine, against_peers(name), value, False)
        for name, line in speeds.items()
        for engine, value in line.items()
    ]
    rows = [line.split(" | ") for line in markdown(figures).splitlines()[-3:]]
    assert [(row[1], row[-1]) for row in rows] == [
        ("lost", "**no** |"),
        ("at the limit", "yes, by no search |"),
        ("won", "yes |"),
    ]
