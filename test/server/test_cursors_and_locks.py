"""Cursors, row locks and concurrent updates: whatever must happen once, and in order."""

import threading

import psycopg
import pytest

from exact import FORBID_INDEX, analysed_nodes, fetch, is_search, nearest
from servers import wait_until
from tables import indexed_table, last_scan, scalar
from vectors import gaussian, literal

ROWS = 10000
QUERY = gaussian(1, seed=1)[0]
DISTANCE = f"v <-> {literal(QUERY)}"
EVERY_ROW = f"SELECT id, {DISTANCE} FROM items ORDER BY 2"


@pytest.fixture
def items(db):
    """A poor graph, which finds many rows late."""
    indexed_table(db, gaussian(ROWS), max_neighbors=20, l_value_ib=10)
    db.execute("SET diskann.l_value_is = 10")
    return db


def fetch_in_parts(db, sql, declared="CURSOR"):
    with db.transaction():
        db.execute(f"DECLARE c {declared} FOR {sql}")
        parts = list(iter(lambda: db.execute("FETCH 100 FROM c").fetchall(), []))
        db.execute("CLOSE c")
    return [row for part in parts for row in part]


def distances(rows):
    return [row[1] for row in rows]


@pytest.mark.parametrize("seqscan", ["on", "off"])
def test_a_query_with_no_limit_is_complete_however_it_is_read(items, seqscan):
    truth = distances(fetch(items, EVERY_ROW, FORBID_INDEX))
    items.execute(f"""SET enable_seqscan = {seqscan};
        CREATE FUNCTION in_loop() RETURNS SETOF float8 LANGUAGE plpgsql AS $$
        DECLARE c CURSOR FOR {EVERY_ROW}; n int; d float8;
        BEGIN
            OPEN c;
            LOOP FETCH c INTO n, d; EXIT WHEN NOT FOUND; RETURN NEXT d; END LOOP;
        END $$""")
    for declared in ("CURSOR", "SCROLL CURSOR", "CURSOR WITH HOLD"):
        assert distances(fetch_in_parts(items, EVERY_ROW, declared)) == truth
    assert scalar(items, "SELECT ARRAY(SELECT in_loop())") == truth


@pytest.mark.parametrize("scroll", ["NO SCROLL", "SCROLL"])
def test_a_streaming_cursor_is_sorted_and_reports_its_loss(items, scroll):
    items.execute("SET diskann.stream_cursors = on")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="left out"), items.transaction():
        items.execute(f"DECLARE c {scroll} CURSOR FOR {EVERY_ROW}")
        rows = items.execute("FETCH 5 FROM c").fetchall()
        assert last_scan(items)["sequential_passes"] == 0
        rows += items.execute("FETCH 995 FROM c").fetchall()
        assert len({row[0] for row in rows}) == 1000
        assert distances(rows) == sorted(distances(rows))
        items.execute("FETCH ALL FROM c")


def test_a_streaming_cursor_that_lost_nothing_ends_as_usual(items):
    items.execute("SET diskann.stream_cursors = on")
    sql = nearest(QUERY, "ALL", where="id % 700 = 0")
    assert is_search(items, f"DECLARE c CURSOR FOR {sql}")
    assert fetch_in_parts(items, sql) == fetch(items, sql, FORBID_INDEX)


CURSORS = [
    "SELECT id FROM items ORDER BY {d} LIMIT 50",
    "SELECT id FROM items ORDER BY {d} LIMIT 50 OFFSET 50",
    "SELECT id FROM items WHERE id % 9 = 0 ORDER BY {d}, id LIMIT 50",
    "SELECT id FROM items ORDER BY 1 / (1 + ({d})) DESC LIMIT 50",
    "SELECT id FROM items ORDER BY {d} LIMIT 50 FOR UPDATE",
    "SELECT id FROM items ORDER BY {d} LIMIT 50 + 0 * random() FOR UPDATE",
    "SELECT id FROM items ORDER BY {d} FOR UPDATE",
    "SELECT id FROM items JOIN wanted USING (id) ORDER BY {d} LIMIT 50 FOR UPDATE OF items",
    "SELECT * FROM top_fifty",
    "SELECT * FROM top_fifty FOR UPDATE",
    "SELECT * FROM (SELECT id FROM items ORDER BY {d} LIMIT 50 FOR UPDATE) s",
    "SELECT * FROM (SELECT id FROM items ORDER BY {d}) s LIMIT 50",
]


