"""Key columns: a graph for each tenant in one index."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from exact import FORBID_INDEX, buffers, fetch, is_search, nearest, plan_nodes, recall
from tables import (
    WAYS,
    copy_rows,
    create_index,
    create_reader,
    create_table,
    fill_and_index,
    last_scan,
    scalar,
    stats,
    verify,
)
from test_standby import catch_up
from vectors import clusters, literal, queries_near, shuffled

POINTS = shuffled(clusters(8000))
QUERIES = queries_near(POINTS, 8)
QUERY = literal(QUERIES[0])
KEYED = "tag, v vector_l2_ops"

# Half of the rows have the tag 1, a quarter 2, and so on down to one row. A tenth are in pairs.
TAG = """CASE WHEN id % 10 = 9 THEN 100 + id / 20
    ELSE 1 + length(substring((id / 10 * 9 + id % 10 + 1)::bit(16)::text FROM '0*$')) END"""


def load(db, key=KEYED, *, rows=None, way="built", column=None):
    """Makes items and ann. `column` is the type of a further column, k, and its value."""
    create_table(db, POINTS.shape[1], table="source")
    copy_rows(db, POINTS[:rows], table="source")
    db.execute("CREATE TABLE items (LIKE source) WITH (autovacuum_enabled = off)")
    if column:
        db.execute(f"ALTER TABLE items ADD k {column[0]}")
    insert = f"""INSERT INTO items SELECT * {f", {column[1]}" if column else ""}
        FROM (SELECT id, {TAG} AS tag, v FROM source) tagged"""
    fill_and_index(db, way, lambda: db.execute(insert), lambda: create_index(db, key))


def selects_graphs(db, sql):
    scans = [node for node in plan_nodes(db, sql) if "Order By" in node]
    return is_search(db, sql) and all("Index Cond" in scan for scan in scans)


def assert_right(db, where, *, by_key=True, **search):
    searches = [nearest(query, where=where, **search) for query in QUERIES]
    assert selects_graphs(db, searches[0]) or not by_key, where
    assert recall(db, searches, {}) >= 0.95, where


@pytest.mark.both_ways
@pytest.mark.parametrize("way", WAYS)
def test_every_size_of_key(db, way):
    load(db, way=way)
    verify(db)
    assert stats(db)["keys"] == scalar(db, "SELECT count(DISTINCT tag) FROM items")
    for tag in (1, 3, 5, 8, 10, 13, 105):
        assert_right(db, f"tag = {tag}")
        rows = scalar(db, f"SELECT count(*) FROM items WHERE tag = {tag}")
        assert buffers(db, nearest(QUERIES[0], where=f"tag = {tag}")) < min(5 * rows + 20, 600)
    assert fetch(db, nearest(QUERIES[0], where="tag = 99")) == []

    db.execute("DELETE FROM items WHERE tag IN (1, 105) AND id > 0 OR id % 3 = 1")
    db.execute("VACUUM items")
    db.execute("INSERT INTO items SELECT -id, 105, v FROM source WHERE id BETWEEN 1 AND 1500")
    verify(db)
    for tag in (1, 2, 105):
        assert_right(db, f"tag = {tag}")


TYPES = {
    "smallint": ("tag", ["k = 2", "k = 2::bigint", "k = ANY ('{2,5}'::bigint[])"]),
    "bigint": ("-tag", ["k = -2", "-2::smallint = k", "k IN (-2, -105)"]),
    "text": ("'t' || tag", ["k = 't2'", "k = 't2'::varchar", "k IN ('t2', 't5')"]),
    "varchar(9)": ("'t' || tag", ["k = 't2'", "k = ANY ('{t2,t5}'::varchar[])"]),
    "char(9)": ("'t' || tag", ["k = 't2  '"]),
    "uuid": ("md5(tag::text)::uuid", ["k = md5('2')::uuid"]),
    "boolean": ("tag = 2", ["k", "NOT k", "k IS TRUE", "k = false"]),
    "date": ("'2020-01-01'::date + tag", ["k = '2020-01-03'"]),
    "numeric": ("tag", ["k = 2.00"]),
    "mood": ("(enum_range(NULL::mood))[tag]", ["k = 'fine'", "k IN ('sad', 'fine')", "k IS NULL"]),
    "positive": ("tag", ["k = 2"]),
    "text COLLATE anycase": ("(ARRAY['t', 'T'])[1 + id % 2] || tag", ["k = 'T2'"]),
}


@pytest.mark.parametrize("kind", TYPES)
def test_types(db, kind):
    db.execute(
        "CREATE TYPE mood AS ENUM ('sad', 'fine'); CREATE DOMAIN positive int CHECK (VALUE > 0)"
    )
    if "anycase" in kind:
        try:
            db.execute("""CREATE COLLATION anycase
                (provider = icu, locale = 'und-u-ks-level2', deterministic = false)""")
        except psycopg.errors.FeatureNotSupported:
            pytest.skip("the server has no ICU")
    value, conditions = TYPES[kind]
    load(db, "k, v vector_l2_ops", rows=2000, column=(kind, value))
    verify(db)
    for where in conditions:
        assert_right(db, where)
    assert scalar(db, "SELECT recall FROM diskann_recall('ann', 5, 10, '{0}')") >= 0.9


def test_comparisons_that_the_hash_does_not_follow(db):
    load(db, "k, v vector_l2_ops", rows=2000, column=("varchar", "tag || repeat(' ', id % 2)"))
    for where in ("k = '2'::char(3)", "k = '2' COLLATE \"POSIX\"", "k > '2'", "k IS NOT NULL"):
        assert not selects_graphs(db, nearest(QUERIES[0], where=where))
        assert_right(db, where, by_key=False)


def test_hashes_never_change(db):
    """An index on disk depends on them."""
    db.execute(
        "CREATE EXTENSION pageinspect; CREATE TABLE items (a int, b text, c date, v vector(1))"
    )
    db.execute("INSERT INTO items VALUES (7, 'x', NULL, '[1]')")
    create_index(db, "a, b, c, v vector_l2_ops")
    root = int.from_bytes(scalar(db, "SELECT get_raw_page('ann', 0)")[120:124], "little")
    entry = scalar(db, f"SELECT get_raw_page('ann', {root})")[50:56]
    assert int.from_bytes(entry, "little") // 8 == 26926878712528


def test_keys_whose_hashes_collide(db):
    assert scalar(db, "SELECT hashint8extended(1, 7) = hashint8extended(1::bigint << 32, 7)")
    load(db, "k, v vector_l2_ops", rows=1000, column=("bigint", "1"))
    db.execute("INSERT INTO items SELECT -1 - id, tag, v, k << 32 FROM items")
    assert stats(db)["keys"] == 1
    assert all(row >= 0 for row, _ in fetch(db, nearest(QUERIES[0], 100, where="k = 1")))
    assert_right(db, "k = 1::bigint << 32")


def test_several_keys_and_expressions(db):
    column = ("jsonb", "jsonb_build_object('user', nullif(id / 10 % 4, 3))")
    load(db, "tag, (k->>'user'), (v::halfvec(32)) halfvec_l2_ops", column=column)
    db.execute("CREATE VIEW halves AS SELECT id, tag, k, v::halfvec(32) AS v FROM items")
    verify(db)
    for where in (
        "tag = 1 AND k->>'user' = '2'",
        "tag = 2 AND k->>'user' IS NULL",
        "tag IN (1, 4, NULL) AND k->>'user' IN ('0', '1')",
        "tag IN (1, 2) AND tag IN (2, 3) AND k->>'user' = '0' AND v IS NOT NULL",
    ):
        assert_right(db, where, source="halves")
    for where in ("tag = 2", "k->>'user' = '2'", "true"):
        assert_right(db, where, source="halves", by_key=False)
    assert scalar(db, "SELECT recall FROM diskann_recall('ann', 5, 10, '{0}')") >= 0.9


def test_where_values_come_from(db):
    load(db)
    db.execute("CREATE INDEX ON items (tag); CREATE UNIQUE INDEX ON items (id); ANALYZE items")
    assert_right(db, "tag = (SELECT 2)")
    assert_right(db, "tag = ANY (ARRAY(SELECT generate_series(1, 120, 2)))")
    for where in ("tag = (SELECT NULL::int)", "tag = ANY ((SELECT '{}'::int[])::int[])"):
        assert fetch(db, nearest(QUERIES[0], where=where)) == []

    inner = nearest(QUERIES[0], 3, where="tag = wanted")
    lateral = (
        f"SELECT found.* FROM unnest('{{1,105,99,NULL,7}}'::int[]) wanted, LATERAL ({inner}) found"
    )
    alike = """SELECT i.id, i.v <-> one.v FROM items one JOIN items i USING (tag)
        WHERE one.id = 3 ORDER BY 2 LIMIT 5"""
    db.execute("CREATE TABLE tenants (tag int, name text PRIMARY KEY)")
    db.execute("INSERT INTO tenants SELECT n, 't' || n FROM generate_series(1, 200) n")
    joined = "items JOIN tenants USING (tag)"
    by_name = [nearest(QUERIES[0], 3, source=joined, where=f"name = 't{n}'") for n in (2, 105, 0)]
    assert_right(db, "name IN ('t2', 't3')", source=joined, by_key=False)
    semijoin = nearest(QUERIES[0], where="tag IN (SELECT tag FROM tenants WHERE name = 't2')")
    assert is_search(db, semijoin)
    outer = "items LEFT JOIN tenants ON items.tag = tenants.tag AND name = 't2'"
    assert_right(db, "true", source=outer, by_key=False)
    for sql in (lateral, alike, *by_name):
        assert selects_graphs(db, sql)
        assert sorted(fetch(db, sql)) == sorted(fetch(db, sql, FORBID_INDEX))

    db.execute("SET plan_cache_mode = force_generic_plan")
    db.execute(f"PREPARE search (int) AS {nearest(QUERIES[0], where='tag = $1')}")
    assert selects_graphs(db, "EXECUTE search(1)")
    assert buffers(db, "EXECUTE search(1)") < 300
    assert buffers(db, "EXECUTE search(105)") < 20


def test_shapes_and_filters_on_top(db):
    load(db, "tag, v vector_cosine_ops")
    db.execute("""INSERT INTO items SELECT -n, n % 20,
        CASE WHEN n % 3 = 0 THEN array_fill(0, '{32}')::vector END
        FROM generate_series(1, 200) n""")
    db.execute("CREATE INDEX ON items (id); ANALYZE items")
    for where in ("id % 7 = 0", "id % 500 = 0", "id < 400", f"v <=> {QUERY} < 0.5"):
        assert_right(db, f"tag = 1 AND {where}", metric="cosine", by_key=False)
    assert_right(db, "tag = 12", k=50, metric="cosine")
    assert_right(db, "tag IN (2, 3)", k=3000, metric="cosine", by_key=False)
    for where in ("tag = 2", "true"):
        for order in (f"1 - (v <=> {QUERY}) DESC", "v <=> (SELECT NULL::vector)"):
            value = order.removesuffix(" DESC")
            sql = f"SELECT {value} FROM items WHERE {where} ORDER BY {order} LIMIT 13"
            assert str(fetch(db, sql)) == str(fetch(db, sql, FORBID_INDEX))


def test_queries_that_name_no_key(db):
    load(db)
    assert is_search(db, nearest(QUERIES[0]))
    assert recall(db, [nearest(query) for query in QUERIES], {}) >= 0.95
    assert (
        buffers(db, nearest(QUERIES[0])) < scalar(db, "SELECT pg_relation_size('items')") / 8192 * 2
    )
    assert fetch(db, "SELECT count(*) FROM items WHERE tag = 105", {"enable_seqscan": "off"}) == [
        (2,)
    ]
    keyed = nearest(QUERIES[0], where="tag = 1")
    assert not is_search(db, keyed, {"enable_indexscan": "off"})

    create_index(db, index="plain")
    for sql, index in ((nearest(QUERIES[0]), "plain"), (keyed, "ann")):
        assert index in [node.get("Index Name") for node in plan_nodes(db, sql)]


@pytest.mark.parametrize(
    ("key", "policy", "by_key"),
    [
        ("tag", "tag = current_setting('app.tag')::int", True),
        ("(k->>'user')", "k->>'user' = current_setting('app.tag')", True),
        ("tag", "id >= 0", True),
        ("(k->>'user')", "id >= 0", False),
    ],
)
def test_policies(db, key, policy, by_key):
    load(
        db,
        f"{key}, v vector_l2_ops",
        rows=3000,
        column=("jsonb", "jsonb_build_object('user', tag)"),
    )
    db.execute(
        f"ALTER TABLE items ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON items USING ({policy})"
    )
    db.execute(f"SET app.tag = 2; SET ROLE {create_reader(db)}")
    where = "true" if "app.tag" in policy else f"{key} = '2'"
    assert selects_graphs(db, nearest(QUERIES[0], where=where)) == by_key
    assert_right(db, where, by_key=False)


def test_partitions(db):
    load(db)
    db.execute("CREATE TABLE parts (LIKE items) PARTITION BY HASH (id)")
    for n in range(2):
        db.execute(
            f"CREATE TABLE part{n} PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER {n})"
        )
    db.execute("INSERT INTO parts TABLE items")
    create_index(db, KEYED, index="of_parts", table="parts")
    db.execute("ANALYZE parts")
    for where in ("tag = 1", "tag IN (4, 105)"):
        assert_right(db, where, source="parts")


@pytest.mark.both_ways
def test_concurrent_first_rows_and_a_standby(new_server):
    primary = new_server({"wal_consistency_checking": "generic", "wal_keep_size": "1GB"})

    def churn(worker):
        with primary.connect() as db:
            for turn in range(6):
                db.execute(f"""INSERT INTO items
                    SELECT id + 10000 * {4 * turn + worker + 1}, id % 40 + {turn // 2 * 30},
                        CASE WHEN id % 7 > 0 THEN v END
                    FROM source WHERE id % 4 = {worker} OR id < 40 LIMIT 120""")
                if worker == 0:
                    db.execute(f"DELETE FROM items WHERE tag % 3 = {turn % 3}")
                    db.execute("VACUUM items")
                rows = fetch(db, nearest(QUERIES[0], 1000, where=f"tag = {turn}"))
                assert len(set(rows)) == len(rows)

    with primary.connect() as db, primary.standby({}) as standby, standby.connect() as reader:
        load(db, rows=600)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(churn, range(4)))
        verify(db)
        db.execute("ANALYZE items")
        catch_up(db, reader)
        verify(reader)
        for where in ("tag = 63", "tag IN (30, 31, 60, 61)"):
            searches = [nearest(query, 100, where=where) for query in QUERIES]
            assert recall(reader, searches) >= 0.95


def test_functions(db):
    load(db)
    assert scalar(db, "SELECT diskann_prewarm('ann', 50 * 8192)") == 50
    [(found, found_self)] = db.execute(
        "SELECT recall, self_recall FROM diskann_recall('ann', 10, 30, '{0}')"
    )
    assert min(found, found_self) >= 0.95
    fetch(db, nearest(QUERIES[0], where="tag = 1"))
    assert last_scan(db)["hops"] > 0

    db.execute(
        "CREATE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END'"
    )
    create_index(db, "f(tag), v vector_l2_ops", index="drifting", where="id < 100")
    db.execute(
        """CREATE OR REPLACE FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN 0; END'"""
    )
    with pytest.raises(psycopg.errors.IndexCorrupted) as error:
        verify(db, "drifting")
    assert "another key" in str(error.value)


