"""Saves a cluster that crashed under the installed release of pgdisk: cluster_fixture.py OUT.tar.xz

`make test-upgrade` runs this with an earlier release. test/fixtures/ keeps the result for 1.0, so
that test_upgrade.py needs neither git's history nor a second build.
"""

import sys
import tarfile

import numpy as np

from cluster import Cluster, give_to_server
from format_fixture import DIMENSIONS, live_a_little, rounded
from servers import TEST_SETTINGS, start_server
from tables import copy_rows, create_index, create_table
from vectors import clusters, shuffled

LATE_POINTS = rounded(shuffled(clusters(600, DIMENSIONS, seed=1, count=5)))
FIRST_LATE_ID = 100_000
FIRST_UNCOMMITTED_ID = 200_000


def write_after_last_checkpoint(db):
    """Inserts, a VACUUM that repairs the graphs, and a build, none of which reaches the files."""
    db.execute("CHECKPOINT")
    copy_rows(db, LATE_POINTS[:300], first_id=FIRST_LATE_ID)
    db.execute("DELETE FROM items WHERE id % 11 = 0")
    db.execute("VACUUM (INDEX_CLEANUP on) items")
    create_index(db, "(v::halfvec(8)) halfvec_l2_ops", index="late", where="id % 2 = 0")
    copy_rows(db, LATE_POINTS[300:500], first_id=FIRST_LATE_ID + 300)
    create_table(db, DIMENSIONS, table="scratch", persistence="UNLOGGED")
    create_index(db, index="unlogged", table="scratch")
    copy_rows(db, LATE_POINTS[:50], table="scratch")


def unpack_cluster(archive):
    """A stopped cluster."""
    cluster = Cluster()
    with tarfile.open(archive) as files:
        files.extractall(cluster.folder, filter="tar")
    for path in (cluster.folder, *cluster.folder.rglob("*")):
        give_to_server(path)
    return cluster


def main(archive):
    settings = TEST_SETTINGS | {"bgwriter_lru_maxpages": 0, "min_wal_size": "2MB"}
    with start_server(settings, initdb_options=["--wal-segsize=1"]) as server:
        db, unfinished = server.connect(), server.connect(autocommit=False)
        db.execute("CREATE EXTENSION pg_diskann")
        live_a_little(db)
        write_after_last_checkpoint(db)
        copy_rows(unfinished, LATE_POINTS[500:], first_id=FIRST_UNCOMMITTED_ID)
        # Its commit also flushes the other session's WAL.
        db.execute("CREATE TABLE committed AS SELECT id, v::text FROM items")
        server.kill()

        # These name the folders of this run.
        (server.data / "postgresql.conf").write_text("")
        (server.data / "postmaster.opts").unlink()
        # Recycled segments that lie ahead hold nothing of use, and hardly compress.
        for segment in unneeded_segments(server):
            segment.unlink()
        with tarfile.open(archive, "w:xz", preset=9) as files:
            files.add(server.data, "data")


def unneeded_segments(server):
    """A segment's first page gives its own position in the WAL, unless it is a recycled one."""
    for path in (server.data / "pg_wal").glob("0" * 7 + "*"):
        position = int(np.fromfile(path, "<u8", count=2)[1])
        if position >> 20 != int(path.name[16:], 16):
            yield path


if __name__ == "__main__":
    main(sys.argv[1])
