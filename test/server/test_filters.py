"""A scan ranks a filter's rows by their codes whenever that is the better way."""

import numpy as np
import pytest

from exact import FORBID_INDEX, analysed_nodes, buffers, fetch, is_search, nearest, recall
from tables import copy_rows, create_index, create_reader, create_table, indexed_table
from vectors import clusters, literal, queries_near, shuffled

ROWS = 20000
POINTS = shuffled(clusters(ROWS, 128))
QUERIES = queries_near(POINTS, 8)


@pytest.fixture
def items(db):
    """Tenant 0 has half of the rows, and 50 others the rest. The heap has room for HOT updates."""
    db.execute("""CREATE TABLE items (id int, tag int DEFAULT 0, v vector(128),
        tenant int GENERATED ALWAYS AS (id % 2 * (1 + id / 2 % 50)) STORED,
        labels int[] GENERATED ALWAYS AS (ARRAY[id % 40, 100 + id % 7]) STORED,
        day int GENERATED ALWAYS AS (id / 100) STORED) WITH (fillfactor = 70)""")
    copy_rows(db, POINTS)
    create_index(db)
    db.execute("""CREATE INDEX by_tenant ON items (tenant);
        CREATE INDEX ON items USING gin (labels);
        CREATE INDEX ON items USING brin (day) WITH (pages_per_range = 4);
        CREATE TABLE wanted AS SELECT id FROM items WHERE id % 600 = 1;
        UPDATE items SET tag = 1 WHERE id % 6 = 1; DELETE FROM items WHERE id % 11 = 0;
        ANALYZE; SET max_parallel_workers_per_gather = 0""")
    return db


def heap_rows_read(db, sql, settings=None):
    """By the index scans."""
    scans = [node for node in analysed_nodes(db, sql, settings) if "Order By" in node]
    assert scans, sql
    return sum(scan["Actual Rows"] + scan.get("Rows Removed by Filter", 0) for scan in scans)


FILTERS = {
    "btree": {"where": "tenant = (SELECT 7)"},
    "btree_list": {"where": "tenant = ANY (ARRAY(SELECT generate_series(7, 8)))"},
    "gin": {"where": "labels @> '{3}'"},
    "brin": {"where": "day BETWEEN (SELECT 20) AND (SELECT 23)"},
    "and": {"where": "labels @> '{103}' AND tenant > (SELECT 40)"},
    "or": {"where": "labels @> '{3}' OR tenant = 9"},
    "no_index": {"where": "id % 600 = 1"},
    "one_time": {"where": "id % 600 = 1 AND current_user IS NOT NULL"},
    "join": {"source": "items JOIN wanted USING (id)", "where": "wanted.id + 0 > 0"},
}


@pytest.mark.parametrize("work_mem", ["4MB", "64kB"])
def test_few_matching_rows_are_ranked_without_being_fetched(items, subtests, work_mem):
    """Among them are dead rows and HOT chains. In little memory, the bitmaps are lossy."""
    settings = {"work_mem": work_mem}
    for name, search in FILTERS.items():
        with subtests.test(name):
            searches = [nearest(query, **search) for query in QUERIES]
            assert is_search(items, searches[0], settings)
            assert recall(items, searches, settings) >= 0.95
            assert recall(items, [nearest(QUERIES[0], 5000, **search)], settings) == 1
            if work_mem == "4MB":
                # A scan of the table costs so much that the graph gets a longer try.
                most = 1000 if name in ("no_index", "one_time", "join") else 150
                assert heap_rows_read(items, searches[0]) < most


def test_pages_under_a_filter_repeat_nothing(items):
    for where in ("tenant = 0", "tenant = (SELECT 7)", "labels @> '{103}'", "id % 20 = 1"):
        for query in QUERIES:
            search = nearest(query, where=where)
            pages = [fetch(items, f"{search} OFFSET {10 * page}") for page in range(10)]
            assert len({row_id for page in pages for row_id, _ in page}) == 100, where


def test_a_generic_plan_suits_a_large_tenant_and_a_small_one(items):
    items.execute("""SET plan_cache_mode = force_generic_plan;
        PREPARE search AS SELECT id FROM items WHERE tenant = $1 ORDER BY v <-> $2 LIMIT 10""")
    for tenant in (0, 7, 0, 99):
        by_hand = buffers(items, nearest(QUERIES[0], where=f"tenant = {tenant}"))
        generic = buffers(items, f"EXECUTE search ({tenant}, {literal(QUERIES[0])})")
        assert generic < 1.5 * by_hand + 10


def test_each_rescan_reads_its_own_filter(items):
    for condition in ("tenant = n", "labels @> ARRAY[n]", "id % 60 = n"):
        sql = f"""SELECT n, s.id FROM unnest('{{7, 99, 8, 7}}'::int[]) n,
            LATERAL ({nearest(QUERIES[0], 5, where=condition)}) s"""
        assert is_search(items, sql)
        assert fetch(items, sql) == fetch(items, sql, FORBID_INDEX)


