"""CREATE EXTENSION in the company that users keep, and moving a database elsewhere."""

import os
from pathlib import Path

import psycopg
import pytest

from cluster import Cluster
from exact import assert_sound
from servers import TEST_SETTINGS, relation_file
from tables import copy_rows, create_index, indexed_table, scalar, verify
from vectors import clusters, shuffled

POINTS = shuffled(clusters(2000))


@pytest.fixture
def bare_db(db):
    db.execute("DROP EXTENSION vector CASCADE")
    return db


def test_azures_extension_name_brings_in_everything(bare_db):
    bare_db.execute("CREATE EXTENSION IF NOT EXISTS pg_diskann CASCADE")
    indexed_table(bare_db, POINTS)
    assert_sound(bare_db, POINTS)
    assert "Microsoft" in scalar(
        bare_db, "SELECT comment FROM pg_available_extensions WHERE name = 'pg_diskann'"
    )


def test_another_access_method_named_diskann(bare_db):
    """pgvectorscale has one."""
    bare_db.execute("CREATE ACCESS METHOD diskann TYPE INDEX HANDLER bthandler")
    with pytest.raises(psycopg.Error, match="diskann") as raised:
        bare_db.execute("CREATE EXTENSION pgdisk CASCADE")
    assert "vectorscale" in raised.value.diag.message_hint


def test_pgvector_in_a_schema_of_its_own(bare_db):
    bare_db.execute('CREATE SCHEMA "Vector Types"; CREATE EXTENSION vector SCHEMA "Vector Types"')
    bare_db.execute("CREATE EXTENSION pgdisk")
    bare_db.execute('SET search_path = public, "Vector Types"')
    indexed_table(bare_db, POINTS)
    assert_sound(bare_db, POINTS)
    bare_db.execute("RESET search_path")
    assert scalar(bare_db, "SELECT recall FROM diskann_recall('ann', 10, 20, '{0}')") >= 0.95


@pytest.mark.both_ways
def test_dump_and_restore(server, database, db):
    indexed_table(db, POINTS, max_neighbors=24, alpha=1.1)
    create_index(db, "(v::halfvec(32)) halfvec_cosine_ops", index="partial", where="id % 2 = 0")
    definitions = (
        "SELECT array_agg(indexdef ORDER BY indexname) FROM pg_indexes WHERE tablename = 'items'"
    )

    server.run("pg_dump", "--format=custom", f"--file={database}.dump", database)
    server.run("createdb", "--template=template0", f"{database}_copy")
    server.run("pg_restore", "--exit-on-error", f"--dbname={database}_copy", f"{database}.dump")
    with server.connect(f"{database}_copy") as copy:
        assert scalar(copy, definitions) == scalar(db, definitions)
        verify(copy, "partial")
        assert_sound(copy, POINTS)


@pytest.mark.skipif(
    "PGDISK_OLD_BINDIR" not in os.environ,
    reason="PGDISK_OLD_BINDIR does not name an older server that has this build",
)
@pytest.mark.both_ways
def test_pg_upgrade_needs_no_reindex(new_server):
    checksums = "--data-checksums"
    old = new_server(bindir=Path(os.environ["PGDISK_OLD_BINDIR"]), initdb_options=[checksums])
    with old.connect() as db:
        indexed_table(db, POINTS[:1000])
        copy_rows(db, POINTS[1000:1500], first_id=1000)
        db.execute("DELETE FROM items WHERE id % 10 = 0")
        db.execute("VACUUM items")
        old_file = relation_file(old, db, "ann")
    old.stop()

    with Cluster() as new:
        new.initdb(checksums)
        folders = ("-b", old.bindir, "-d", old.data, "-D", new.data, "--socketdir", new.folder)
        new.run("pg_upgrade", "--no-sync", *folders)
        new.start(TEST_SETTINGS)
        with new.connect() as db:
            assert relation_file(new, db, "ann").read_bytes() == old_file.read_bytes()
            assert_sound(db, POINTS)
            copy_rows(db, POINTS[1500:], first_id=1500)
            db.execute("DELETE FROM items WHERE id % 10 = 1")
            db.execute("VACUUM items")
            assert_sound(db, POINTS)
