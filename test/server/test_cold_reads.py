"""An index much larger than shared_buffers, read in each of the ways that overlap I/O."""

import psycopg
import pytest

from exact import FORCE_INDEX, assert_sound, fetch, nearest
from servers import backend_process, start_server
from tables import copy_rows, indexed_table, last_scan, scalar
from vectors import clusters, queries_near, shuffled

POINTS = shuffled(clusters(2500))

each_io_method = pytest.mark.parametrize("io_method", ["auto", "aio", "io_uring", "fadvise"])


@pytest.fixture(scope="module", params=["buffered", "direct"])
def server(request):
    direct = "data" if request.param == "direct" else ""
    with start_server({"shared_buffers": "512kB", "debug_io_direct": direct}) as cluster:
        yield cluster


@each_io_method
def test_search_insert_and_vacuum(db, io_method):
    db.execute(f"SET diskann.io_method = {io_method}")
    indexed_table(db, POINTS[:2400])
    copy_rows(db, POINTS[2400:], first_id=2400)
    db.execute("DELETE FROM items WHERE id % 20 = 0")
    db.execute("VACUUM items")
    assert_sound(db, POINTS)

    # The widest beam wants as many buffers as the server has.
    db.execute("SET diskann.beam_width = 64")
    assert_sound(db, POINTS, k=100)


def test_misses_are_counted(db):
    indexed_table(db, POINTS)
    if db.info.server_version < 180000 and scalar(db, "SHOW debug_io_direct"):
        pytest.skip("before PostgreSQL 18, nothing can be prefetched under direct I/O")
    fetch(db, nearest(POINTS[0]), FORCE_INDEX)
    counts = last_scan(db)
    assert counts["pages_missed"] > 0
    assert counts["sequential_passes"] == 0


@each_io_method
def test_failed_scans_leak_no_descriptor_or_pin(db, io_method):
    db.execute(f"CREATE EXTENSION pg_buffercache; SET diskann.io_method = {io_method}")
    indexed_table(db, POINTS)

    def fail_in_mid_scan(count):
        for query in queries_near(POINTS, count):
            with pytest.raises(psycopg.errors.DivisionByZero):
                fetch(db, nearest(query, 1000, where="1 / (id % 50) < 0"), FORCE_INDEX)
        return backend_process(db).num_fds()

    descriptors = fail_in_mid_scan(3)
    assert fail_in_mid_scan(15) <= descriptors
    pins = "SELECT sum(pinning_backends) FROM pg_buffercache WHERE relfilenode = 'ann'::regclass"
    assert not scalar(db, pins)

    db.execute("REINDEX INDEX ann")
    assert_sound(db, POINTS)
