"""Every release reads, searches and changes the index files of format version 1."""

import json
import tarfile

import numpy as np

from exact import assert_good_answers
from format_fixture import DIMENSIONS, FOLDER, INDEXES, RELATIONS, create_indexes
from servers import relation_file
from tables import copy_rows, create_table, scalar, stats, verify
from vectors import queries_near


def install_files(server, archive):
    """Creates the fixture's relations empty, and puts the saved files in their place."""
    with server.connect() as db:
        create_table(db, DIMENSIONS)
        create_indexes(db)
        paths = {relation: relation_file(server, db, relation) for relation in RELATIONS}
    server.stop()
    with tarfile.open(archive) as files:
        for relation, path in paths.items():
            path.write_bytes(files.extractfile(relation).read())
    # Clearing the LSNs spoilt the checksums.
    server.run("pg_checksums", "--disable", "--no-sync", server.data)
    server.start()


def assert_indexes_sound(db, points):
    for index, (metric, _) in INDEXES.items():
        verify(db, index)
        assert stats(db, index)["rows"] == scalar(db, "SELECT count(*) FROM items")
        assert_good_answers(db, queries_near(points), metric=metric)


def test_format_1(new_server):
    server = new_server(initdb_options=["--data-checksums"])
    install_files(server, FOLDER / "format-1.tar.xz")
    with server.connect() as db:
        saved = stats(db, "by_l2")
        assert saved["format_version"] == 1
        assert saved["product_quantized"]
        assert saved["tombstones"] and saved["free_slots"] and saved["rows_outside_graph"]
        assert stats(db, "by_cosine")["update_combining"]

        rows = db.execute("SELECT v::text FROM items WHERE v IS NOT NULL")
        points = np.array([json.loads(text) for (text,) in rows], np.float32)
        assert_indexes_sound(db, points)

        copy_rows(db, queries_near(points, 300, seed=2), first_id=10_000)
        db.execute("DELETE FROM items WHERE id % 7 = 0")
        db.execute("VACUUM items")
        assert_indexes_sound(db, points)
