"""Recall at default settings, on the kinds of data and history that trouble graph indexes."""

import numpy as np
import pytest

from exact import assert_good_answers, nearest, recall
from tables import OPERATORS, WAYS, indexed_table
from vectors import clusters, gaussian, queries_near

each_way = pytest.mark.parametrize("way", WAYS)


@pytest.mark.parametrize("kind", ["vector", "halfvec"])
@pytest.mark.parametrize("metric", OPERATORS)
def test_every_operator_class(db, kind, metric):
    points = clusters(4000)
    indexed_table(db, points, kind=kind, metric=metric)
    assert_good_answers(db, queries_near(points), metric=metric)


@pytest.mark.parametrize(
    ("dimensions", "rows"), [(1, 3000), (2, 3000), (515, 1000), (2001, 400), (16000, 150)]
)
def test_any_number_of_dimensions(db, dimensions, rows):
    points = clusters(rows, dimensions)
    indexed_table(db, points)
    assert_good_answers(db, queries_near(points, 8))


@each_way
def test_data_without_structure_for_any_k(db, way):
    indexed_table(db, gaussian(8000, 64), way=way)
    for k, count in [(1, 100), (10, 30), (100, 5), (1000, 2)]:
        assert_good_answers(db, gaussian(count, 64, seed=k), k)


@each_way
@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_data_far_from_the_origin(db, way, metric):
    points = clusters(4000) + np.float32(1000 if metric == "l2" else 10)
    indexed_table(db, points, way=way, metric=metric)
    assert_good_answers(db, queries_near(points), metric=metric)


@each_way
@pytest.mark.parametrize("metric", OPERATORS)
def test_extreme_magnitudes_leave_other_rows_alone(db, way, metric):
    ordinary = clusters(2500)
    scales = np.array([1e30, 1e19, 1e10, 1e-12, 1e-23, 1e-38], np.float32)[:, None]
    points = np.concatenate([ordinary[:6] * scales, ordinary])
    indexed_table(db, points, way=way, metric=metric)
    assert_good_answers(db, queries_near(ordinary), metric=metric)
    assert_good_answers(db, points[:6], metric=metric, minimum=0.9)
    assert recall(db, [nearest(ordinary[9], 3000, metric=metric)]) == 1


@each_way
def test_inner_product_with_uneven_norms(db, way):
    norms = np.random.default_rng(5).lognormal(sigma=1.2, size=(5000, 1)).astype(np.float32)
    points = clusters(5000) * norms
    indexed_table(db, points, way=way, metric="ip")
    for scale in (1e-3, 1, -1):
        assert_good_answers(db, queries_near(points) * np.float32(scale), metric="ip")
    assert_good_answers(db, queries_near(points, 2), 4000, metric="ip")


@each_way
def test_copies_of_one_vector_are_all_found_and_hide_nothing(db, way):
    points = clusters(4000)
    points[::3] = points[1]
    indexed_table(db, points, way=way)
    assert_good_answers(db, points[1:2], 1335, minimum=1)
    assert_good_answers(db, queries_near(points))


def test_dead_rows_cost_only_time(db):
    points = clusters(6000)
    indexed_table(db, points)
    query = points[3000]
    db.execute(f"DELETE FROM items WHERE id IN (SELECT id FROM ({nearest(query, 2000)}) s)")
    db.execute("UPDATE items SET v = v + v - v, tag = 1 WHERE id % 2 = 0")
    assert_good_answers(db, queries_near(points[2900:3100]))


@pytest.mark.parametrize("share", [2, 10, 100, 1000])
def test_filters_keep_recall(db, share):
    points = clusters(12000)
    indexed_table(db, points)
    for where in (f"id % {share} = 0", f"id < {len(points) // share}"):
        assert_good_answers(db, queries_near(points, 12), where=where)
