"""The result contract (docs/contract.md), for the shapes of query that people write.

Most tests use a poor graph and a small pool, so that searches often find a row late. That is what
would make a result short or unsorted.
"""

import numpy as np
import psycopg
import pytest

from exact import (
    FORBID_INDEX,
    FORCE_INDEX,
    fetch,
    is_search,
    nearest,
    recall,
    sort_key,
    uses_diskann,
)
from tables import copy_rows, create_index, create_table, indexed_table, last_scan, scalar
from vectors import as_text, gaussian, literal, shuffled

ROWS = 10000
DIMENSIONS = 32
POINTS = gaussian(ROWS, DIMENSIONS)
QUERIES = gaussian(4, DIMENSIONS, seed=1)
DISTANCE = f"v <-> {literal(QUERIES[0])}"
POOR_GRAPH = {"max_neighbors": 20, "l_value_ib": 10}
FORCE_STREAMING = FORCE_INDEX | {"enable_sort": "off", "enable_hashagg": "off"}


@pytest.fixture
def items(db):
    indexed_table(db, POINTS, **POOR_GRAPH)
    db.execute("SELECT diskann_prewarm('ann')")  # a search that must read pages looks further
    ids = [row_id for row_id, _ in fetch(db, nearest(QUERIES[0], 24), FORBID_INDEX)]
    # The planner takes this condition to pass half of the rows.
    db.execute(
        f"CREATE VIEW few AS SELECT * FROM items WHERE coalesce(id = ANY (ARRAY{ids}), false)"
    )
    db.execute("CREATE TABLE wanted AS SELECT id FROM few")
    db.execute("CREATE INDEX ON wanted (id); ANALYZE wanted; SET diskann.l_value_is = 10")
    return db


def force_index(db):
    for name, value in FORCE_STREAMING.items():
        db.execute(f"SET {name} = {value}")


def assert_sorted(rows):
    keys = [sort_key(row[1]) for row in rows]
    assert keys == sorted(keys)


# In each, {d} is the distance. Only the 24 nearest rows match, so that no other can stand in for
# one that is found late.
BOUNDED_SHAPES = {
    "filter": "SELECT id, {d} FROM few ORDER BY 2 LIMIT 30",
    "join": "SELECT id, {d} FROM items JOIN wanted USING (id) ORDER BY 2 LIMIT 30",
    "semi_join": "SELECT id, {d} FROM items WHERE id IN (TABLE wanted) ORDER BY 2 LIMIT 30",
    "second_key": "SELECT id, {d} FROM few ORDER BY 2, id LIMIT 30",
    "second_distance": "SELECT id, {d} FROM few ORDER BY 2, v <-> (SELECT v FROM items LIMIT 1)"
    " LIMIT 30",
    "offset": "SELECT id, {d} FROM few ORDER BY 2 LIMIT 30 OFFSET (SELECT 0)",
    "ties": "SELECT id, {d} FROM few ORDER BY 2 FETCH FIRST 30 ROWS WITH TIES",
    "volatile_limit": "SELECT id, {d} FROM few ORDER BY 2 LIMIT 30 + random()",
    "locking": "SELECT id, {d} FROM few ORDER BY 2 LIMIT 30 FOR UPDATE",
    "distinct": "SELECT DISTINCT ON (2) id, {d} FROM few ORDER BY 2, 1 LIMIT 30",
    "rank": "SELECT id, {d}, rank() OVER (ORDER BY {d}) FROM few ORDER BY 2 LIMIT 30",
    "set_returning": "SELECT id, {d}, generate_series(0, id % 10 / 9) FROM few ORDER BY 2 LIMIT 30",
    "outer_limit": "SELECT * FROM (SELECT id, {d} FROM few ORDER BY 2) s LIMIT 30",
    "outer_order": "SELECT * FROM (SELECT id, {d} FROM few ORDER BY 2) s ORDER BY 2 LIMIT 30",
    "outer_filter": "SELECT * FROM (SELECT id, {d} FROM items ORDER BY 2 OFFSET 0) s"
    " WHERE coalesce(id = ANY (ARRAY(TABLE wanted)), false) LIMIT 30",
    "outer_join": "SELECT s.* FROM (SELECT id, {d} FROM items ORDER BY 2) s"
    " JOIN few USING (id) ORDER BY 2 LIMIT 30",
    "cte": "WITH s AS MATERIALIZED (SELECT id, {d} FROM few ORDER BY 2 LIMIT 30) TABLE s",
    "lateral": "SELECT s.* FROM generate_series(1, 3) n, LATERAL (SELECT id, {d},"
    " rank() OVER (ORDER BY {d}) FROM few WHERE id + n > 0 ORDER BY 2 LIMIT 30) s",
}


def test_a_limit_above_the_matching_rows_gives_them_all(items, subtests):
    for name, shape in BOUNDED_SHAPES.items():
        with subtests.test(name):
            sql = shape.format(d=DISTANCE)
            assert is_search(items, sql, FORCE_STREAMING)
            assert fetch(items, sql, FORCE_STREAMING) == fetch(items, sql, FORBID_INDEX)


