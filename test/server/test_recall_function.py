"""What diskann_recall measures."""

import psycopg
import pytest

from exact import nearest, recall
from tables import copy_rows, create_index, create_reader, create_table, indexed_table, scalar
from vectors import clusters, gaussian


def measure(db, index="ann", k=10, samples=30, l_values=(0,)):
    """Recall by pool size."""
    sql = "SELECT l_value_is, recall FROM diskann_recall(%s::regclass, %s, %s, %s::int[])"
    return dict(db.execute(sql, [index, k, samples, list(l_values)]))


def test_defaults(db):
    indexed_table(db, clusters(2000))
    rows = db.execute("SELECT * FROM diskann_recall('ann')").fetchall()
    assert [row[0] for row in rows] == [0, 10, 20, 40, 80, 160]
    assert rows[0][1] >= 0.95
    assert all(0 < share <= 1 and ms > 0 and exact_ms > 0 for _, share, ms, exact_ms, _ in rows)


def test_agrees_with_queries_from_outside_the_table(db):
    """A poor graph, in which the edges of the sampled row itself would be a great help."""
    indexed_table(db, gaussian(4000, 24), max_neighbors=20, l_value_ib=10, alpha=1)
    searches = [nearest(query) for query in gaussian(150, 24, seed=1)]

    measured = measure(db, samples=len(searches), l_values=(10, 400))
    assert measured[10] < 0.95 < measured[400]
    for l_value, share in measured.items():
        outside = recall(db, searches, {"enable_seqscan": "off", "diskann.l_value_is": l_value})
        assert share == pytest.approx(outside, abs=0.05)


def test_uses_the_named_index_whatever_the_settings(db):
    indexed_table(db, clusters(1000))
    create_index(db, index="twin")
    db.execute("SET enable_indexscan = off; SET enable_seqscan = off; SET diskann.l_value_is = 77")
    all_settings = "SELECT array_agg((name, setting)::text ORDER BY name) FROM pg_settings"
    scans = "SELECT pg_stat_get_xact_numscans('ann'::regclass), pg_stat_get_xact_numscans(%s)"
    twin = scalar(db, "SELECT 'twin'::regclass::oid")
    with db.transaction():
        before = scalar(db, all_settings)
        measure(db, "twin", samples=5)
        assert db.execute(scans, [twin]).fetchone() == (0, 10)
        measure(db, "ann", samples=5)
        assert db.execute(scans, [twin]).fetchone() == (10, 10)
        assert scalar(db, all_settings) == before


def test_equal_rows_nulls_and_zero_vectors_cost_no_recall(db):
    points = gaussian(10, 8).repeat(50, axis=0)
    points[::7] = 0
    indexed_table(db, points, metric="cosine")
    db.execute("INSERT INTO items (id) SELECT generate_series(1000, 1500)")
    assert measure(db) == measure(db, k=5000) == {0: 1}


def test_expression_and_partial_index(db):
    points = clusters(2000)
    create_table(db, points.shape[1])
    copy_rows(db, points)
    key = "(subvector(v, 1, 16)::halfvec(16)) halfvec_ip_ops"
    create_index(db, key, where="id % 2 = 0 AND (id > 100 OR tag = 1)")
    assert measure(db)[0] >= 0.95


@pytest.mark.parametrize("rows", [0, 1])
def test_a_row_is_not_its_own_neighbor(db, rows):
    indexed_table(db, gaussian(rows))
    assert measure(db) == {0: None}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "k must be at least 1"),
        ({"samples": -1}, "samples must be at least 1"),
        ({"l_values": (20, 3)}, "diskann.l_value_is"),
        ({"l_values": (20, None)}, "null array element"),
    ],
)
def test_bad_arguments(db, arguments, message):
    indexed_table(db, gaussian(10))
    with pytest.raises(psycopg.DataError, match=message):
        measure(db, **arguments)
    assert scalar(db, "SHOW diskann.l_value_is") == "0"


def test_hot_updates_do_not_flatter_the_search(db):
    """The index knows an updated row by an older TID, and must hold it out all the same."""
    create_table(db, 24)
    db.execute("ALTER TABLE items SET (fillfactor = 45)")
    copy_rows(db, gaussian(4000, 24))
    create_index(db, max_neighbors=20, l_value_ib=10, alpha=1)
    before = measure(db, samples=300, l_values=(10,))[10]
    with db.transaction():
        db.execute("UPDATE items SET tag = 1")
        assert scalar(db, "SELECT pg_stat_get_xact_tuples_hot_updated('items'::regclass)") == 4000
    assert measure(db, samples=300, l_values=(10,))[10] == pytest.approx(before, abs=0.025)


@pytest.mark.parametrize("metric", ["l2", "ip"])
def test_self_recall_is_the_share_of_rows_that_their_own_vectors_find(db, metric):
    points = gaussian(1000, 24)
    indexed_table(db, points, metric=metric)
    # Rows that the index lacks stand in for rows that no search reaches.
    db.execute("UPDATE pg_index SET indisready = false WHERE indexrelid = 'ann'::regclass")
    copy_rows(db, gaussian(250, 24, seed=1), first_id=1000)
    db.execute("UPDATE pg_index SET indisready = true WHERE indexrelid = 'ann'::regclass")
    share = scalar(db, "SELECT self_recall FROM diskann_recall('ann', 10, 1250, '{100}')")
    assert share == pytest.approx(0.8, abs=0.01)


