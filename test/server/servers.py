"""Clusters and databases as the tests want them."""

import shutil
import time

import psutil
import pytest

from cluster import Cluster
from tables import scalar

# Losing power is not simulated, so fsync would only cost time. Tests run VACUUM themselves.
TEST_SETTINGS = {"fsync": "off", "autovacuum": "off", "jit": "off", "statement_timeout": "10min"}


def start_server(settings=None, **options):
    """A running cluster, with the extension in its databases postgres and template1."""
    server = Cluster.create(TEST_SETTINGS | (settings or {}), **options)
    try:
        for database in ("postgres", "template1"):
            with server.connect(database) as db:
                db.execute("CREATE EXTENSION pgdisk CASCADE")
    except BaseException:
        server.destroy()
        raise
    return server


def wait_until(condition, seconds=120):
    """Returns the condition's first true value. The limit is only there to end a hung test."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.01)
    return value


def backend_process(db):
    return psutil.Process(db.info.backend_pid)


def limit_backend(server, db, resource, limit):
    """Sets one of the backend's soft resource limits, as prlimit(1) names it."""
    program = shutil.which("prlimit") or pytest.skip("prlimit is not installed")
    server.run(program, f"--pid={db.info.backend_pid}", f"--{resource}={limit}:")


def relation_file(server, db, relation):
    return server.data / scalar(db, "SELECT pg_relation_filepath(%s::regclass)", [relation])


def assert_index_was_scanned(db, times=1):
    """A session reports its scans when it ends, so close those that searched first."""
    scans = "SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname = 'ann'"
    wait_until(lambda: scalar(db, scans) >= times, seconds=30)
