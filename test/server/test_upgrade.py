"""A cluster that version 1.0 left in a crash, under this library. See cluster_fixture.py."""

import os
import platform
import subprocess

import psycopg
import pytest

from cluster_fixture import LATE_POINTS, unpack_cluster
from exact import assert_good_answers
from format_fixture import FOLDER, INDEXES, assert_indexes_sound
from servers import TEST_SETTINGS
from tables import copy_rows, create_index, health, scalar, stats, verify
from vectors import clusters, queries_near

SAVED_CLUSTER = FOLDER / "release-1.0-pg18.tar.xz"

OBJECTS = """
    SELECT pg_describe_object(classid, objid, 0), pg_get_functiondef(p.oid), proacl::text,
        obj_description(objid)
    FROM pg_depend LEFT JOIN pg_proc p ON p.oid = objid
    WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pgdisk') AND deptype = 'e'
    UNION ALL
    SELECT pg_describe_object('pg_amop'::regclass, o.oid, 0), NULL, NULL, NULL
    FROM pg_amop o JOIN pg_am a ON a.oid = amopmethod WHERE amname = 'diskann'
    ORDER BY 1"""
VERSION = "SELECT extversion FROM pg_extension WHERE extname = 'pgdisk'"
MEASURE = "SELECT to_jsonb(r) FROM diskann_recall('by_l2', 10, 20, '{0}') r"


@pytest.fixture
def recovered():
    archive = os.environ.get("PGDISK_OLD_CLUSTER", SAVED_CLUSTER)
    with unpack_cluster(archive) as server:
        written_by = (server.data / "PG_VERSION").read_text().strip()
        version = subprocess.check_output([server.bindir / "pg_config", "--version"], text=True)
        is_native = archive != SAVED_CLUSTER or platform.machine() == "x86_64"
        if not (is_native and version.startswith(f"PostgreSQL {written_by}")):
            pytest.skip("the saved cluster is of another server: use make test-upgrade")
        server.start(TEST_SETTINGS)
        assert "redo starts at" in server.log.read_text()
        yield server


def assert_all_sound(db):
    assert_indexes_sound(db, LATE_POINTS)
    verify(db, "late")
    verify(db, "unlogged")


def write_and_crash(server, db, first_id):
    """A trickle, a load several times the table's size, and a repair. Returns a new connection."""
    for i, point in enumerate(queries_near(LATE_POINTS, 20, seed=first_id)):
        copy_rows(db, point[None], first_id=first_id + i)
    copy_rows(db, clusters(3000, LATE_POINTS.shape[1], seed=first_id), first_id=first_id + 100)
    db.execute(f"DELETE FROM items WHERE id % 3 = 0 OR id > {first_id + 1000}")
    db.execute("VACUUM items")
    db.execute("INSERT INTO items (id) VALUES (-1)")
    server.kill()
    server.start()
    return server.connect()


def test_before_and_after_the_update(recovered):
    db = recovered.connect()
    assert scalar(db, VERSION) == "1.0"
    rows = "SELECT id, v::text FROM {} ORDER BY id"
    assert (
        db.execute(rows.format("items")).fetchall()
        == db.execute(rows.format("committed")).fetchall()
    )
    assert stats(db, "by_l2")["rows"] > scalar(db, "SELECT count(*) FROM items")
    assert stats(db, "unlogged")["rows"] == 0
    for index in INDEXES:
        verify(db, index)

    db = write_and_crash(recovered, db, 300_000)
    assert_all_sound(db)
    assert scalar(db, "SELECT diskann_prewarm('by_l2')") > 0
    old = scalar(db, MEASURE)
    assert set(old) == {"l_value_is", "recall", "index_ms", "exact_ms"}
    assert scalar(db, "SELECT hops FROM diskann_last_scan()") > 0
    with pytest.raises(psycopg.errors.UndefinedObject):
        create_index(db, "tag, v vector_l2_ops", index="keyed")
    with db.transaction(force_rollback=True):
        db.execute("REINDEX INDEX by_l2")
        assert stats(db, "by_l2")["format_version"] == 2
        assert_all_sound(db)

    db.execute("ALTER EXTENSION pgdisk UPDATE")
    db.execute("CREATE DATABASE fresh TEMPLATE template0")
    with recovered.connect("fresh") as fresh:
        fresh.execute("CREATE EXTENSION pgdisk CASCADE")
        assert scalar(db, VERSION) == scalar(fresh, VERSION) == "1.1"
        assert db.execute(OBJECTS).fetchall() == fresh.execute(OBJECTS).fetchall()
    new = scalar(db, MEASURE)
    assert min(old["recall"], new["recall"]) >= 0.95
    assert new["self_recall"] == 1

    create_index(db, "tag, v vector_l2_ops", index="keyed")
    db = write_and_crash(recovered, db, 400_000)
    assert_all_sound(db)
    verify(db, "keyed")
    assert_good_answers(db, queries_near(LATE_POINTS), where="tag = 0")
    assert {health(db, index)["format_version"] for index in (*INDEXES, "late")} == {1}
    assert health(db, "keyed")["format_version"] == 2
