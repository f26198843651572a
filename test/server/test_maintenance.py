"""VACUUM and the commands that empty, rewrite or move a table."""

import pytest

from exact import assert_good_answers, assert_sound
from tables import copy_rows, create_index, indexed_table, scalar, stats, verify
from vectors import clusters, queries_near, shuffled

POINTS = shuffled(clusters(3000))


def index_bytes(db):
    return scalar(db, "SELECT pg_relation_size('ann')")


@pytest.mark.both_ways
@pytest.mark.parametrize("persistence", ["", "UNLOGGED", "TEMPORARY"])
def test_life_of_a_table(db, persistence):
    indexed_table(db, POINTS[:2000], persistence=persistence)
    copy_rows(db, POINTS[2000:], first_id=2000)
    db.execute("DELETE FROM items WHERE id % 3 = 0")
    db.execute("VACUUM items")
    assert stats(db)["rows"] == 2000
    assert_sound(db, POINTS)

    db.execute("TRUNCATE items")
    assert stats(db)["rows"] == 0
    copy_rows(db, POINTS[:1000])
    assert_sound(db, POINTS)


@pytest.mark.parametrize(
    "command",
    [
        "REINDEX INDEX ann",
        "VACUUM FULL items",
        "ALTER TABLE items SET UNLOGGED",
        "ALTER TABLE items ALTER tag TYPE bigint",
        "BEGIN; TRUNCATE items; ROLLBACK",
        "BEGIN; REINDEX INDEX ann; DELETE FROM items; ROLLBACK",
        "ALTER INDEX ann SET (max_neighbors = 20)",
    ],
)
def test_a_session_that_used_the_index_follows_its_replacement(connect, db, command):
    indexed_table(db, POINTS[:1500])
    db.execute("DELETE FROM items WHERE id % 3 = 0")
    assert_sound(db, POINTS)
    connect().execute(command)
    copy_rows(db, POINTS[1500:2000], first_id=1500)
    assert_sound(db, POINTS)


@pytest.mark.both_ways
def test_few_deletes_leave_tombstones_and_more_free_their_slots(db):
    indexed_table(db, POINTS)
    db.execute("DELETE FROM items WHERE id % 100 = 0")
    db.execute("VACUUM (INDEX_CLEANUP on) items")
    assert (stats(db)["rows"], stats(db)["tombstones"]) == (2970, 30)
    assert_sound(db, POINTS)

    db.execute("DELETE FROM items WHERE id % 10 = 0")
    db.execute("VACUUM items")
    assert (stats(db)["rows"], stats(db)["tombstones"]) == (2700, 0)
    assert stats(db)["free_slots"] >= 300
    assert_sound(db, POINTS)


@pytest.mark.both_ways
def test_size_and_recall_stay_level_under_churn(db):
    points = shuffled(clusters(9000))
    indexed_table(db, points[:3000])
    built_bytes = index_bytes(db)
    for first_id in range(3000, len(points), 150):
        db.execute("DELETE FROM items WHERE id < %s", [first_id - 2850])
        db.execute("VACUUM items")
        copy_rows(db, points[first_id : first_id + 150], first_id=first_id)
    assert index_bytes(db) <= 1.15 * built_bytes
    assert_sound(db, points)


@pytest.mark.both_ways
def test_parallel_vacuum(db):
    indexed_table(db, POINTS)
    create_index(db, "v vector_cosine_ops", index="by_angle")
    db.execute("DELETE FROM items WHERE id % 2 = 0")
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    db.execute("SET min_parallel_index_scan_size = 0")
    db.execute("VACUUM (PARALLEL 2, VERBOSE) items")
    assert any("launched 1 parallel vacuum worker" in notice for notice in notices)

    for index, metric in (("ann", "l2"), ("by_angle", "cosine")):
        verify(db, index)
        assert (stats(db, index)["rows"], stats(db, index)["tombstones"]) == (1500, 0)
        assert_good_answers(db, queries_near(POINTS), metric=metric)


@pytest.mark.both_ways
def test_vacuum_in_the_least_memory(db):
    points = shuffled(clusters(20_000))
    indexed_table(db, points)
    db.execute("DELETE FROM items WHERE id % 10 < 6")
    db.execute("SET maintenance_work_mem = '1MB'")
    db.execute("VACUUM items")
    assert (stats(db)["rows"], stats(db)["tombstones"]) == (8000, 0)
    assert_sound(db, points)
