"""Crashes and a full disk."""

import psycopg
import pytest

from exact import assert_sound
from servers import limit_backend, relation_file
from tables import copy_rows, create_index, create_table, indexed_table, scalar, stats
from vectors import clusters, shuffled
from workload import Workload, workload_table


def crash_and_recover(server):
    server.kill()
    server.start()
    return server.connect()


@pytest.mark.both_ways
@pytest.mark.parametrize("crashes", [4, pytest.param(100, marks=pytest.mark.soak)])
def test_kill_under_load(new_server, crashes):
    # A small cache and an eager WAL writer put half-finished inserts and repairs on disk.
    server = new_server({"shared_buffers": "1MB", "wal_writer_delay": "1ms", "wal_buffers": "64kB"})
    points = shuffled(clusters(3000))
    with server.connect() as db:
        workload_table(db, points)

    for crash in range(crashes):
        with Workload(server, points, seed=crash, writers=4, vacuums=1, checkpoints=1) as load:
            load.wait_for(writers=50 + crash * 37 % 100)
            load.crash_server()
        server.start()
        with server.connect() as db:
            assert_sound(db, points)

    with server.connect() as db:
        db.execute("VACUUM (INDEX_CLEANUP on) items")
        assert stats(db)["rows"] == len(points)
        assert_sound(db, points)


def test_slots_of_a_purged_index_are_found_again_without_the_free_space_map(new_server):
    server = new_server()
    points = shuffled(clusters(6000))
    with server.connect() as db:
        indexed_table(db, points)
        built_bytes = scalar(db, "SELECT pg_relation_size('ann')")
        db.execute("DELETE FROM items WHERE id > 0")
        db.execute("VACUUM items")
        path = relation_file(server, db, "ann")
    server.stop()
    path.with_name(path.name + "_fsm").unlink()  # as on a promoted standby
    server.start()
    with server.connect() as db:
        db.execute("DELETE FROM items WHERE id = 0")
        db.execute("VACUUM (INDEX_CLEANUP on) items")
        copy_rows(db, points[:4000])
        assert scalar(db, "SELECT pg_relation_size('ann')") <= 1.02 * built_bytes
        assert_sound(db, points)


@pytest.mark.parametrize("wal_level", ["minimal", "replica"])
def test_new_index_survives_a_crash(new_server, wal_level):
    """Under `minimal`, the creating transaction logs neither its build nor its inserts."""
    server = new_server({"wal_level": wal_level, "max_wal_senders": 0, "wal_skip_threshold": 0})
    points = shuffled(clusters(3000))
    with server.connect() as db:
        with db.transaction():
            indexed_table(db, points[:2000])
            copy_rows(db, points[2000:2500], first_id=2000)
        copy_rows(db, points[2500:], first_id=2500)
    with crash_and_recover(server) as db:
        assert stats(db)["rows"] == len(points)
        assert_sound(db, points)


@pytest.mark.both_ways
def test_unlogged_index_is_empty_and_usable_after_a_crash(new_server):
    server = new_server()
    points = clusters(2000)
    with server.connect() as db:
        indexed_table(db, points, persistence="UNLOGGED")
    with crash_and_recover(server) as db:
        assert stats(db)["rows"] == 0
        copy_rows(db, points)
        assert_sound(db, points)


@pytest.mark.both_ways
def test_full_disk_is_an_ordinary_error(new_server):
    """A limit on file size stands in for the disk. Only the index outgrows it, not WAL segments."""
    server = new_server(initdb_options=["--wal-segsize=1"])
    points = shuffled(clusters(5000, 48))
    with server.connect() as db:
        create_table(db, points.shape[1])
        create_index(db)
        copy_rows(db, points[:500])
        limit_backend(server, db, "fsize", 2 * 2**20)
        with pytest.raises(psycopg.Error, match="could not extend file"):
            copy_rows(db, points[500:], first_id=500)
        assert scalar(db, "SELECT count(*) FROM items") == 500
        assert_sound(db, points[:500])

        limit_backend(server, db, "fsize", "unlimited")
        db.execute("VACUUM items")
        copy_rows(db, points[500:], first_id=500)

        limit_backend(server, db, "fsize", 2 * 2**20)
        with pytest.raises(psycopg.Error, match=r"could not (extend|write)"):
            db.execute("REINDEX INDEX ann")
    with server.connect() as db:
        assert_sound(db, points)
