"""Every release reads, searches and changes the index files of every format."""

import json

import numpy as np
import psycopg
import pytest

from exact import assert_good_answers
from format_fixture import FOLDER, INDEXES, KEY, KEYED_INDEX, assert_indexes_sound, install_files
from tables import copy_rows, health, stats, verify
from vectors import queries_near


def assert_keys_are_searched(db, points):
    verify(db, KEYED_INDEX)
    with db.transaction(force_rollback=True):
        db.execute("DROP INDEX by_l2")
        for key in (4, 10):
            assert_good_answers(db, queries_near(points), k=5, where=f"{KEY} = {key}")


def assert_has_every_part_of_format_2(db):
    for index in ("by_l2", "by_ip", KEYED_INDEX):
        assert health(db, index)["unlinked_rows"] > 0, index
    for index in (*INDEXES, KEYED_INDEX):
        saved = stats(db, index)
        assert saved["learned_edges"] > 0 and saved["sample_queries"] == 200, index
    assert stats(db, KEYED_INDEX)["keys"] > 10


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
        if version >= 2:
            assert_has_every_part_of_format_2(db)
            assert_keys_are_searched(db, points)

        copy_rows(db, queries_near(points, 300, seed=2), first_id=10_000)
        db.execute("DELETE FROM items WHERE id % 7 = 0")
        db.execute("VACUUM items")
        assert_indexes_sound(db, points)
        assert all(stats(db, index)["format_version"] == version for index in INDEXES)
        if version >= 2:
            assert_keys_are_searched(db, points)

        learn = "SELECT diskann_learn('by_l2', ARRAY(SELECT v FROM items LIMIT 10))"
        if version == 1:
            with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="REINDEX"):
                db.execute(learn)
        else:
            db.execute(learn)

        db.execute("REINDEX TABLE CONCURRENTLY items")
        assert all(stats(db, index)["format_version"] == 2 for index in INDEXES)
        assert_indexes_sound(db, points)
