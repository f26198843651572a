"""Writers, readers, VACUUM and concurrent DDL at the same time."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from exact import assert_sound
from tables import copy_rows, create_index, create_table, stats, verify
from vectors import clusters, shuffled
from workload import Workload, workload_table

pytestmark = pytest.mark.both_ways


@pytest.mark.parametrize("steps", [1000, pytest.param(30_000, marks=pytest.mark.soak)])
def test_sixteen_writers_with_readers_and_vacuum(server, database, db, steps):
    points = shuffled(clusters(3000))
    workload_table(db, points)
    with Workload(server, points, database=database, writers=16, readers=2, vacuums=1) as load:
        for _ in range(steps // 500):
            load.wait_for(writers=500, readers=20, vacuums=2)
            verify(db)
    assert load.mean_recall() >= 0.95
    db.execute("VACUUM (INDEX_CLEANUP on) items")
    assert stats(db)["rows"] == len(points)
    assert_sound(db, points)


def test_racing_first_inserts_leave_no_islands(connect, db):
    sessions = [connect() for _ in range(8)]
    points = clusters(400, count=len(sessions))
    create_table(db, points.shape[1])
    create_index(db)
    barrier = threading.Barrier(len(sessions))

    def insert(number):
        share = np.array_split(points, len(sessions))[number]
        barrier.wait()
        copy_rows(sessions[number], share, first_id=number * len(points))

    with ThreadPoolExecutor(len(sessions)) as threads:
        for _ in range(10):
            db.execute("TRUNCATE items")
            list(threads.map(insert, range(len(sessions))))
            verify(db)
    assert_sound(db, points)


def test_create_and_reindex_concurrently_under_load(server, database, db):
    points = shuffled(clusters(5000))
    workload_table(db, points)
    db.execute("DROP INDEX ann")
    with Workload(server, points, database=database, writers=4) as load:
        load.wait_for(writers=20)
        create_index(db, concurrently=True)
        verify(db)
        load.wait_for(writers=100)
        db.execute("REINDEX INDEX CONCURRENTLY ann")
        verify(db)
        load.wait_for(writers=20)
    assert_sound(db, points)