def test_only_a_scan_that_runs_out_is_run_again(items):
    def scans_made(count):
        counter = "SELECT pg_stat_get_xact_numscans('ann'::regclass)"
        with items.transaction():
            before = scalar(items, counter)
            items.execute(
                f"SELECT * FROM ({nearest(QUERIES[0], 'ALL', source='few')}) s LIMIT {count}"
            )
            return scalar(items, counter) - before

    force_index(items)
    assert scans_made(5) == 1
    # The narrowest search that runs out, so that it finds some row late and drops it.
    assert scans_made(25) == 2


def test_a_window_over_every_row_counts_every_row(items):
    sql = f"SELECT count(*) OVER (ORDER BY {DISTANCE} ROWS BETWEEN CURRENT ROW AND UNBOUNDED"
    sql += f" FOLLOWING) FROM items ORDER BY {DISTANCE} LIMIT 1"
    assert uses_diskann(items, sql, FORCE_STREAMING)
    assert fetch(items, sql, FORCE_STREAMING) == [(ROWS,)]


@pytest.mark.parametrize(
    "shape",
    [
        "SELECT id, {d} FROM items ORDER BY 2",
        "SELECT id, {d} FROM items ORDER BY 2 LIMIT ALL OFFSET 7",
        "SELECT id, {d} FROM items ORDER BY 2 LIMIT (SELECT NULL::int) OFFSET 7",
        "SELECT id, {d}, rank() OVER (ORDER BY {d}) FROM items ORDER BY 2 LIMIT (SELECT NULL::int)",
        "SELECT ARRAY(SELECT {d} FROM items ORDER BY 1) LIMIT 1",
        "SELECT array_agg(d) FROM (SELECT {d} AS d FROM items ORDER BY 1) s LIMIT 1",
    ],
)
def test_an_unbounded_query_is_exact(items, shape):
    sql = shape.format(d=DISTANCE)
    assert uses_diskann(items, sql, FORCE_STREAMING)
    rows, truth = fetch(items, sql, FORCE_STREAMING), fetch(items, sql, FORBID_INDEX)
    assert [row[1:] or row for row in rows] == [row[1:] or row for row in truth]


def test_an_outer_limit_streams_in_order(items):
    force_index(items)
    sql = f"SELECT * FROM (SELECT id, {DISTANCE} FROM items ORDER BY 2) s LIMIT 10"
    rows = items.execute(sql).fetchall()
    assert len(rows) == 10
    assert_sorted(rows)
    assert last_scan(items)["sequential_passes"] == 0


def test_limits_mean_what_they_do_without_the_index(items):
    force_index(items)
    items.execute("SET plan_cache_mode = force_generic_plan")
    search = f"SELECT id, {DISTANCE} FROM items ORDER BY 2"
    items.execute(f"PREPARE page (bigint, bigint) AS {search} LIMIT $1 OFFSET $2")
    assert uses_diskann(items, "EXECUTE page (1, 1)")
    most = 2**63 - 1
    for count, offset, expected in [
        (5, 3, 5),
        (5, "NULL", 5),
        ("NULL", 3, ROWS - 3),
        (0, 3, 0),
        (10, ROWS - 4, 4),
        (most, 5, ROWS - 5),
        (most, most, 0),
    ]:
        for sql in (f"EXECUTE page ({count}, {offset})", f"{search} LIMIT {count} OFFSET {offset}"):
            rows = items.execute(sql).fetchall()
            assert len(rows) == expected, sql
            assert_sorted(rows)
    for count, offset, clause in [(-1, 5, "LIMIT"), (5, -9, "OFFSET")]:
        for sql in (f"EXECUTE page ({count}, {offset})", f"{search} LIMIT {count} OFFSET {offset}"):
            with pytest.raises(psycopg.DataError, match=f"{clause} must not be negative"):
                items.execute(sql)


def test_a_limit_may_change_with_each_rescan(items):
    sql = f"""SELECT n, count(*) FROM unnest('{{40, 1, 300, 7}}'::int[]) n,
        LATERAL (SELECT id FROM items ORDER BY {DISTANCE} LIMIT n OFFSET n) s GROUP BY n"""
    assert uses_diskann(items, sql, FORCE_INDEX)
    assert sorted(fetch(items, sql, FORCE_INDEX)) == [(1, 1), (7, 7), (40, 40), (300, 300)]


def test_volatile_expressions_run_once_and_in_order(items):
    force_index(items)
    items.execute("CREATE SEQUENCE counts START 200; CREATE SEQUENCE numbers")
    sql = f"SELECT id FROM items ORDER BY {DISTANCE} LIMIT nextval('counts')"
    assert len(items.execute(sql).fetchall()) == 200
    assert scalar(items, "SELECT currval('counts')") == 200

    sql = f"SELECT nextval('numbers') FROM items ORDER BY {DISTANCE} LIMIT 500"
    assert uses_diskann(items, sql)
    assert items.execute(sql).fetchall() == [(n,) for n in range(1, 501)]


