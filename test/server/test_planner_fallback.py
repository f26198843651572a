"""A search whose matching rows lie far from the query gives way to an exact plan."""

import numpy as np
import pytest
from psycopg.types.json import Jsonb

from exact import FORBID_INDEX, fetch, nearest, recall
from tables import copy_rows, create_index, indexed_table, scalar
from vectors import gaussian, literal

# Along the first axis in order of id, so that a range of ids is a region of space.
ROWS = 20000
POINTS = gaussian(ROWS, 8)
POINTS[:, 0] = np.linspace(0, 100, ROWS)
NEAR, FAR = POINTS[100], POINTS[-100]
FILTER = "id < 6000"


@pytest.fixture
def items(db):
    indexed_table(db, POINTS)
    db.execute("CREATE INDEX by_id ON items (id)")
    return db


def fallback_node(db, sql):
    [([explained],)] = fetch(db, f"EXPLAIN (ANALYZE, VERBOSE, FORMAT json) {sql}")
    found = "SELECT jsonb_path_query_first(%s, '$.** ? (exists (@.Fallbacks))')"
    return scalar(db, found, [Jsonb(explained)])


def test_only_a_long_search_falls_back(items):
    near, far = (nearest(query, where=FILTER) + " OFFSET 3" for query in (NEAR, FAR))
    assert fallback_node(items, near)["Fallbacks"] == 0
    node = fallback_node(items, far)
    assert node["Fallbacks"] == 1
    assert node["Row Budget"] < ROWS / 4
    assert fetch(items, far) == fetch(items, far, FORBID_INDEX)
    assert recall(items, [near], {}) >= 0.9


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
    ):
        assert fallback_node(items, sql) is None
        assert len(fetch(items, sql)) == 10


@pytest.mark.parametrize("workers", [0, 2])
def test_the_exact_plan_may_prune_partitions_and_run_in_parallel(db, workers):
    db.execute("CREATE TABLE items (id int, v vector(8)) PARTITION BY RANGE (id)")
    for part, bounds in enumerate(["(0) TO (10)", "(10) TO (20)", f"(20) TO ({ROWS})"]):
        db.execute(f"CREATE TABLE part{part} PARTITION OF items FOR VALUES FROM {bounds}")
    copy_rows(db, POINTS)
    create_index(db)
    db.execute(f"""CREATE TABLE hidden AS SELECT 5998 AS id; ANALYZE items, hidden;
        SET plan_cache_mode = force_generic_plan; SET max_parallel_workers_per_gather = {workers};
        SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0""")
    where = "id + 0 < 6000 AND id NOT IN (TABLE hidden) AND id >= {} AND id > (SELECT 25)"
    db.execute(f"PREPARE search (int) AS {nearest(FAR, 3, where=where.format('$1'))}")
    node = fallback_node(db, "EXECUTE search (10)")
    assert node["Fallbacks"] == 1
    assert ("Workers Planned" in str(node)) == (workers > 0)
    truth = fetch(db, nearest(FAR, 3, where=where.format(10)), FORBID_INDEX)
    assert fetch(db, "EXECUTE search (10)") == truth
