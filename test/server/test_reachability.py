"""Histories that cut rows off in other graph indexes.

diskann_verify checks that a path leads to every row. These tests also check that searches find it.
"""

import numpy as np
import pytest

from exact import FORCE_INDEX, assert_good_answers, assert_sound, fetch, nearest
from tables import WAYS, copy_rows, indexed_table, stats, verify
from vectors import clusters, gaussian, shuffled

each_way = pytest.mark.parametrize("way", WAYS)


def assert_rows_find_themselves(db, points):
    verify(db)
    assert_good_answers(db, shuffled(points)[:100], k=1)


def along_a_line():
    return np.linspace(0, 100, 4000, dtype=np.float32)[:, None] + gaussian(4000, 8) / 10


def ever_longer():
    points = shuffled(clusters(4000))
    return points * np.geomspace(1, 1000, len(points), dtype=np.float32)[:, None]


def island_by_island():
    return 100 * np.repeat(gaussian(40), 100, axis=0) + gaussian(4000, seed=1)


@each_way
@pytest.mark.parametrize("make_points", [along_a_line, ever_longer, island_by_island])
def test_sorted_loads(db, make_points, way):
    points = make_points()
    indexed_table(db, points, way=way)
    assert_rows_find_themselves(db, points)
    assert_good_answers(db, shuffled(points, seed=1)[:30])


@pytest.mark.both_ways
@each_way
def test_thousands_of_equal_vectors(db, way):
    points = shuffled(clusters(6000))
    points[1000:5000] = points[0]
    indexed_table(db, points, way=way)
    assert_rows_find_themselves(db, points[5000:])
    assert_good_answers(db, points[:1], k=4001, minimum=1)

    db.execute("DELETE FROM items WHERE id = 0 OR id BETWEEN 1000 AND 4990")
    db.execute("VACUUM items")
    verify(db)
    found = fetch(db, nearest(points[0], 9), FORCE_INDEX)
    assert sorted(found) == [(row_id, 0) for row_id in range(4991, 5000)]


@each_way
def test_outliers(db, way):
    points = shuffled(clusters(4000))
    outliers = gaussian(40) * np.geomspace(10, 1e6, 40, dtype=np.float32)[:, None]
    points[::100] = outliers
    indexed_table(db, points, way=way)
    assert_rows_find_themselves(db, outliers)
    assert_rows_find_themselves(db, points)


@pytest.mark.both_ways
@pytest.mark.parametrize(
    "kept", ["id % 10 = 0", "id % 500 = 7", "id >= 3800", "id = 1234"], ids=str
)
def test_deleting_most_rows_and_so_the_entry_points(db, kept):
    points = clusters(4000)
    indexed_table(db, points)
    db.execute(f"DELETE FROM items WHERE NOT ({kept})")
    assert_sound(db, points)
    db.execute("VACUUM items")
    assert_sound(db, points)
    copy_rows(db, points[::4] + 0.01, first_id=len(points))
    assert_sound(db, points)


@pytest.mark.both_ways
@pytest.mark.parametrize("vacuum", [False, True], ids=["dead_rows_stay", "vacuumed"])
def test_deleting_everything(db, vacuum):
    points = clusters(2000)
    indexed_table(db, points)
    db.execute("DELETE FROM items")
    if vacuum:
        db.execute("VACUUM items")
        assert stats(db)["rows"] == 0
    verify(db)
    assert fetch(db, nearest(points[0]), FORCE_INDEX) == []
    copy_rows(db, points + 0.01)
    assert_rows_find_themselves(db, points + 0.01)


@pytest.mark.both_ways
@pytest.mark.parametrize("trained", [False, True], ids=["untrained", "trained"])
def test_gradual_change_of_embedding_model(db, trained):
    """The new vectors share neither centre, scale nor directions with those of the build."""
    indexed_table(db, clusters(4000), product_quantized=trained)
    assert stats(db)["product_quantized"] == trained
    new_points = shuffled(clusters(4000, seed=9)) / 20 + 3
    for first_id in range(0, len(new_points), 500):
        db.execute("DELETE FROM items WHERE id >= %s AND id < %s", [first_id, first_id + 500])
        copy_rows(db, new_points[first_id : first_id + 500], first_id=first_id)
        db.execute("VACUUM items")
        assert_sound(db, new_points[: first_id + 500])
    assert_rows_find_themselves(db, new_points)
