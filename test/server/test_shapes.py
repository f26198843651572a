"""The queries that applications send use the index, and their lookalikes stay exact."""

import math

import numpy as np
import pytest

from exact import FORBID_INDEX, FORCE_INDEX, buffers, fetch, is_search
from neighbors import recall_among
from servers import start_server
from tables import indexed_table, last_scan
from vectors import clusters, gaussian, literal, queries_near, shuffled

ROWS = 20000
POINTS = shuffled(clusters(ROWS))
QUERIES = queries_near(POINTS, 8)
TOP_TEN = "SELECT id FROM items ORDER BY v <=> {q} LIMIT 10"


@pytest.fixture(scope="module")
def shared_server():
    with start_server({"max_parallel_workers_per_gather": 0}) as server, server.connect() as db:
        indexed_table(db, POINTS, metric="cosine")
        db.execute("ALTER TABLE items ADD PRIMARY KEY (id)")
        yield server


@pytest.fixture
def items(shared_server):
    """Whatever a test changes is rolled back."""
    with shared_server.connect(prepare_threshold=None) as db, db.transaction(force_rollback=True):
        yield db


def for_query(sql, query=QUERIES[0]):
    return sql.replace("{d}", "(v <=> {q})").replace("{q}", literal(query))


def assert_like_a_search(db, sql, by_hand=TOP_TEN):
    """It finds the right rows, by their first column, with about the work of its form by hand."""
    found = wanted = work = least_work = 0
    for query in QUERIES:
        rows, truth = (fetch(db, for_query(sql, query), s) for s in ({}, FORBID_INDEX))
        assert len({row[0] for row in rows}) == len(rows) <= len(truth)
        found += len({row[0] for row in rows} & {row[0] for row in truth})
        wanted += len(truth)
        work += buffers(db, for_query(sql, query))
        least_work += buffers(db, for_query(by_hand, query))
    assert found >= 0.95 * wanted > 0
    assert work <= 2 * least_work


CUTOFFS = [
    "{d} < 0.0115",
    "0.0115 >= {d}",
    "({q} <=> v) < 0.0115::real",
    "1 - {d} > 0.9885",
    "-{d} >= (SELECT -0.0115)",
    "100 * (1 - {d} / 2) > 99.425 AND tag = 0",
    "{d}::numeric < 0.0115",
    "{d} BETWEEN 0 AND 0.0115",
]


@pytest.mark.parametrize("cutoff", CUTOFFS)
def test_a_cutoff_ends_the_search(items, cutoff):
    assert_like_a_search(items, f"SELECT id FROM items WHERE {cutoff} ORDER BY {{d}} LIMIT 10")


def test_a_cutoff_with_a_large_limit_is_a_range_search(items):
    for radius, least in ((0.0115, 1), (0.15, 1000)):
        sql = f"SELECT id FROM items WHERE {{d}} < {radius} ORDER BY {{d}} LIMIT 100000"
        assert is_search(items, for_query(sql))
        found, truth = (
            {(n, *row) for n, q in enumerate(QUERIES) for row in fetch(items, for_query(sql, q), s)}
            for s in ({}, FORBID_INDEX)
        )
        assert found <= truth
        assert len(found) >= 0.97 * len(truth) >= least


def test_a_cutoff_may_come_from_a_parameter_or_an_outer_row(items):
    items.execute("""SET LOCAL plan_cache_mode = force_generic_plan;
        CREATE FUNCTION matches(q vector, least_similarity float8, wanted int) RETURNS SETOF int
        LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN QUERY SELECT id FROM items
            WHERE 1 - (v <=> q) > least_similarity ORDER BY v <=> q LIMIT wanted; END $$""")
    assert_like_a_search(items, "SELECT matches({q}, 0.9885, 10)")
    assert fetch(items, for_query("SELECT matches({q}, NULL, 10)")) == []
    assert fetch(items, for_query("SELECT matches({q}, 'NaN', 10)")) == []
    assert len(fetch(items, for_query("SELECT matches({q}, '-Infinity', 10)"))) == 10
    assert_like_a_search(
        items,
        """SELECT s.id FROM unnest('{0, 0.0115}'::float8[]) r,
            LATERAL (SELECT id FROM items WHERE {d} < r ORDER BY {d} LIMIT 10) s""",
        f"({TOP_TEN}) UNION ALL ({TOP_TEN})",
    )


@pytest.mark.parametrize(
    "condition", ["{d} > 0.9", "{d} < 0.001 OR id < 10", "abs({d} - 1) < 0.01", "{d} * -1 < -0.9"]
)
def test_other_conditions_on_the_distance_end_nothing(items, condition):
    sql = for_query(f"SELECT id FROM items WHERE {condition} ORDER BY {{d}} LIMIT 10")
    assert len(fetch(items, sql, FORCE_INDEX)) == 10