def test_self_recall_excuses_copies_and_rows_that_exact_search_leaves_out(db):
    points = gaussian(20, 8).repeat(30, axis=0)
    points[::2] /= 100
    indexed_table(db, points, metric="ip")
    create_index(db, index="by_l2")
    for index in ("ann", "by_l2"):
        assert (
            scalar(db, f"SELECT self_recall FROM diskann_recall('{index}', 10, 50, '{{0}}')") == 1
        )


def test_the_owner_needs_no_right_to_any_schema(db):
    db.execute("CREATE DOMAIN embedding AS vector(32); CREATE TABLE items (id int, v embedding)")
    copy_rows(db, clusters(500))
    create_index(db)
    create_index(db, "(l2_normalize(v)::halfvec(32)) halfvec_l2_ops", index="by_expression")
    with db.transaction(force_rollback=True):
        db.execute("CREATE ROLE locked_out; ALTER TABLE items OWNER TO locked_out")
        db.execute("REVOKE ALL ON SCHEMA public FROM PUBLIC; REVOKE ALL ON items FROM locked_out")
        assert measure(db)[0] >= 0.95
        assert measure(db, "by_expression")[0] >= 0.95


def measure_with(db, *, queries=None, condition=None, index="ann", l_value=0, kind="vector"):
    """Recall and self-recall."""
    texts = None if queries is None else [str(query.tolist()) for query in queries]
    sql = f"""
        SELECT recall, self_recall FROM diskann_recall(%s::regclass, samples => 30,
            l_values => ARRAY[%s::int], queries => %s::text[]::{kind}[], filter => %s)"""
    return db.execute(sql, [index, l_value, texts, condition]).fetchone()


@pytest.mark.parametrize("where", [None, "id % 2 = 0"])
def test_own_queries_give_the_recall_that_they_get(db, where):
    indexed_table(db, gaussian(3000, 24), max_neighbors=20, l_value_ib=10, alpha=1)
    db.execute("SELECT diskann_prewarm('ann')")
    queries = gaussian(30, 24, seed=1).round(1)
    searches = [nearest(query, where=where or "true") for query in queries]
    expected = recall(db, searches, {"enable_seqscan": "off", "diskann.l_value_is": 10})
    assert expected < 0.99
    for kind in ("vector", "text"):
        measured = measure_with(db, queries=queries, condition=where, l_value=10, kind=kind)
        assert measured == (pytest.approx(expected), None)


def test_filters_with_keys_subqueries_and_other_indexes(db):
    create_table(db, 32)
    copy_rows(db, clusters(1000))
    db.execute("UPDATE items SET tag = id % 3; CREATE INDEX ON items (id); ANALYZE items")
    db.execute("CREATE VIEW wanted AS SELECT generate_series(0, 500) AS id")
    create_index(db, "tag, v vector_l2_ops")
    assert measure_with(db, condition="items.id IN (TABLE wanted)") >= (0.95, 1)
    assert measure_with(db, queries=clusters(5), condition="tag = 1", kind="halfvec")[0] >= 0.95
    assert measure_with(db, queries=clusters(5), condition="id = 7 -- one row") == (1, None)
    assert measure_with(db, condition="false") == measure_with(db, queries=[]) == (None, None)
    assert db.execute("SELECT * FROM diskann_recall('ann', NULL)").fetchall() == []


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("true; DELETE FROM items", "syntax error"),
        ("true) OR (true", "syntax error"),
        ("true FROM items", "single condition"),
        ("true, true", "single condition"),
        ("true LIMIT 1", "single condition"),
        ("", "single condition"),
        ("id", "must be type boolean"),
        ("id = $1", "no parameter"),
        ("count(*) > 0", "not allowed in WHERE"),
        ("random() < 0.5", "volatile"),
    ],
)
def test_a_filter_is_one_condition(db, condition, message):
    indexed_table(db, gaussian(10))
    with pytest.raises(psycopg.Error, match=message):
        measure_with(db, condition=condition)


def test_a_filter_has_the_rights_of_the_caller(db):
    indexed_table(db, gaussian(100))
    db.execute(
        "CREATE TABLE guarded AS SELECT 1 AS id; ALTER TABLE guarded ENABLE ROW LEVEL SECURITY"
    )
    reader = create_reader(db)
    db.execute("CREATE TABLE secret (id int)")
    db.execute(f"SET ROLE {reader}")
    assert measure_with(db, condition=f"current_user = '{reader}'")[0] >= 0.95
    assert measure_with(db, condition="EXISTS (TABLE guarded)") == (None, None)
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="secret"):
        measure_with(db, condition="id NOT IN (TABLE secret)")


def test_a_filter_lends_the_callers_rights_to_no_other_role(db):
    indexed_table(db, gaussian(100, 8))
    db.execute("""
        CREATE FUNCTION same(v vector) RETURNS vector IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN v; END'""")
    create_index(db, "(same(v)::vector(8)) vector_l2_ops", index="by_function")
    create_index(db, "(v::halfvec(8)) halfvec_l2_ops", index="by_cast")
    owner = create_reader(db)
    db.execute(f"ALTER TABLE items OWNER TO {owner}; ALTER FUNCTION same OWNER TO {owner}")
    assert measure_with(db, index="by_cast", condition="id > 5")[0] >= 0.95
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="under a filter"):
        measure_with(db, index="by_function", condition="id > 5")
    db.execute(f"SET ROLE {owner}")
    assert measure_with(db, index="by_function", condition="id > 5")[0] >= 0.95
