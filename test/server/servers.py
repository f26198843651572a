"""Clusters and databases as the tests want them."""

import atexit
import functools
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from cluster import Cluster
from tables import create_index, scalar

# Losing power is not simulated, so fsync would only cost time. Tests run VACUUM themselves.
TEST_SETTINGS = {"fsync": "off", "autovacuum": "off", "jit": "off", "statement_timeout": "10min"}


@functools.cache
def template(bindir, initdb_options, with_extension):
    """A stopped cluster, since copying one takes a fraction of the time of making one."""
    cluster = Cluster(bindir=bindir)
    atexit.register(cluster.destroy)
    cluster.initdb(*initdb_options)
    if with_extension:
        cluster.start(TEST_SETTINGS)
        for database in ("postgres", "template1"):
            with cluster.connect(database) as db:
                db.execute("CREATE EXTENSION pgdisk CASCADE")
        cluster.stop()
    return cluster


def start_server(settings=None, *, bindir=None, initdb_options=(), with_extension=True):
    """A running cluster. By default its databases postgres and template1 have the extension."""
    server = template(bindir, tuple(initdb_options), with_extension).copy()
    try:
        server.start(TEST_SETTINGS | (settings or {}))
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


def private_bytes(db):
    memory = backend_process(db).memory_info()
    return memory.rss - memory.shared


def limit_backend(server, db, resource, limit):
    """Sets one of the backend's soft resource limits, as prlimit(1) names it."""
    program = shutil.which("prlimit") or pytest.skip("prlimit is not installed")
    server.run(program, f"--pid={db.info.backend_pid}", f"--{resource}={limit}:")


def build_module(db, name, scratch):
    """Compiles a C file of this folder where the server can read it. Returns the library's path."""
    pg_config = os.environ.get("PG_CONFIG", "pg_config")
    headers = subprocess.check_output([pg_config, "--includedir-server"], text=True).strip()
    library = Path(db.info.host) / f"{name}.so"
    here = Path(__file__).parent

    # As in the Makefile, for a server that was built against an old glibc.
    (scratch / "xlocale.h").touch()
    includes = [f"-I{folder}" for folder in (headers, scratch, here.parents[1] / "src")]
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", *includes]
    subprocess.run(["cc", *flags, "-o", library, here / f"{name}.c"], check=True)
    library.chmod(0o755)
    return library


def build_threads(db):
    """How many a build on the table items would use, as it says itself."""
    messages = []
    db.add_notice_handler(listen := lambda notice: messages.append(notice.message_primary))
    with db.transaction(force_rollback=True):
        db.execute("SET LOCAL client_min_messages = debug1")
        create_index(db, index="probe", where="false")
    db.remove_notice_handler(listen)
    return int(re.search(r"on up to (\d+) threads", " ".join(messages))[1])


def relation_file(server, db, relation):
    return server.data / scalar(db, "SELECT pg_relation_filepath(%s::regclass)", [relation])


def assert_index_was_scanned(db, times=1):
    """A session reports its scans when it ends, so close those that searched first."""
    scans = "SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname = 'ann'"
    wait_until(lambda: scalar(db, scans) >= times, seconds=30)
