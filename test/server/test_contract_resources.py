"""A scan can be cancelled, holds no lock between rows, keeps to work_mem and leaks nothing."""

import time

import psycopg
import pytest

from exact import uses_diskann
from servers import private_bytes
from tables import indexed_table, scalar
from vectors import clusters, literal

ROWS = 20000
POINTS = clusters(ROWS, 8)
DISTANCE = f"v <-> {literal(POINTS[0])}"

# One search for each row of `asked`, in each of the scan's orders.
LIMITS = {"relaxed": "LIMIT 5", "strict": "FETCH FIRST 5 ROWS WITH TIES", "exact": ""}


def searches(count, order, where="true"):
    return f"""SELECT count(*) FROM (SELECT v FROM asked LIMIT {count}) a,
        LATERAL (SELECT id FROM items WHERE {where} ORDER BY v <-> a.v {LIMITS[order]}) s"""


@pytest.fixture
def items(db):
    indexed_table(db, POINTS)
    db.execute("CREATE TABLE asked AS TABLE items; SET enable_seqscan = off; SET enable_sort = off")
    return db


def test_a_scan_can_be_cancelled(items):
    for order in LIMITS:
        sql = searches(ROWS, order, "id < 0")
        assert uses_diskann(items, sql)
        items.execute("SET statement_timeout = 100")
        start = time.monotonic()
        with pytest.raises(psycopg.errors.QueryCanceled):
            items.execute(sql)
        assert time.monotonic() - start < 1.1
        items.execute("RESET statement_timeout")
    assert scalar(items, searches(3, "relaxed")) == 15


def test_an_open_cursor_holds_up_no_writer(items, connect):
    writer = connect()
    writer.execute("DELETE FROM items WHERE id % 10 = 1; SET statement_timeout = '20s'")
    with items.transaction():
        items.execute(f"DECLARE c CURSOR FOR SELECT id, {DISTANCE} FROM items ORDER BY 2")
        rows = items.execute("FETCH 10 FROM c").fetchall()
        writer.execute("VACUUM items")
        writer.execute("INSERT INTO items SELECT -1, 0, v FROM asked WHERE id < 500")
        rows += items.execute("FETCH 490 FROM c").fetchall()
    ids = {row_id for row_id, _ in rows}
    assert len(ids) == 500
    assert all(row_id >= 0 and row_id % 10 != 1 for row_id in ids)
    assert rows == sorted(rows, key=lambda row: row[1])


def test_deep_scans_spill_and_clean_up(items):
    notices = []
    items.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    items.execute("SET work_mem = '64kB'; SET log_temp_files = 0; SET client_min_messages = log")
    for sql, expected in [
        (searches(2, "exact"), 2 * ROWS),
        # A volatile filter cannot be taken first.
        (searches(2, "relaxed", "id % 10000 + 0 * random() = 1"), 4),
        (searches(2, "strict").replace("FIRST 5", f"FIRST {ROWS}"), 2 * ROWS),
    ]:
        notices.clear()
        assert scalar(items, sql) == expected
        assert notices
        assert all(notice.startswith("temporary file: path") for notice in notices)
    assert scalar(items, "SELECT count(*) FROM pg_ls_tmpdir()") == 0


def test_rescans_leak_nothing(items):
    for order, count in [("relaxed", 5000), ("strict", 5000), ("exact", 20)]:
        sql = f"""SELECT (SELECT sum(total_bytes) FROM pg_backend_memory_contexts WHERE n > 0)
            FROM ({searches("%s", order)}) counted (n)"""
        few = scalar(items, sql, [count // 10])
        before = private_bytes(items)
        assert scalar(items, sql, [count]) <= few + 100_000
        assert private_bytes(items) <= before + 2_000_000


def test_errors_leak_nothing(items):
    failing = f"SELECT 1 / (id - id) FROM items ORDER BY {DISTANCE}"
    loop = f"""DO $$ BEGIN FOR i IN 1..1000 LOOP
        BEGIN PERFORM FROM ({failing} {LIMITS["relaxed"]}) s (x) WHERE x > 0;
        EXCEPTION WHEN division_by_zero THEN END;
        BEGIN PERFORM FROM ({failing} {LIMITS["strict"]}) s (x) WHERE x > 0;
        EXCEPTION WHEN division_by_zero THEN END;
    END LOOP; END $$"""
    items.execute(loop)
    before = private_bytes(items)
    items.execute(loop)
    assert private_bytes(items) <= before + 2_000_000
    assert scalar(items, "SELECT hops FROM diskann_last_scan()") > 0
