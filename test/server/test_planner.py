"""The planner chooses well with no setting touched."""

import pytest

from exact import FORCE_INDEX, fetch, is_search, nearest, plan_nodes
from tables import copy_rows, create_index, create_table, indexed_table, scalar
from vectors import clusters, literal

POINTS = clusters(20000)
QUERY = POINTS[0]
DISTANCE = f"v <-> {literal(QUERY)}"


@pytest.fixture
def items(db):
    indexed_table(db, POINTS)
    db.execute("CREATE INDEX by_id ON items (id)")
    return db


def node_types(db, sql, settings=None):
    return [node["Node Type"] for node in plan_nodes(db, sql, settings)]


def indexes_used(db, sql):
    return {node["Index Name"] for node in plan_nodes(db, sql) if "Index Name" in node}


def test_a_search_is_one_node_above_the_scan(items):
    shape = ["Limit", "Custom Scan", "Index Scan"]
    assert node_types(items, nearest(QUERY)) == shape
    assert node_types(items, nearest(QUERY) + " OFFSET 20") == shape
    assert node_types(items, nearest(QUERY), {"enable_sort": "off"}) == shape


SEARCHES = {
    "second_key": "SELECT id FROM items ORDER BY {d}, id LIMIT 10",
    "sublink_limit": "SELECT id FROM items ORDER BY {d} LIMIT (SELECT 10)",
    "sublink_query": "SELECT id FROM items ORDER BY v <-> (SELECT v FROM items WHERE id = 5)"
    " LIMIT 10",
    "loose_filter": "SELECT id FROM items WHERE id > 5000 ORDER BY {d} LIMIT 10",
    "join": "SELECT a.id FROM items a JOIN items b USING (id) ORDER BY a.{d} LIMIT 10",
    "lateral": "SELECT s.id FROM items a,"
    " LATERAL (SELECT id FROM items ORDER BY v <-> a.v LIMIT 3) s",
    "correlated": "SELECT (SELECT id FROM items ORDER BY v <-> a.v LIMIT 1) FROM items a",
    "union_all": "SELECT id, {d} FROM items UNION ALL SELECT -id, {d} FROM items ORDER BY 2"
    " LIMIT 10",
    "rank": "SELECT id, rank() OVER (ORDER BY {d}) FROM items ORDER BY {d} LIMIT 20",
    "distinct": "SELECT DISTINCT ON ({d}) id FROM items ORDER BY {d} LIMIT 10",
    "outer_limit": "SELECT * FROM (SELECT id FROM items ORDER BY {d}) s LIMIT 10",
    "outer_order": "SELECT * FROM (SELECT id, {d} FROM items ORDER BY 2) s ORDER BY 2 LIMIT 10",
    "outer_join": "SELECT * FROM (SELECT id FROM items ORDER BY {d}) s JOIN items USING (id)"
    " LIMIT 10",
    "volatile_limit": "SELECT id FROM items ORDER BY {d} LIMIT 10 + 0 * random()",
    "set_returning": "SELECT generate_series(0, tag) FROM items ORDER BY {d} LIMIT 10",
    "update": "UPDATE items SET tag = 1"
    " WHERE id IN (SELECT id FROM items ORDER BY {d} LIMIT 5 FOR UPDATE)",
}


def test_searches_take_the_index(items):
    missed = [
        name for name, sql in SEARCHES.items() if not is_search(items, sql.format(d=DISTANCE))
    ]
    assert missed == []


def test_queries_that_need_every_row_do_not(items):
    for sql in (
        f"SELECT id FROM items ORDER BY {DISTANCE}",
        f"SELECT id FROM items ORDER BY {DISTANCE} LIMIT 15000",
        f"SELECT id FROM items WHERE id % 5000 = 0 AND tag = 1 ORDER BY {DISTANCE} LIMIT 10",
        f"SELECT min({DISTANCE}) FROM items",
        f"SELECT {DISTANCE}, count(*) FROM items GROUP BY 1 ORDER BY 1 LIMIT 10",
        f"DECLARE c CURSOR FOR SELECT id FROM items ORDER BY {DISTANCE}",
    ):
        assert "ann" not in indexes_used(items, sql)


