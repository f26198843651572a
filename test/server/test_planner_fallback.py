"""A search whose matching rows lie far from the query gives way to an exact plan."""

import numpy as np
import pytest
from psycopg.types.json import Jsonb

from exact import FORBID_INDEX, fetch, nearest, recall
from tables import indexed_table, scalar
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