def test_a_partial_index_gives_no_row_outside_its_predicate(items):
    items.execute("DROP INDEX ann")
    create_index(items, where="id % 3 = 0")
    searches = [nearest(query, 99, where="id % 3 = 0 AND tenant = (SELECT 7)") for query in QUERIES]
    assert is_search(items, searches[0], {"enable_seqscan": "off"})
    assert recall(items, searches) == 1


def test_each_partition_has_its_own_filter(db):
    db.execute("CREATE TABLE items (id int, tag int, v vector(128)) PARTITION BY HASH (id)")
    db.execute("CREATE TABLE odd_one (v vector(128), tag int, id int)")
    db.execute(
        "ALTER TABLE items ATTACH PARTITION odd_one FOR VALUES WITH (MODULUS 2, REMAINDER 0)"
    )
    db.execute("CREATE TABLE other PARTITION OF items FOR VALUES WITH (MODULUS 2, REMAINDER 1)")
    copy_rows(db, POINTS)
    create_index(db)
    db.execute("CREATE INDEX ON other (id); ANALYZE items")
    sql = (
        f"SELECT * FROM generate_series(1, 1), ({nearest(QUERIES[0], where='id < (SELECT 300)')}) s"
    )
    assert heap_rows_read(db, sql) < 150
    assert fetch(db, sql) == fetch(db, sql, FORBID_INDEX)


def test_toasted_vectors_are_fetched_only_for_the_best(db):
    points = shuffled(clusters(3000, 768))
    indexed_table(db, points)
    sql = nearest(queries_near(points)[0], where="id % 10 = (SELECT 1)")
    assert recall(db, [sql], {}) >= 0.9
    assert buffers(db, sql) < buffers(db, sql, FORBID_INDEX) / 2


def test_a_policy_is_a_filter_like_any_other(items):
    items.execute("""CREATE TABLE members AS SELECT n AS member, n AS tenant
            FROM generate_series(0, 50) n;
        ALTER TABLE items ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON items USING (tenant IN (
            SELECT tenant FROM members WHERE member = current_setting('app.member')::int))""")
    items.execute(f"SET ROLE {create_reader(items)}")
    searches = [nearest(query) for query in QUERIES]
    for member, most in ((0, 0.2), (7, 1.5)):
        items.execute(f"SET app.member = {member}")
        assert recall(items, searches, {}) >= 0.95
        assert buffers(items, searches[0]) < most * buffers(items, searches[0], FORBID_INDEX)


@pytest.mark.parametrize("seqscan", ["on", "off"])
def test_no_function_sees_a_row_that_a_policy_hides(db, seqscan):
    create_table(db, 128)
    copy_rows(db, np.float32(POINTS[:3000] + 1000))  # so that their stored forms leave doubts
    db.execute("""CREATE FUNCTION loud(id int, v vector) RETURNS vector IMMUTABLE COST 0.001
        LANGUAGE plpgsql AS $$
            BEGIN IF id % 2 = 1 THEN RAISE NOTICE 'seen'; END IF; RETURN v; END $$;
        CREATE INDEX ON items (id); CREATE INDEX ON items ((vector_dims(loud(id, v))));
        ALTER TABLE items ENABLE ROW LEVEL SECURITY;
        CREATE POLICY even ON items USING (id % 2 = 0)""")
    create_index(db, "(loud(id, v)::vector(128)) vector_l2_ops")
    db.execute(f"ANALYZE items; SET enable_seqscan = {seqscan}; SET ROLE {create_reader(db)}")
    seen = []
    db.add_notice_handler(seen.append)
    distance = f"loud(id, v)::vector(128) <-> {literal(QUERIES[0] + 1000)}"
    ordered = f"SELECT id FROM items ORDER BY {distance}"
    assert is_search(db, f"{ordered} LIMIT 10")
    for sql in (
        ordered,
        f"{ordered} LIMIT 10",
        f"{ordered} LIMIT (SELECT NULL::int)",
        f"{ordered} FETCH FIRST 200 ROWS WITH TIES",
        f"SELECT * FROM ({ordered}) s LIMIT 10",
        f"SELECT DISTINCT {distance} FROM items ORDER BY 1 LIMIT 10",
        f"SELECT id FROM items WHERE random() < 2 ORDER BY {distance} LIMIT 10",
        f"SELECT id FROM items WHERE {distance} < 99 AND id < 900 ORDER BY {distance} LIMIT 10",
        f"SELECT id FROM items WHERE vector_dims(loud(id, v)) = 128 ORDER BY {distance} LIMIT 10",
        f"SELECT min({distance}) FROM items",
    ):
        assert fetch(db, sql)
        assert not seen, sql
