"""CREATE INDEX within its budgets of memory, disk and threads; its progress and cancellation."""

import os
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psycopg
import pytest

from exact import assert_good_answers, assert_sound
from servers import backend_process, build_threads, limit_backend, private_bytes
from tables import copy_rows, create_index, create_table, scalar, stats, verify
from vectors import clusters, gaussian, queries_near, shuffled

MEGABYTE = 2**20
POINTS = shuffled(clusters(40_000, 64))
SPILLS, FITS = "2MB", "256MB"

in_memory_and_beyond = pytest.mark.parametrize("memory", [FITS, SPILLS])


def load(db, points, memory):
    create_table(db, points.shape[1])
    copy_rows(db, points)
    db.execute("SELECT set_config('maintenance_work_mem', %s, false)", [memory])


def watch_build(db, observe):
    """Creates the index, and returns what observe() saw every few milliseconds meanwhile."""
    seen = []
    with ThreadPoolExecutor(1) as thread:
        build = thread.submit(create_index, db)
        while not build.done():
            seen.append(observe())
            time.sleep(0.002)
    build.result()
    return seen


def progress(observer):
    """The phase of the build in this database and its counters, or (None, None)."""
    row = observer.execute(
        "SELECT phase, (blocks_done, tuples_done)::text FROM pg_stat_progress_create_index"
        " WHERE datname = current_database() AND phase LIKE 'building index: %'"
        " AND phase <> 'building index: initializing'"
    ).fetchone()
    return row or (None, None)


def temporary_files(db, tablespace="pg_default"):
    sql = "SELECT count(*) FROM pg_tablespace t, pg_ls_tmpdir(t.oid) WHERE spcname = %s"
    return scalar(db, sql, [tablespace])


def assert_nothing_left(db):
    assert scalar(db, "SELECT to_regclass('ann')") is None
    assert temporary_files(db) == 0
    assert backend_process(db).num_threads() == 1


def spread_out(rows):
    return shuffled(clusters(rows, 64, count=100))


def one_huge_cluster(rows):
    points = clusters(rows, 64, count=1)
    points[::100] = 100 * gaussian(len(points[::100]), 64)
    return points


def nearly_all_equal(rows):
    points = np.tile(gaussian(1, 64), (rows, 1))
    points[::100] = clusters(len(points[::100]), 64)
    return points


@pytest.mark.parametrize("make_points", [spread_out, one_huge_cluster, nearly_all_equal])
@pytest.mark.parametrize(
    ("rows", "megabytes"), [(120_000, 8), pytest.param(1_000_000, 64, marks=pytest.mark.soak)]
)
def test_memory_budget(connect, db, make_points, rows, megabytes):
    points = make_points(rows)
    load(db, points, FITS)
    builder = connect(options=f"-c maintenance_work_mem={megabytes}MB")
    idle = private_bytes(builder)
    peak = max(watch_build(builder, lambda: private_bytes(builder)))
    assert peak - idle <= (megabytes + 32) * MEGABYTE

    verify(db)
    assert stats(db)["rows"] == rows
    assert_good_answers(db, queries_near(points[1::100], 10))


@pytest.mark.both_ways
def test_spills_go_to_temp_tablespaces(connect, db, database):
    load(db, POINTS, SPILLS)
    db.execute("SET allow_in_place_tablespaces = on")
    db.execute(f"CREATE TABLESPACE {database} LOCATION ''")
    db.execute(f"SET temp_tablespaces = {database}")
    observer = connect()
    seen = watch_build(db, lambda: (temporary_files(observer, database), temporary_files(observer)))
    in_tablespace, elsewhere = np.max(seen, axis=0)
    assert in_tablespace > 0
    assert elsewhere == 0
    assert temporary_files(db, database) == 0
    db.execute("RESET temp_tablespaces")
    db.execute(f"DROP TABLESPACE {database}")
    assert_sound(db, POINTS)


def test_temp_file_limit_stops_only_a_build_that_spills(db):
    load(db, POINTS, SPILLS)
    db.execute("SET temp_file_limit = '1MB'")
    with pytest.raises(psycopg.errors.ConfigurationLimitExceeded, match="temp_file_limit"):
        create_index(db)
    assert_nothing_left(db)

    db.execute(f"SET maintenance_work_mem = '{FITS}'")
    create_index(db)
    assert_sound(db, POINTS)


@pytest.mark.parametrize("spare_megabytes", [2, 12, 24])
def test_out_of_memory_is_an_ordinary_error(server, db, spare_megabytes):
    load(db, spread_out(150_000), "1GB")
    in_use = backend_process(db).memory_info().data
    limit_backend(server, db, "data", in_use + spare_megabytes * MEGABYTE)
    with pytest.raises(psycopg.errors.OutOfMemory):
        create_index(db)
    assert_nothing_left(db)


@pytest.mark.parametrize(
    ("limit", "threads"),
    [("SET max_parallel_maintenance_workers = 0", 1), ("SET max_parallel_workers = 2", 3)],
)
def test_build_starts_its_threads_and_ends_them(db, limit, threads):
    """test_threads.py has the other limits."""
    load(db, POINTS, FITS)
    db.execute(f"SET max_parallel_maintenance_workers = 3; {limit}")
    process = backend_process(db)
    assert max(watch_build(db, process.num_threads)) == min(threads, build_threads(db))
    assert process.num_threads() == 1
    assert_sound(db, POINTS)


@in_memory_and_beyond
def test_progress_moves_through_named_phases(connect, db, memory):
    load(db, POINTS, memory)
    observer = connect()
    counters = defaultdict(set)
    for phase, done in watch_build(db, lambda: progress(observer)):
        counters[phase].add(done)
    moving = [phase for phase, seen in counters.items() if len(seen) > 1]
    assert len(moving) >= 3, dict(counters)


@in_memory_and_beyond
def test_every_phase_can_be_cancelled(connect, db, memory):
    load(db, POINTS, memory)
    observer = connect()
    cancelled_at = {}

    def cancel_in_a_new_phase():
        phase, _ = progress(observer)
        if phase and phase not in cancelled_at and len(cancelled_at) == attempt:
            cancelled_at[phase] = time.monotonic()
            db.cancel_safe()

    for attempt in range(10):  # noqa: B007
        try:
            watch_build(db, cancel_in_a_new_phase)
            break
        except psycopg.errors.QueryCanceled:
            assert time.monotonic() - max(cancelled_at.values()) < 1, cancelled_at
            assert_nothing_left(db)
    assert len(cancelled_at) >= 3
    assert_sound(db, POINTS)


@pytest.mark.skipif(
    len(os.sched_getaffinity(0)) == 1, reason="a build on one processor starts no thread"
)
def test_terminating_a_threaded_build_spares_other_sessions(connect, db):
    load(db, POINTS, FITS)
    db.execute("ALTER TABLE items SET (parallel_workers = 2)")
    observer = connect()
    process = backend_process(db)

    def terminate_among_threads():
        if process.is_running() and process.num_threads() > 1:
            observer.execute("SELECT pg_terminate_backend(%s, 10000)", [process.pid])

    with pytest.raises(psycopg.errors.AdminShutdown):
        watch_build(db, terminate_among_threads)
    assert_nothing_left(observer)