def test_current_of_names_the_row_that_was_fetched(items, subtests):
    items.execute(f"""CREATE VIEW top_fifty AS SELECT id FROM items ORDER BY {DISTANCE} LIMIT 50;
        CREATE TABLE wanted AS SELECT generate_series(0, {ROWS}, 2) id; ANALYZE wanted""")
    for sql in CURSORS:
        with subtests.test(sql), items.transaction(force_rollback=True):
            items.execute(f"DECLARE c CURSOR FOR {sql.format(d=DISTANCE)}")
            for _ in range(20):
                fetched = scalar(items, "FETCH c")
                deleted = scalar(items, "DELETE FROM items WHERE CURRENT OF c RETURNING id")
                assert deleted == fetched


def unlocked_ids(db):
    return {row[0] for row in db.execute("SELECT id FROM items FOR UPDATE SKIP LOCKED")}


def test_a_fetch_locks_only_its_own_rows(items, connect):
    with items.transaction():
        items.execute(f"DECLARE c CURSOR FOR {nearest(QUERY, 100)} FOR UPDATE")
        fetched = {row[0] for row in items.execute("FETCH 3 FROM c")}
        assert unlocked_ids(connect()) == set(range(ROWS)) - fetched


def test_workers_that_skip_locked_rows_share_them_all_out(items, connect):
    sql = f"{nearest(QUERY, 20, where='id % 100 = 0')} FOR UPDATE SKIP LOCKED"
    assert is_search(items, sql)
    shares = [connect(autocommit=False).execute(sql).fetchall() for _ in range(6)]
    assert [len(share) for share in shares] == [20, 20, 20, 20, 20, 0]
    assert all(distances(share) == sorted(distances(share)) for share in shares)
    assert unlocked_ids(items) == {n for n in range(ROWS) if n % 100 != 0}


def run_behind(db, writer, run):
    """Returns run(), which waits for the writer's open transaction and so sees it commit."""
    pid = db.info.backend_pid

    def commit_when_waited_for():
        wait_until(lambda: scalar(writer, "SELECT pg_blocking_pids(%s)", [pid]))
        writer.commit()

    committer = threading.Thread(target=commit_when_waited_for)
    committer.start()
    try:
        return run()
    finally:
        committer.join()


def test_rows_that_change_under_a_lock_give_way_to_others(items, connect):
    sql = f"{nearest(QUERY, where='tag = 0')} FOR UPDATE"
    changed = [row[0] for row in fetch(items, sql)[2:7]]
    writer = connect(autocommit=False)
    writer.execute("UPDATE items SET tag = 1 WHERE id = ANY (%s)", [changed[:4]])
    writer.execute("UPDATE items SET tag = 0 WHERE id = %s", [changed[4]])
    rows = run_behind(items, writer, lambda: fetch(items, sql))
    assert len({row[0] for row in rows}) == 10
    assert {row[0] for row in rows} & set(changed) == {changed[4]}
    assert distances(rows) == sorted(distances(rows))


def test_a_recheck_costs_one_more_search(items, connect):
    items.execute("CREATE TABLE jobs AS SELECT id, v, 0 AS nearest FROM items LIMIT 10")
    sql = "UPDATE jobs SET nearest = (SELECT id FROM items ORDER BY items.v <-> jobs.v LIMIT 1)"

    def hits():
        return analysed_nodes(items, sql)[0]["Shared Hit Blocks"]

    hits()
    alone = hits()
    writer = connect(autocommit=False)
    writer.execute("UPDATE jobs SET nearest = -1")
    assert run_behind(items, writer, hits) <= 3 * alone
