"""A search that cannot go filter first gives way to an exact plan, if its rows lie far away.

That is the lot of an index of format 1, which has no row codes, and of a join with partitions.
"""

import numpy as np
import pytest

from exact import FORBID_INDEX, analysed_nodes, fetch, nearest, recall
from format_fixture import FOLDER, install_files
from servers import start_server
from tables import copy_rows, create_index, stats
from vectors import gaussian, literal

# Along the first axis in order of id, so that a range of ids is a region of space.
ROWS = 20000
POINTS = gaussian(ROWS, 8)
POINTS[:, 0] = np.linspace(0, 100, ROWS)
NEAR, FAR = POINTS[100], POINTS[-100]
FILTER = "id < 6000"


@pytest.fixture(scope="module")
def old_server():
    with start_server(initdb_options=["--data-checksums"]) as server:
        install_files(server, FOLDER / "format-1.tar.xz")
        with server.connect() as db:
            db.execute("DROP INDEX by_cosine, by_ip; DELETE FROM items")
            db.execute("VACUUM (TRUNCATE off) items")
            copy_rows(db, POINTS)
            db.execute("CREATE INDEX by_id ON items (id); ANALYZE items")
            assert stats(db, "by_l2")["format_version"] == 1
        yield server


@pytest.fixture
def items(old_server):
    with old_server.connect(prepare_threshold=None) as db, db.transaction(force_rollback=True):
        yield db


def fallback_node(db, sql):
    [node] = [node for node in analysed_nodes(db, sql) if "Fallbacks" in node]
    return node


def test_only_a_long_search_falls_back(items):
    near, far = (nearest(query, where=FILTER) + " OFFSET 3" for query in (NEAR, FAR))
    assert fallback_node(items, near)["Fallbacks"] == 0
    node = fallback_node(items, far)
    assert node["Fallbacks"] == 1
    assert node["Row Budget"] < ROWS / 4
    assert fetch(items, far) == fetch(items, far, FORBID_INDEX)
    assert recall(items, [near], {}) >= 0.9


def test_a_later_page_may_fall_back(items):
    """The first pages are found at once, and then the matching rows near the query run out."""
    sql = nearest(FAR, where=f"{FILTER} OR id > {ROWS - 25}") + " OFFSET 20"
    assert fallback_node(items, sql)["Fallbacks"] == 1
    assert fetch(items, sql) == fetch(items, sql, FORBID_INDEX)


def test_each_rescan_decides_afresh(items):
    sql = f"""SELECT a.id, s.* FROM items a, LATERAL (SELECT id, v <-> a.v FROM items
        WHERE {FILTER} ORDER BY 2 LIMIT 1) s WHERE a.id IN (5, 19000, 7, 19900) ORDER BY a.id % 7"""
    assert fallback_node(items, sql)["Fallbacks"] == 2
    assert fetch(items, sql) == fetch(items, sql, FORBID_INDEX)


def test_a_rescan_that_changes_nothing_repeats_the_exact_rows(items):
    search = nearest(FAR, where=FILTER)
    sql = f"SELECT s.* FROM generate_series(1, 3) n LEFT JOIN ({search}) s ON n + s.id > 0"
    assert fetch(items, sql, {"enable_material": "off"}) == 3 * fetch(items, search, FORBID_INDEX)


def test_joins_and_generic_plans_fall_back_too(items):
    items.execute(f"CREATE TABLE wanted AS SELECT id FROM items WHERE {FILTER}")
    items.execute("CREATE UNIQUE INDEX ON wanted (id); ANALYZE wanted")
    items.execute("SET plan_cache_mode = force_generic_plan")
    items.execute("""PREPARE search AS SELECT id, v <-> $1 FROM items JOIN wanted USING (id)
        ORDER BY 2 LIMIT $2""")
    sql = f"EXECUTE search ({literal(FAR)}, 10)"
    assert fallback_node(items, sql)["Fallbacks"] == 1
    assert fetch(items, sql) == fetch(items, nearest(FAR, where=FILTER), FORBID_INDEX)


def test_a_search_with_side_effects_is_never_abandoned(items):
    for sql in (
        nearest(FAR, where=FILTER) + " FOR UPDATE",
        nearest(FAR, where=f"{FILTER} AND random() < 2"),
        nearest(FAR, where=f"{FILTER} AND (SELECT id + random() >= 0)"),
    ):
        assert "Row Budget" not in fallback_node(items, sql)
        assert len(fetch(items, sql)) == 10


@pytest.mark.parametrize("workers", [0, 2])
def test_the_exact_plan_may_prune_partitions_and_run_in_parallel(db, workers):
    db.execute("CREATE TABLE items (id int, v vector(8)) PARTITION BY RANGE (id)")
    for part, bounds in enumerate(["(0) TO (10)", "(10) TO (20)", f"(20) TO ({ROWS})"]):
        db.execute(f"CREATE TABLE part{part} PARTITION OF items FOR VALUES FROM {bounds}")
    copy_rows(db, POINTS)
    create_index(db)
    db.execute(f"""CREATE TABLE wanted AS SELECT id FROM items WHERE {FILTER};
        CREATE UNIQUE INDEX ON wanted (id);
        CREATE TABLE hidden AS SELECT 5998 AS id; ANALYZE items, wanted, hidden;
        SET plan_cache_mode = force_generic_plan; SET max_parallel_workers_per_gather = {workers};
        SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0""")
    where = "id IN (TABLE wanted) AND id NOT IN (TABLE hidden) AND id >= {} AND id > (SELECT 25)"
    db.execute(f"PREPARE search (int) AS {nearest(FAR, 3, where=where.format('$1'))}")
    node = fallback_node(db, "EXECUTE search (10)")
    assert node["Fallbacks"] == 1
    assert ("Workers Planned" in str(node)) == (workers > 0)
    truth = fetch(db, nearest(FAR, 3, where=where.format(10)), FORBID_INDEX)
    assert fetch(db, "EXECUTE search (10)") == truth
