"""diskann_health: who sees what, at what cost, and the running totals."""

import psycopg
import pytest

from exact import FORCE_INDEX, buffers, fetch, nearest
from servers import limit_backend
from tables import create_index, create_table, health, indexed_table, last_scan, scalar
from vectors import clusters, queries_near, shuffled

POINTS = shuffled(clusters(5000))
QUERIES = queries_near(POINTS, 5)
NAMES = "SELECT coalesce(array_agg(index::text ORDER BY index::text), '{}') FROM diskann_health()"


@pytest.fixture
def with_totals(db):
    if db.info.server_version < 170000:
        pytest.skip("running totals need PostgreSQL 17")


def test_contents_come_from_one_page(db):
    indexed_table(db, POINTS)
    db.execute("DELETE FROM items WHERE id < 50")
    db.execute("VACUUM (INDEX_CLEANUP on) items")
    found = health(db)
    assert found["format_version"] == 2
    assert found["size_bytes"] == scalar(db, "SELECT pg_relation_size('ann')")
    assert found["live_records"] == pytest.approx(len(POINTS) - 50, rel=0.01)
    assert (found["dead_rows"], found["unlinked_rows"]) == (50, 0)
    assert buffers(db, "SELECT * FROM diskann_health('ann')") == 1


def test_a_monitor_sees_every_index_and_others_those_they_may_read(db, database):
    indexed_table(db, POINTS[:100])
    monitor, user = f"{database}_monitor", f"{database}_user"
    db.execute(f"""
        CREATE ROLE {monitor} IN ROLE pg_monitor; CREATE ROLE {user};
        ALTER TABLE items ENABLE ROW LEVEL SECURITY;
        CREATE SCHEMA hidden; CREATE TABLE hidden.parent (v vector(2)) PARTITION BY RANGE (v);
        CREATE TABLE hidden.child PARTITION OF hidden.parent DEFAULT;
        CREATE INDEX ON hidden.parent USING diskann (v vector_l2_ops);
        SET ROLE {monitor}""")
    assert scalar(db, NAMES) == ["ann", "hidden.child_v_idx"]
    assert health(db)["live_records"] > 0

    for change in ("SELECT", f"GRANT SELECT ON items TO {user}"):
        db.execute(f"RESET ROLE; {change}; SET ROLE {user}")
        assert scalar(db, NAMES) == []
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            health(db)
    db.execute(f"RESET ROLE; ALTER TABLE items DISABLE ROW LEVEL SECURITY; SET ROLE {user}")
    assert scalar(db, NAMES) == ["ann"]

    db.execute("RESET ROLE; CREATE INDEX by_id ON items (id)")
    for relation in ("items", "by_id", "hidden.parent_v_idx"):
        with pytest.raises(psycopg.errors.WrongObjectType):
            health(db, relation)


def test_an_index_that_cannot_be_read_at_once_has_nulls(db, connect):
    indexed_table(db, POINTS[:100])
    create_index(db, index="invalid")
    db.execute("UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'invalid'::regclass")
    other = connect()
    create_table(other, 8, table="scratch", persistence="TEMPORARY")
    create_index(other, index="private", table="scratch")
    with other.transaction():
        other.execute("REINDEX INDEX ann")
        db.execute("SET lock_timeout = '10s'")
        assert db.execute("SELECT size_bytes FROM diskann_health()").fetchall() == [(None,)] * 3
    assert health(db)["size_bytes"] > 0


def test_totals_add_up_the_searches_of_all_sessions(db, connect, with_totals):
    indexed_table(db, POINTS)
    create_index(db, "v vector_cosine_ops", index="idle")
    hops = 0
    for query in QUERIES:
        session = connect()
        fetch(session, nearest(query), FORCE_INDEX)
        hops += last_scan(session)["hops"]
    totals = health(db)
    assert (totals["searches"], totals["hops"]) == (len(QUERIES), hops)
    assert (totals["passes"], totals["plan_changes"]) == (0, 0)
    assert totals["counted_since"] is not None
    assert (health(db, "idle")["searches"], health(db, "idle")["counted_since"]) == (0, None)

    each = "SELECT FROM items b ORDER BY b.v <-> a.v LIMIT 3"
    fetch(db, f"SELECT FROM items a, LATERAL ({each}) n WHERE a.id < 7")
    fetch(db, nearest(QUERIES[0]), {"track_counts": "off"})
    assert health(db)["searches"] == len(QUERIES) + 7

    # The planner cannot know how few rows pass, so the search starts in the graph.
    fetch(db, nearest(QUERIES[0], where="id % 100 < 1"), FORCE_INDEX)
    assert health(db)["plan_changes"] == 1


@pytest.mark.soak
def test_dropped_indexes_give_up_their_places(new_server, with_totals):
    """There are 8,192 places, so these would fill most buckets."""
    db = new_server().connect()
    indexed_table(db, POINTS[:100])
    db.execute("SET enable_seqscan = off; CREATE TEMPORARY TABLE empty (v vector(1))")
    for _ in range(100):
        db.execute(nearest(QUERIES[0]))
        db.execute("""
            DO $$ BEGIN FOR i IN 1..120 LOOP
                BEGIN
                    CREATE INDEX ON empty USING diskann (v vector_l2_ops);
                    PERFORM FROM empty ORDER BY v <-> '[1]' LIMIT 1;
                    ASSERT (SELECT searches FROM diskann_health('empty_v_idx'::text::regclass)) = 1;
                    RAISE division_by_zero;
                EXCEPTION WHEN division_by_zero THEN END;
            END LOOP; END $$""")
    assert health(db)["searches"] == 100


def test_searches_go_on_without_shared_memory_for_the_totals(new_server, with_totals):
    server = new_server({"dynamic_shared_memory_type": "posix"})
    with server.connect() as db:
        indexed_table(db, POINTS[:100])
    server.restart()
    with server.connect() as db:
        limit_backend(server, db, "fsize", 64 << 10)
        assert len(fetch(db, nearest(QUERIES[0]), FORCE_INDEX)) == 10
        assert health(db)["searches"] is None
    assert "will not be counted" in server.log.read_text()