def test_switching_index_scans_off_makes_every_plan_exact(items):
    nothing_allowed = {"enable_indexscan": "off", "enable_seqscan": "off", "enable_sort": "off"}
    for sql in SEARCHES.values():
        assert not is_search(items, sql.format(d=DISTANCE), nothing_allowed)

    items.execute(f"PREPARE cached AS {nearest(QUERY)}; EXECUTE cached; SET enable_indexscan = off")
    assert is_search(items, "EXECUTE cached")
    assert fetch(items, "EXECUTE cached") == fetch(items, nearest(QUERY))
    assert scalar(items, "SELECT hops FROM diskann_last_scan()") == 0


def test_a_scan_with_no_node_is_priced_as_exact(items):
    [scan] = plan_nodes(items, f"SELECT id FROM items ORDER BY {DISTANCE}", FORCE_INDEX)
    [sort, _] = plan_nodes(items, f"SELECT id FROM items ORDER BY {DISTANCE}")
    assert scan["Index Name"] == "ann"
    assert scan["Startup Cost"] > sort["Startup Cost"]


def test_an_unordered_scan_is_never_planned(db):
    indexed_table(db, POINTS[:500])
    create_index(db, index="partial", where="tag = 0")
    nothing_allowed = FORCE_INDEX | {"enable_sort": "off", "enable_bitmapscan": "off"}
    for sql in (
        "SELECT count(*) FROM items",
        "SELECT count(v) FROM items WHERE tag = 0",
        f"SELECT count(*) FROM (SELECT id FROM items ORDER BY {DISTANCE} DESC LIMIT 600) s",
    ):
        assert "Seq Scan" in node_types(db, sql, nothing_allowed)
        assert fetch(db, sql, nothing_allowed) == [(500,)]


@pytest.mark.parametrize(("dimensions", "rows"), [(32, 20000), (1536, 1500)])
def test_a_selective_filter_takes_a_btree(db, dimensions, rows):
    points = clusters(rows, dimensions)
    indexed_table(db, points)
    db.execute(
        "CREATE INDEX by_id ON items (id); CREATE TABLE few AS SELECT 7 * n AS id"
        " FROM generate_series(1, 20) n; ANALYZE few"
    )
    assert indexes_used(db, nearest(points[0])) == {"ann"}
    assert indexes_used(db, nearest(points[0], where="id < 30")) == {"by_id"}
    assert "ann" not in indexes_used(db, nearest(points[0], source="items JOIN few USING (id)"))


@pytest.mark.parametrize("count", [1, 10, 100])
def test_a_prepared_search_settles_on_a_generic_plan(items, count):
    items.execute("PREPARE search AS SELECT id FROM items ORDER BY v <-> $1 LIMIT $2")
    sql = f"EXECUTE search ({literal(QUERY)}, {count})"
    for _ in range(8):
        assert len(items.execute(sql).fetchall()) == count
    assert scalar(items, "SELECT generic_plans FROM pg_prepared_statements") == 3
    assert is_search(items, sql)


def test_a_first_query_is_planned_and_run_like_any_other(items, connect):
    assert node_types(connect(), nearest(QUERY)) == node_types(items, nearest(QUERY))
    newcomer = connect()
    assert len(newcomer.execute(nearest(QUERY)).fetchall()) == 10
    assert scalar(newcomer, "SELECT hops > 0 AND sequential_passes = 0 FROM diskann_last_scan()")


@pytest.mark.parametrize(("dimensions", "rows"), [(32, 5000), (768, 1000)])
def test_a_table_that_was_never_analysed(db, dimensions, rows):
    points = clusters(rows, dimensions)
    create_table(db, dimensions)
    create_index(db)
    copy_rows(db, points)
    assert is_search(db, nearest(points[0]))
    assert is_search(db, nearest(points[0]).replace("ORDER BY 2", "ORDER BY 2, 1"))