@pytest.mark.parametrize(
    ("columns", "sqlstate", "hint"),
    [
        ("v vector_l2_ops, tag", "0A000", "keys first"),
        ("v vector_l2_ops, v vector_l2_ops", "0A000", "keys first"),
        ("(point(id, 1)), v vector_l2_ops", "42704", "an expression"),
        ("(id::float8), v vector_l2_ops", "42704", "an expression"),
        ("tag, v", "42704", "vector_cosine_ops"),
        ("tag", "42704", "vector_cosine_ops"),
    ],
)
def test_errors_say_what_to_write(db, columns, sqlstate, hint):
    create_table(db, 3)
    with pytest.raises(psycopg.Error) as error:
        create_index(db, columns)
    assert error.value.sqlstate == sqlstate
    assert hint in error.value.diag.message_hint


def test_update_from_version_1_0(db):
    db.execute("DROP EXTENSION pgdisk; CREATE EXTENSION pgdisk VERSION '1.0'")
    load(db, "v vector_l2_ops", rows=2000)
    assert "keys" not in stats(db)
    db.execute("ALTER EXTENSION pgdisk UPDATE")
    assert stats(db)["keys"] == 0
    create_index(db, KEYED, index="keyed", concurrently=True)
    verify(db, "keyed")
    assert_right(db, "tag = 2")