ORDERS = [
    "1 - {d} DESC",
    "1 - {d} / 2 DESC NULLS LAST",
    "-{d} DESC",
    "1 + {d}",
    "{d} NULLS FIRST",
    "100 * {d}",
    "1 / (1 + {d}) DESC",
    "(1 - {d})::numeric * 100 DESC",
    "sqrt(2 * {d})",
    "exp(-{d}) DESC",
]


def comparable(rows):
    return [tuple("NaN" if x != x else x for x in row) for row in rows]


@pytest.mark.parametrize("order", ORDERS)
def test_a_monotone_function_orders_as_in_sql(items, order):
    assert_like_a_search(items, f"SELECT id FROM items ORDER BY {order} LIMIT 10")

    zero = literal(np.zeros(POINTS.shape[1]))
    items.execute(f"INSERT INTO items (id, v) VALUES (-1, NULL), (-2, NULL), (-3, {zero})")
    for where in ("true", "id < 5", "1 - {d} > 0.9885"):
        for limit in (1, 3, 9):
            sql = for_query(f"SELECT id, {{d}} FROM items WHERE {where} ORDER BY {order}, id")
            rows, truth = (fetch(items, f"{sql} LIMIT {limit}", s) for s in ({}, FORBID_INDEX))
            assert comparable(rows) == comparable(truth)


def test_a_parameter_may_spoil_the_order(items):
    items.execute("SET LOCAL plan_cache_mode = force_generic_plan")
    sql = for_query("SELECT id FROM items ORDER BY %s * {d}, id LIMIT 10")
    items.execute(f"PREPARE scaled (float8) AS {sql % '$1'}")
    assert is_search(items, "EXECUTE scaled (1)")
    for factor in ("'-1'", "'0'", "NULL", "'NaN'", "'Infinity'"):
        truth = fetch(items, sql % f"{factor}::float8", FORBID_INDEX)
        assert fetch(items, f"EXECUTE scaled ({factor})") == truth
    items.execute("EXECUTE scaled (2)")
    assert last_scan(items)["sequential_passes"] == 0


def test_ties_that_rounding_makes_are_seen_whole(items):
    sql = for_query("SELECT id FROM items ORDER BY 1e14 + {d}, id LIMIT 10")
    assert is_search(items, sql)
    assert fetch(items, sql) == fetch(items, sql, FORBID_INDEX)


BEST_FORTY = TOP_TEN.replace("10", "40")
SHAPES = {
    "row_number": "SELECT id, row_number() OVER (ORDER BY {d}) r FROM items ORDER BY r LIMIT 10",
    "rank": "SELECT id, rank() OVER (ORDER BY 1 - {d} DESC) FROM items ORDER BY 2, 1 LIMIT 10",
    "unordered_window": "SELECT id, row_number() OVER () FROM items ORDER BY {d} LIMIT 10",
    "outer_rank": "WITH ranked AS (SELECT id, rank() OVER (ORDER BY {d}) AS r FROM items)"
    " SELECT * FROM ranked ORDER BY r, id LIMIT 10",
    "running": "SELECT id, count(*) OVER w, lag(id) OVER w FROM items WINDOW w AS (ORDER BY {d})"
    " ORDER BY {d} LIMIT 10",
    "min": "SELECT id / 4, min({d}) FROM items GROUP BY 1 ORDER BY 2 LIMIT 10",
    "max": "SELECT id / 4, max(1 - {d}) FROM items GROUP BY 1 ORDER BY 2 DESC LIMIT 10",
    "of_min": "SELECT id % 500, 1 - min({d}) FROM items GROUP BY 1 ORDER BY 2 DESC LIMIT 10",
    "distinct_on": "SELECT * FROM (SELECT DISTINCT ON (id / 4) id, {d} AS d FROM items"
    " ORDER BY id / 4, d) best ORDER BY d LIMIT 10",
    "unique_row": "SELECT a.id FROM items a, items b WHERE b.id = 7 AND a.id <> b.id"
    " ORDER BY a.v <=> b.v LIMIT 10",
    "cte": "WITH q AS MATERIALIZED (SELECT {q}::vector AS e) SELECT id FROM items, q"
    " ORDER BY 1 - (v <=> e) DESC LIMIT 10",
    "mean": "SELECT id FROM items, (SELECT avg(v) e FROM items WHERE id BETWEEN 7 AND 7) q"
    " WHERE e <=> v < 0.5 ORDER BY e <=> v LIMIT 10",
}


@pytest.mark.parametrize("name", SHAPES)
def test_ranks_groups_and_joined_vectors(items, name):
    assert_like_a_search(items, SHAPES[name], BEST_FORTY)


def test_the_genetic_planner_joins_a_vector(items):
    items.execute("SET LOCAL geqo_threshold = 2")
    assert_like_a_search(items, SHAPES["unique_row"], BEST_FORTY)


