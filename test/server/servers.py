"""Clusters and databases as the tests want them."""

import time

from cluster import Cluster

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
