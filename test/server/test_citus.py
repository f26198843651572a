"""One table spread over two workers by Citus, as docs/scaling-out.md sets it up."""

import subprocess
from pathlib import Path

import pytest

from cluster import PORT, default_bindir
from exact import assert_good_answers_among, fetch, nearest
from manual import ROOT, examples
from tables import copy_rows, create_index, create_table
from vectors import clusters, queries_near, shuffled

POINTS = shuffled(clusters(16_000))
QUERIES = queries_near(POINTS, 30)
SHARDS = 4


def has_citus():
    folder = subprocess.check_output([default_bindir() / "pg_config", "--sharedir"], text=True)
    return Path(folder.strip(), "extension", "citus.control").exists()


pytestmark = pytest.mark.skipif(not has_citus(), reason="Citus is not installed in this server")


@pytest.fixture
def coordinator(new_server):
    # A node's host is the folder of its socket.
    settings = {"shared_preload_libraries": "citus", "citus.enable_statistics_collection": "off"}
    first, *workers = (new_server(settings | {"citus.node_conninfo": ""}) for _ in range(3))
    for node in (first, *workers):
        with node.connect() as db:
            db.execute(f"ALTER SYSTEM SET citus.local_hostname = '{node.folder}'")
            db.execute("SELECT pg_reload_conf()")
            db.execute("CREATE EXTENSION citus")
    with first.connect(prepare_threshold=None) as db:
        db.execute("SELECT citus_set_coordinator_host(%s, %s)", [str(first.folder), PORT])
        for worker in workers:
            db.execute("SELECT citus_add_node(%s, %s)", [str(worker.folder), PORT])
        yield db


def on_each_shard(db, command):
    """The command's one value, with %s for a shard's name."""
    rows = db.execute("SELECT success, result FROM run_command_on_shards('items', %s)", [command])
    successes, results = zip(*rows, strict=True)
    assert successes == (True,) * SHARDS, results
    return results


def test_every_shard_searches_its_own_index(coordinator):
    db = coordinator
    create_table(db, POINTS.shape[1])
    db.execute(f"SELECT create_distributed_table('items', 'id', shard_count => {SHARDS})")
    copy_rows(db, POINTS[:12_000])
    create_index(db, concurrently=True)
    copy_rows(db, POINTS[12_000:], first_id=12_000)
    db.execute("VACUUM ANALYZE items")

    plan = fetch(db, f"EXPLAIN {nearest(QUERIES[0])}", {"citus.explain_all_tasks": "on"})
    assert sum("DiskANN Search" in line for (line,) in plan) == SHARDS
    for k, step in ((10, 1), (100, 1), (10, 10)):
        assert_good_answers_among(db, POINTS, QUERIES, k, step=step)

    db.execute("DELETE FROM items WHERE id >= 8000")
    db.execute("VACUUM items")
    assert_good_answers_among(db, POINTS[:8000], QUERIES)
    index = "FROM pg_index WHERE indrelid = '%s'::regclass"
    on_each_shard(db, f"SELECT diskann_verify(indexrelid) {index}")
    assert (
        sum(map(int, on_each_shard(db, f"SELECT (diskann_stats(indexrelid)).rows {index}"))) == 8000
    )

    # Settings reach the workers only from SET LOCAL, and only if Citus is told to send them.
    with db.transaction():
        db.execute("SET LOCAL citus.propagate_set_commands = 'local'")
        db.execute("SET LOCAL diskann.l_value_is = 77")
        setting = "SELECT DISTINCT current_setting('diskann.l_value_is' || left(id::text, 0))"
        assert db.execute(f"{setting} FROM items").fetchall() == [("77",)]


def test_the_manuals_example_runs(coordinator):
    script = Path(coordinator.info.host) / "example.sql"
    script.write_text(examples(ROOT / "docs/scaling-out.md", "postgresql"))
    command = [
        default_bindir() / "psql",
        "--no-psqlrc",
        "--set=ON_ERROR_STOP=1",
        "-At",
        "-f",
        script,
    ]
    output = subprocess.check_output([*command, coordinator.info.dsn], text=True)
    assert output.count("|t|(items_embedding_idx_") == SHARDS