def test_a_volatile_condition_runs_once_for_a_row(items, subtests):
    """Where starting again would repeat it, the plan must not be one that may start again."""
    items.execute("""CREATE TABLE calls (id int);
        CREATE FUNCTION noted(id int) RETURNS boolean COST 0.001 LANGUAGE sql
            AS 'INSERT INTO calls VALUES (id) RETURNING true'""")
    force_index(items)
    for condition in ("noted(id)", "(SELECT noted(id))"):
        items.execute(f"CREATE OR REPLACE VIEW watched AS SELECT * FROM few WHERE {condition}")
        for name in ("filter", "join", "ties", "distinct", "rank", "set_returning", "outer_limit"):
            with subtests.test(f"{name} {condition}"):
                items.execute("TRUNCATE calls")
                sql = (
                    BOUNDED_SHAPES[name]
                    .replace(" few ", " watched ")
                    .replace(" items ", " watched ")
                )
                assert len(items.execute(sql.format(d=DISTANCE)).fetchall()) >= 24
                assert scalar(items, "SELECT count(*) = count(DISTINCT id) FROM calls")


def test_a_tie_break_sees_every_copy(db):
    points = gaussian(100, 8, seed=3).repeat(60, axis=0)
    indexed_table(db, shuffled(np.concatenate([gaussian(6000, 8), points])), metric="cosine")
    for query in gaussian(40, 8, seed=4):
        left_out = f"""WITH found AS MATERIALIZED (
                SELECT id, v FROM items ORDER BY v <=> {literal(query)}, id DESC LIMIT 100)
            SELECT count(*) FROM found JOIN items ON items.v = found.v AND items.id > found.id
            WHERE items.id NOT IN (SELECT id FROM found)"""
        assert scalar(db, left_out) == 0


def test_ties_are_kept_and_broken(db):
    points = POINTS.copy()
    points[1000:1100] = QUERIES[0]
    indexed_table(db, points)
    search = f"SELECT id FROM items ORDER BY {DISTANCE}"
    tied = fetch(db, f"{search} FETCH FIRST 5 ROWS WITH TIES", FORCE_STREAMING)
    assert sorted(tied) == [(n,) for n in range(1000, 1100)]
    broken = fetch(db, f"{search}, id DESC LIMIT 3 OFFSET 1", FORCE_STREAMING)
    assert broken == [(1098,), (1097,), (1096,)]


@pytest.mark.parametrize("limit", ["LIMIT 10", "FETCH FIRST 10 ROWS WITH TIES"])
def test_parallel_workers_search_as_the_leader_does(items, limit):
    sql = f"SELECT id, {DISTANCE} FROM items ORDER BY 2 {limit}"
    items.execute("SELECT diskann_prewarm('ann')")  # A search widens while pages miss.
    in_worker = FORCE_INDEX | {"debug_parallel_query": "on"}
    assert fetch(items, sql, in_worker) == fetch(items, sql, FORCE_INDEX)
    [([explained],)] = fetch(items, f"EXPLAIN (ANALYZE, BUFFERS, FORMAT json) {sql}", in_worker)
    assert explained["Plan"]["Workers Launched"] == 1
    assert explained["Plan"]["Shared Hit Blocks"] < ROWS


def test_partitions_merge_into_one_answer(db):
    db.execute(f"CREATE TABLE items (id int, v vector({DIMENSIONS})) PARTITION BY RANGE (id)")
    for part, bounds in enumerate(["(0) TO (5)", "(5) TO (1200)", "(1200) TO (MAXVALUE)"]):
        db.execute(f"CREATE TABLE part{part} PARTITION OF items FOR VALUES FROM {bounds}")
    copy_rows(db, POINTS)
    create_index(db)
    db.execute("ANALYZE items")
    for where in ("true", "id < (SELECT 1200)", "id % 50 = 0"):
        searches = [nearest(query, 100, where=where) for query in QUERIES]
        assert uses_diskann(db, searches[0], FORCE_INDEX)
        assert recall(db, searches) >= 0.95


def test_iterative_search_cuts_short_only_when_off(items):
    sql = nearest(QUERIES[0], 30, where="id % 2 = 0")
    counts = {
        mode: len(fetch(items, sql, FORCE_INDEX | {"diskann.iterative_search": mode}))
        for mode in ("Relaxed_Order", "STRICT_ORDER", "off")
    }
    assert counts["Relaxed_Order"] == counts["STRICT_ORDER"] == 30
    assert counts["off"] < 30


def test_rows_without_a_distance_come_last(db):
    points = np.concatenate([np.zeros((3, DIMENSIONS), np.float32), POINTS[:200]])
    create_table(db, DIMENSIONS)
    db.execute("INSERT INTO items (id) VALUES (-1), (-2)")
    copy_rows(db, points)
    create_index(db, "v vector_cosine_ops")
    for query in (QUERIES[0], points[0]):
        for limit in (204, 300, "ALL"):
            assert recall(db, [nearest(query, limit, metric="cosine")]) == 1
    force_index(db)
    sql = "SELECT id FROM items ORDER BY v <=> (SELECT %s::vector) LIMIT 9"
    assert len(db.execute(sql, [None]).fetchall()) == 9
    assert min(db.execute(sql, [as_text(QUERIES[0])]).fetchall()) >= (3,)
