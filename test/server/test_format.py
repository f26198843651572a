"""Every release reads, searches and changes the index files of every format."""

import json

import numpy as np
import psycopg
import pytest

from format_fixture import FOLDER, INDEXES, assert_indexes_sound, install_files
from tables import copy_rows, stats
from vectors import queries_near


@pytest.mark.parametrize("version", [1, 2])
def test_saved_format(new_server, version):
    server = new_server(initdb_options=["--data-checksums"])
    install_files(server, FOLDER / f"format-{version}.tar.xz")
    with server.connect() as db:
        saved = stats(db, "by_l2")
        assert saved["format_version"] == version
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
        assert all(stats(db, index)["format_version"] == version for index in INDEXES)

        learn = "SELECT diskann_learn('by_l2', ARRAY(SELECT v FROM items LIMIT 10))"
        if version == 1:
            with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="REINDEX"):
                db.execute(learn)
        else:
            db.execute(learn)

        db.execute("REINDEX TABLE CONCURRENTLY items")
        assert all(stats(db, index)["format_version"] == 2 for index in INDEXES)
        assert_indexes_sound(db, points)
