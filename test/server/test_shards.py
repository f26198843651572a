"""One table spread over three servers through postgres_fdw, as docs/scaling-out.md sets it up."""

import numpy as np
import pytest
from psycopg import sql

from exact import assert_good_answers_among, is_search, nearest, plan_nodes
from servers import assert_index_was_scanned
from tables import copy_rows, create_index, create_table
from vectors import clusters, queries_near, shuffled

POINTS = shuffled(clusters(12_000))
SHARD_ROWS = 4000


def attach_shard(db, number, shard):
    db.execute(
        sql.SQL("""
            CREATE SERVER {name} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
                host {host}, port {port}, dbname 'postgres', extensions 'vector', fetch_size '20',
                options '-c diskann.stream_cursors=on');
            CREATE USER MAPPING FOR CURRENT_USER SERVER {name};
            CREATE FOREIGN TABLE {name} PARTITION OF items FOR VALUES FROM ({first}) TO ({end})
                SERVER {name} OPTIONS (table_name 'items')
        """).format(
            name=sql.Identifier(f"shard_{number}"),
            host=shard.info.host,
            port=str(shard.info.port),
            first=number * SHARD_ROWS,
            end=(number + 1) * SHARD_ROWS,
        )
    )


@pytest.fixture
def shards(new_server, db):
    """Connections to the shards of db's table items."""
    db.execute("CREATE EXTENSION postgres_fdw")
    db.execute("CREATE TABLE items (id int, tag int, v vector(32)) PARTITION BY RANGE (id)")
    connections = [new_server().connect() for _ in range(3)]
    for number, shard in enumerate(connections):
        first_id = number * SHARD_ROWS
        create_table(shard, POINTS.shape[1])
        copy_rows(shard, POINTS[first_id : first_id + SHARD_ROWS], first_id=first_id)
        create_index(shard)
        shard.execute("ANALYZE items")
        attach_shard(db, number, shard)
    db.execute("ANALYZE items")
    yield connections
    for shard in connections:
        shard.close()


def test_merged_search_uses_every_index_and_keeps_its_recall(db, shards):
    queries = queries_near(POINTS, 30)
    assert "Merge Append" in [node["Node Type"] for node in plan_nodes(db, nearest(queries[0]))]

    for k, step in ((10, 1), (100, 1), (10, 10)):
        assert_good_answers_among(db, POINTS, queries, k, step=step)

    db.execute("SELECT postgres_fdw_disconnect_all()")
    for shard in shards:
        # Under the filter, a shard may rightly prefer a sequential scan.
        assert_index_was_scanned(shard, times=2 * len(queries))


def test_a_local_partition_is_searched_beside_the_shards(db, shards):
    """Its rows lie among theirs, so a result needs both kinds."""
    local = POINTS[:SHARD_ROWS] * 1.001
    db.execute("CREATE TABLE here PARTITION OF items DEFAULT")
    copy_rows(db, local, first_id=len(POINTS), table="here")
    create_index(db, table="here")
    db.execute("ANALYZE items")
    everything = np.concatenate([POINTS, local])
    queries = queries_near(POINTS, 20)
    assert is_search(db, nearest(queries[0]))
    assert_good_answers_among(db, everything, queries)
