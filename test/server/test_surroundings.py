"""The index when the server around it is in an unusual state."""

import psycopg
import pytest

from exact import FORCE_INDEX, assert_sound, nearest
from servers import relation_file, wait_until
from tables import copy_rows, indexed_table, scalar, stats
from vectors import clusters, shuffled

POINTS = shuffled(clusters(2000))


@pytest.mark.parametrize("persistence", ["", "UNLOGGED"])
def test_a_column_that_loses_its_dimension_keeps_its_index(db, connect, persistence):
    indexed_table(db, POINTS[:1000], persistence=persistence)
    db.execute("ALTER TABLE items ALTER v TYPE vector")
    for session, first in ((db, 1000), (connect(), 1500)):
        copy_rows(session, POINTS[first : first + 500], first_id=first)
        session.execute("DELETE FROM items WHERE id % 10 = 0")
        session.execute("VACUUM items")
        assert_sound(session, POINTS)
        with pytest.raises(psycopg.DataError, match="different vector dimensions 32 and 2"):
            session.execute("INSERT INTO items (v) VALUES ('[1,2]')")

    with pytest.raises(psycopg.DataError, match="no declared dimension"):
        db.execute("REINDEX INDEX ann")
    assert_sound(db, POINTS)


@pytest.mark.parametrize("workers", [0, 1])
def test_settings_survive_loading_the_library_in_a_parallel_query(db, connect, workers):
    """With no workers, the session's own backend is the one that loads it."""
    indexed_table(db, POINTS)
    db.execute(f"""
        CREATE FUNCTION search() RETURNS text PARALLEL SAFE LANGUAGE plpgsql AS $$
        BEGIN
            PERFORM * FROM ({nearest(POINTS[0])}) found;
            RETURN current_setting('diskann.l_value_is');
        END $$
    """)
    session = connect()
    session.execute("SET diskann.l_value_is = 77; SET diskann.iterative_search = off")
    session.execute(f"SET debug_parallel_query = on; SET max_parallel_workers = {workers}")
    assert scalar(session, "SELECT search()") == "77"
    assert scalar(session, "SHOW diskann.l_value_is") == "77"
    assert scalar(session, "SHOW diskann.iterative_search") == "off"


@pytest.mark.both_ways
def test_vacuum_needs_no_room_for_a_free_space_map(server, db, connect):
    indexed_table(db, POINTS)
    db.execute("DELETE FROM items WHERE id >= 1000")
    index_file = relation_file(server, db, "ann")
    free_space_map = index_file.with_name(index_file.name + "_fsm")
    free_space_map.symlink_to("/dev/full")
    try:
        with connect() as session:
            session.execute("VACUUM items")
            assert scalar(session, "SELECT rows FROM diskann_stats('ann')") == 1000
    finally:
        free_space_map.unlink()

    # With room on the disk again, the next VACUUM that has work records all free slots.
    db.execute("DELETE FROM items WHERE id >= 900")
    db.execute("VACUUM items")
    size = scalar(db, "SELECT pg_relation_size('ann')")
    copy_rows(db, POINTS[900:1700], first_id=900)
    assert scalar(db, "SELECT pg_relation_size('ann')") <= size * 1.1
    assert_sound(db, POINTS)


@pytest.mark.soak
def test_a_snapshot_that_is_too_old_gets_an_error(db, new_server):
    """The server counts a snapshot's age in whole minutes."""
    if db.info.server_version >= 170000:
        pytest.skip("only PostgreSQL 16 has old_snapshot_threshold")
    server = new_server({"old_snapshot_threshold": "1min"} | FORCE_INDEX)
    with server.connect() as writer, server.connect() as reader:
        indexed_table(writer, POINTS)
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        assert len(reader.execute(nearest(POINTS[0])).fetchall()) == 10
        writer.execute("DELETE FROM items")

        def is_vacuumed():
            writer.execute("SELECT pg_sleep(1), pg_current_xact_id()")
            writer.execute("VACUUM (TRUNCATE off) items")
            return stats(writer)["rows"] == 0

        wait_until(is_vacuumed, seconds=300)
        with pytest.raises(psycopg.Error, match="snapshot too old"):
            reader.execute(nearest(POINTS[0]))