@pytest.mark.parametrize("name", ["max", "of_min", "min"])
def test_groups_with_no_distance_take_their_places(items, name):
    zero = literal(np.zeros(POINTS.shape[1]))
    items.execute(f"UPDATE items SET v = CASE WHEN id > 3 THEN {zero}::vector END WHERE id < 5")
    rows, truth = (fetch(items, for_query(SHAPES[name]), s) for s in ({}, FORBID_INDEX))
    assert comparable(rows) == comparable(truth)


LOOKALIKES = [
    ("SELECT id FROM items ORDER BY {d} DESC LIMIT 10", "nearer rows first"),
    ("SELECT id FROM items ORDER BY 1 / ({d} - 0.5) DESC LIMIT 10", "nearer rows first"),
    ("SELECT id FROM items ORDER BY round({d}), id LIMIT 10", "strictly monotone"),
    ("SELECT id FROM items ORDER BY {d} + id LIMIT 10", "strictly monotone"),
    ("SELECT id FROM items ORDER BY tag, {d} LIMIT 10", "strictly monotone"),
    ("SELECT id FROM items ORDER BY v <-> {q} LIMIT 10", "No diskann index has this operator"),
    ("SELECT id FROM items WHERE {d} < 0.01 ORDER BY {d}", "no LIMIT"),
    ("SELECT id, count(*) OVER () FROM items ORDER BY {d} LIMIT 10", "all of the rows"),
    ("SELECT id, cume_dist() OVER (ORDER BY {d}) FROM items ORDER BY 2 LIMIT 10", "all of"),
    (
        "SELECT rank() OVER (PARTITION BY id % 2 ORDER BY {d}) FROM items ORDER BY 1 LIMIT 9",
        "all of",
    ),
    ("SELECT id, rank() OVER (ORDER BY {d}) FROM items ORDER BY 2 DESC LIMIT 10", "monotone"),
    (
        "SELECT * FROM (SELECT id, rank() OVER (ORDER BY {d}) AS r FROM items) s"
        " WHERE id % 2 = 0 ORDER BY r LIMIT 10",
        "needs all of its rows",
    ),
    ("SELECT id / 4, min({d}), count(*) FROM items GROUP BY 1 ORDER BY 2 LIMIT 10", "all of"),
    ("SELECT id / 4, max({d}) FROM items GROUP BY 1 ORDER BY 2 LIMIT 10", "nearer rows first"),
    ("SELECT id / 4, avg({d}) FROM items GROUP BY 1 ORDER BY 2 LIMIT 10", "all of the rows"),
    ("SELECT min({d}) FROM items GROUP BY id / 4 HAVING count(*) > 3 ORDER BY 1 LIMIT 9", "all of"),
    (
        "SELECT * FROM (SELECT DISTINCT ON (id / 4) id, {d} AS d FROM items ORDER BY id / 4, d) s"
        " WHERE id % 4 = 1 ORDER BY d LIMIT 10",
        "all of the rows",
    ),
    ("SELECT a.id FROM items a, items b WHERE b.id < 2 ORDER BY a.v <=> b.v LIMIT 9", "one row"),
    ("SELECT id FROM items WHERE id < 9 ORDER BY {d} LIMIT 5", "estimated to be faster"),
]


@pytest.mark.parametrize(("sql", "reason"), LOOKALIKES)
def test_a_lookalike_is_no_search_and_the_user_can_ask_why(items, sql, reason):
    details = []
    items.add_notice_handler(lambda notice: details.append(notice.message_detail))
    assert not is_search(items, for_query(sql))
    assert details == []
    is_search(items, for_query(sql), {"diskann.explain_unused_index": "on"})
    [detail] = details
    assert reason in detail


def test_pages_repeat_nothing_and_miss_no_more_than_one_long_limit(db):
    """On data so hard that every page misses some rows."""
    points, queries = gaussian(ROWS, 24), gaussian(40, 24, seed=1)
    indexed_table(db, points)
    db.execute("SELECT diskann_prewarm('ann')")
    missed = {"long": 0, "offset": 0, "keyset": 0}
    for query in queries:
        distance = f"v <-> {literal(query)}"
        select = f"SELECT id, {distance} FROM items"
        found = {"long": fetch(db, f"{select} ORDER BY 2 LIMIT 100"), "offset": [], "keyset": []}
        last_id, last = -1, -math.inf
        for page in range(10):
            found["offset"] += fetch(db, f"{select} ORDER BY 2 LIMIT 10 OFFSET {10 * page}")
            after = f"({distance}, id) > ('{last!r}'::float8, {last_id})"
            found["keyset"] += fetch(db, f"{select} WHERE {after} ORDER BY 2, 1 LIMIT 10")
            last_id, last = found["keyset"][-1]
        for way, rows in found.items():
            assert len({row[0] for row in rows}) == 100, way
            missed[way] += round(100 - 100 * recall_among(points, query, [r[0] for r in rows], 100))
    assert max(missed["offset"], missed["keyset"]) <= missed["long"], missed
