"""diskann_learn, and what an index by inner product learns by itself."""

import numpy as np
import psycopg
import pytest

from tables import (
    copy_rows,
    create_index,
    create_reader,
    create_table,
    indexed_table,
    last_scan,
    scalar,
    stats,
    verify,
)
from vectors import clusters, gaussian, literal, queries_near

ROWS = 2500
LEARN = "SELECT diskann_learn('ann', ARRAY(SELECT v FROM logged))"


def log_queries(db, count=100, *, dimensions=32, kind="vector"):
    create_table(db, dimensions, table="logged", kind=kind)
    copy_rows(db, gaussian(count, dimensions, seed=5), table="logged", kind=kind)


@pytest.mark.both_ways
@pytest.mark.parametrize(("kind", "metric"), [("vector", "cosine"), ("halfvec", "ip")])
def test_a_sample_outlasts_writes_but_not_reindex(db, kind, metric):
    indexed_table(db, gaussian(ROWS), kind=kind, metric=metric)
    log_queries(db, kind=kind)
    db.execute("INSERT INTO logged (v) VALUES (NULL)")
    assert scalar(db, LEARN) == 100
    learned = stats(db)["learned_edges"]
    assert learned > 5000

    db.execute("UPDATE items SET v = v + v WHERE id % 3 = 0")
    db.execute("VACUUM items")
    verify(db)
    assert stats(db)["learned_edges"] > 0.9 * learned
    assert stats(db)["sample_queries"] == 100

    db.execute("REINDEX INDEX ann")
    assert stats(db)["sample_queries"] == 0


@pytest.mark.parametrize("way", ["built", "loaded", "grown"])
def test_inner_product_needs_no_sample(db, way):
    """As with a language model, most of each query lies where all rows are the same."""
    points = clusters(ROWS, 64, count=100)
    queries = queries_near(points)
    points[:, :3], queries[:, :3] = 1, -200
    indexed_table(db, points if way == "built" else points[:0], metric="ip")
    if way == "loaded":
        copy_rows(db, points)
    elif way == "grown":
        for first in range(0, ROWS, 50):
            copy_rows(db, points[first : first + 50], first_id=first)
        db.execute("VACUUM items")
    db.execute("SET enable_seqscan = off")
    found = reads = 0
    for query in queries:
        rows = db.execute(f"SELECT id FROM items ORDER BY v <#> {literal(query)} LIMIT 10")
        found += np.isin([row[0] for row in rows], np.argsort(points @ query)[-10:]).sum()
        reads += last_scan(db)["pages_read"]
    assert found >= 0.95 * 10 * len(queries)
    assert reads / len(queries) < ROWS / 10


def test_every_partition_and_key_learns(db):
    db.execute("""
        CREATE TABLE items (id int, tag int DEFAULT 0, v vector(32)) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (2500);
        CREATE TABLE rest PARTITION OF items DEFAULT PARTITION BY RANGE (id);
        CREATE TABLE high PARTITION OF rest DEFAULT""")
    copy_rows(db, gaussian(2 * ROWS))
    create_index(db, "tag, v vector_l2_ops")
    log_queries(db)
    assert scalar(db, LEARN) == 100
    for index in ("low_tag_v_idx", "high_tag_v_idx"):
        verify(db, index)
        assert stats(db, index)["learned_edges"] > 0


def test_it_holds_up_neither_reads_nor_writes_nor_vacuum(db, connect):
    indexed_table(db, gaussian(ROWS))
    log_queries(db)
    other = connect()
    other.execute("SET lock_timeout = '5s'")
    with db.transaction():
        db.execute(LEARN)
        other.execute("INSERT INTO items SELECT -1, 0, v FROM logged LIMIT 1")
        other.execute("DELETE FROM items WHERE id BETWEEN 0 AND 99")
        other.execute("VACUUM (TRUNCATE off) items")
        nearest = "SELECT id FROM items ORDER BY v <-> (SELECT v FROM logged LIMIT 1) LIMIT 1"
        assert scalar(other, nearest) == -1
    verify(db)


def test_it_can_be_cancelled(db):
    indexed_table(db, gaussian(10 * ROWS))
    log_queries(db, 20_000)
    with pytest.raises(psycopg.errors.QueryCanceled):
        db.execute(f"SET statement_timeout = '200ms'; {LEARN}")
    verify(db)
    assert stats(db)["sample_queries"] == 0


def test_bad_input_is_refused(db):
    indexed_table(db, gaussian(10, 2), metric="cosine")
    db.execute("CREATE INDEX plain ON items (id)")
    for arguments, sqlstate in [
        ("'ann', '{}'::vector[]", "22023"),
        ("'ann', ARRAY[NULL, '[0,0]']::vector[]", "22023"),
        ("'ann', ARRAY['[1,2]', '[1,2,3]']::vector[]", "22000"),
        ("'ann', ARRAY['[1,2]']::halfvec[]", "42804"),
        ("'plain', ARRAY['[1,2]']::vector[]", "42809"),
        ("'items', ARRAY['[1,2]']::vector[]", "42809"),
        ("1, ARRAY['[1,2]']::vector[]", "42704"),
    ]:
        with pytest.raises(psycopg.Error) as error:
            db.execute(f"SELECT diskann_learn({arguments})")
        assert error.value.sqlstate == sqlstate, arguments

    learn = "SELECT diskann_learn('ann', ARRAY['[1,2]']::vector[])"
    with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        db.execute(f"SET TRANSACTION READ ONLY; {learn}")
    reader = create_reader(db)
    db.execute(f"GRANT ALL ON items TO {reader}")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="must be owner of index ann"):
        db.execute(f"SET ROLE {reader}; {learn}")
    assert stats(db)["sample_queries"] == 0
