"""Makes up queries, and compares what the index answers with what a sequential scan answers."""

import random
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from psycopg import sql

from exact import FORBID_INDEX, FORCE_INDEX, fetch, is_search, settings_for, sort_key
from tables import copy_rows, create_index, create_reader, create_table, scalar
from vectors import clusters, literal

ROWS = 1500
DIMENSIONS = 12

# Each is a FROM item with the columns id, tag and v, and a distance that has an index there.
SOURCES = [
    ("items", "v <-> {q}"),
    ("items", "v <=> {q}"),
    ("items", "{q} <#> v"),
    ("items", f"v::halfvec({DIMENSIONS}) <-> {{q}}::halfvec"),
    ("(SELECT * FROM items WHERE tag < 5)", "subvector(v, 1, 4)::vector(4) <-> '[0,1,0,-1]'"),
    ("parted", "v <-> {q}"),
    ("guarded", "v <-> {q}"),
    ("(TABLE part0 UNION ALL TABLE part2)", "v <-> {q}"),
    ("secured", "v <-> {q}"),
    ("secured", f"v::halfvec({DIMENSIONS}) <-> {{q}}::halfvec"),
    ("remote", "v <-> {q}"),
    ("keyed", "v <=> {q}"),
    ("(SELECT * FROM keyed WHERE tag = ANY ('{1,3,7}'))", "v <=> {q}"),
]
JOINS = [
    "JOIN wanted USING (id)",
    "LEFT JOIN wanted USING (id)",
    "JOIN tags ON tags.number = tag AND tags.shown",
]
FILTERS = [
    "id % 2 = 0",
    "id % 97 = 3",
    "id < 200",
    "id > (SELECT 1100)",
    "tag IN (1, 2, 7)",
    "v IS NOT NULL",
    "EXISTS (SELECT FROM wanted w WHERE w.id = t.id)",
    "NOT EXISTS (SELECT FROM wanted w WHERE w.id = t.id)",
    "id NOT IN (TABLE wanted)",
    "tag = (SELECT 3)",
]
# Orders by the distance {d}, and whether each is descending. The last two are no searches.
ORDERS = [
    ("1 - ({d})", True),
    ("(SELECT 3) * ({d}) + 1", False),
    ("-({d})::numeric", True),
    ("(SELECT -1) * ({d})", False),
    ("abs(({d}) - 1)", False),
]
# The last two are no cutoffs.
CONDITIONS_ON_DISTANCE = [
    "{d} < 0.9",
    "0.1 >= {d}",
    "1 - ({d}) > (SELECT -1.5)",
    "{d} > 0.05",
    "({d} < 0.9 OR t.id < 99)",
]
COUNTS = ["{}", "{}", "{}", "(SELECT {})", "{} + 0 * random()"]
WRAPPERS = [
    "SELECT id, d FROM ({}) whole",
    "WITH whole AS MATERIALIZED ({}) SELECT id, d FROM whole",
    "SELECT id, d FROM generate_series(1, 1), LATERAL ({}) whole",
]
PLANNER_SETTINGS = [
    {},
    FORCE_INDEX,
    FORCE_INDEX | {"enable_sort": "off"},
    FORCE_INDEX | {"enable_sort": "off", "work_mem": "64kB"},
    FORCE_INDEX | {"enable_sort": "off", "debug_parallel_query": "on"},
]


@dataclass
class Query:
    sql: str  # selects (id, distance)
    unbounded_sql: str
    offset: int
    count: int | None
    with_ties: bool
    is_descending: bool
    # A row may fail a cutoff after a nearer one was missed, or stand for a group whose best was.
    may_be_short: bool = False
    has_exact_values: bool = True
    table: str | None = None  # that WHERE CURRENT OF may name


def create_schema(db, seed):
    """Tables with equal vectors, equal distances, zeros, NULLs, dead rows and later insertions."""
    points = clusters(ROWS, DIMENSIONS, seed=seed)
    points[::7] = np.round(points[::7])
    points[100:140] = points[100]
    points[::301] = 0
    create_table(db, DIMENSIONS)
    copy_rows(db, points[:1000])
    for metric in ("l2", "cosine", "ip"):
        create_index(db, f"v vector_{metric}_ops", index=metric)
    create_index(db, f"(v::halfvec({DIMENSIONS})) halfvec_l2_ops", index="expression")
    create_index(
        db, "(subvector(v, 1, 4)::vector(4)) vector_l2_ops", index="partial", where="tag < 5"
    )
    copy_rows(db, points[1000:], first_id=1000)
    db.execute(f"""
        UPDATE items SET tag = id % 10, v = CASE WHEN id % 211 <> 5 THEN v END;
        DELETE FROM items WHERE id % 13 = 0;
        CREATE TABLE parted (LIKE items) PARTITION BY RANGE (id);
        CREATE TABLE part0 PARTITION OF parted FOR VALUES FROM (0) TO (600);
        CREATE TABLE part1 PARTITION OF parted FOR VALUES FROM (600) TO (610);
        CREATE TABLE part2 PARTITION OF parted FOR VALUES FROM (610) TO ({ROWS});
        INSERT INTO parted TABLE items;
        CREATE VIEW guarded WITH (security_barrier) AS TABLE items;
        CREATE TABLE wanted AS SELECT id FROM items WHERE id % 5 = 1;
        CREATE UNIQUE INDEX ON wanted (id);
        CREATE TABLE tags AS SELECT n AS number, n % 3 > 0 AS shown FROM generate_series(0, 9) n""")
    create_index(db, index="parted_ann", table="parted")
    db.execute("""CREATE INDEX ON items (tag); CREATE INDEX ON parted (tag);
        CREATE TABLE secured AS TABLE items; ALTER TABLE secured ENABLE ROW LEVEL SECURITY;
        CREATE POLICY some_rows ON secured USING (id % 4 > 0);
        CREATE TABLE keyed AS TABLE items; CREATE EXTENSION postgres_fdw; ANALYZE""")
    create_index(db, "tag, v vector_cosine_ops", index="keyed_ann", table="keyed")
    create_index(db, index="secured_ann", table="secured")
    create_index(
        db, f"(v::halfvec({DIMENSIONS})) halfvec_l2_ops", index="cast_ann", table="secured"
    )
    db.execute(
        sql.SQL("""CREATE SERVER itself FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
                host {}, port {}, dbname {}, extensions 'vector', options '-c enable_seqscan=off');
            CREATE USER MAPPING FOR PUBLIC SERVER itself
                OPTIONS (user 'postgres', password_required 'false');
            CREATE FOREIGN TABLE remote (id int, tag int, v vector) SERVER itself
                OPTIONS (table_name 'items'); ANALYZE remote""").format(
            db.info.host, str(db.info.port), db.info.dbname
        )
    )
    reader = create_reader(db)
    db.execute(f"GRANT UPDATE ON items, parted TO {reader}; SET ROLE {reader}")
    return points


class Generator:
    def __init__(self, seed, points):
        self.rng, self.points = random.Random(seed), points

    def maybe(self, chance, choices):
        return self.rng.choice(choices) if self.rng.random() < chance else ""

    def rows(self):
        """Returns the source's name, FROM and WHERE, the distance, and whether it is bounded."""
        rng = self.rng
        source, distance = rng.choice(SOURCES)
        vector = literal(self.points[rng.randrange(ROWS)] + rng.choice([0, 0.1]))
        joins = self.maybe(0.3, JOINS)
        if source != "remote" and rng.random() < 0.1:
            joins += f", (SELECT {vector}::vector AS vector OFFSET 0) given"
            vector = "given.vector"
        distance = distance.format(q=vector)
        conditions = ["true", *rng.sample(FILTERS, rng.choice([0, 0, 1, 1, 2]))]
        cutoff = self.maybe(0.15, CONDITIONS_ON_DISTANCE).format(d=distance)
        where = " AND ".join([*conditions, cutoff or "true"])
        return source, f"FROM {source} t {joins} WHERE {where}", distance, bool(cutoff)

    def ordered(self, rows, distance):
        """Returns the query with no limit, whether it descends, and whether it is plain."""
        value, is_descending = self.maybe(0.25, ORDERS) or ("{d}", False)
        value, direction = value.format(d=distance), "DESC" if is_descending else ""
        function = self.maybe(0.2, ["rank()", "rank()", "count(*)", "lead(t.id)"])
        window = function and f", {function} OVER (ORDER BY {value} {direction})"
        distinct = self.maybe(0.1, ["DISTINCT"])
        order = f"ORDER BY 2 {direction} {self.maybe(0.25, [', 1', ', 1 DESC'])}"
        search = f"SELECT {distinct} t.id, {value} AS d {window} {rows} {order}"
        if self.rng.random() > 0.25:
            return search, is_descending, not (window or distinct)
        outer_order = self.maybe(0.5, [f"ORDER BY 2 {direction}"])
        search = (
            f"SELECT id, d FROM ({search} {self.maybe(0.5, ['OFFSET 0'])}) s"
            f" WHERE {self.maybe(0.5, FILTERS[:4]) or 'true'} {outer_order}"
        )
        return search, is_descending, False

    def grouped(self, rows, distance):
        """As ordered(). The last two of these are no searches."""
        best_of_each = (
            f"SELECT DISTINCT ON (1) t.id / 7 AS id, {distance} AS d {rows} ORDER BY 1, 2"
        )
        search, is_descending = self.rng.choice(
            [
                (f"SELECT t.id / 7 AS id, min({distance}) AS d {rows} GROUP BY 1", False),
                (f"SELECT t.id / 7 AS id, max(1 - ({distance})) AS d {rows} GROUP BY 1", True),
                (f"SELECT * FROM ({best_of_each}) s", False),
                (f"SELECT t.id / 7 AS id, max({distance}) AS d {rows} GROUP BY 1", False),
                (f"SELECT * FROM ({best_of_each}) s WHERE d > 0.2", False),
            ]
        )
        return f"{search} ORDER BY 2 {'DESC' if is_descending else ''}", is_descending, False

    def query(self):
        rng = self.rng
        source, rows, distance, has_cutoff = self.rows()
        is_grouped = rng.random() < 0.15
        search, is_descending, is_plain = (self.grouped if is_grouped else self.ordered)(
            rows, distance
        )
        count = rng.choice([1, 2, 10, 10, 10, 50, 300, 2 * ROWS, None])
        offset = rng.choice([0, 0, 0, 1, 25])
        with_ties = count is not None and is_plain and ", 1" not in search[-10:]
        with_ties = with_ties and rng.random() < 0.15
        limit = "NULL" if count is None else rng.choice(COUNTS).format(count)
        ending = "WITH TIES" if with_ties else "ONLY"
        text = f"{search} OFFSET {offset} FETCH FIRST ({limit}) ROWS {ending}"

        table = None
        if source in ("items", "parted") and is_plain and not with_ties:
            lock = self.maybe(0.3, [" FOR UPDATE OF t", " FOR SHARE OF t SKIP LOCKED"])
            text, table = text + lock, source if lock else None
        if wrapper := self.maybe(0.3, WRAPPERS):
            text, table = wrapper.format(text), None
        return Query(
            text, search, offset, count, with_ties, is_descending, has_cutoff, not is_grouped, table
        )


def fetch_by_cursor(db, query, settings):
    """In parts. Where the cursor has a position, it must be on the row that it gave last."""
    rows = []
    with settings_for(db, settings):
        db.execute(f"DECLARE c CURSOR FOR {query.sql}")
        while part := db.execute(f"FETCH {1 + len(rows)} FROM c").fetchall():
            if query.table and len(part) > len(rows):
                touch = f"UPDATE {query.table} SET tag = tag WHERE CURRENT OF c RETURNING id"
                assert scalar(db, touch) == part[-1][0]
            rows += part
    return rows


def check(db, query, settings, read):
    """Asserts all that the contract promises. Returns the right rows found, and those wanted."""
    matching = {row[0]: sort_key(row[1]) for row in fetch(db, query.unbounded_sql, FORBID_INDEX)}
    truth = sorted(matching.values(), reverse=query.is_descending)[query.offset :][: query.count]
    rows = read(db, query, settings)
    found = [sort_key(row[1]) for row in rows]

    assert found == sorted(found, reverse=query.is_descending)
    assert len({row[0] for row in rows}) == len(rows)
    assert {row[0] for row in rows} <= matching.keys()
    if query.has_exact_values:
        assert [matching[row[0]] for row in rows] == found
    if query.with_ties:
        assert len(set(found[len(truth) - 1 :])) <= 1
        found = found[: len(truth)]
    wants_all = query.count is None or query.offset + query.count >= len(matching)
    if query.count is None or not query.may_be_short:
        assert len(found) == len(truth)
        assert found == truth or not wants_all
    return (Counter(found) & Counter(truth)).total(), len(truth)


def change_rows_meanwhile(writer, rng):
    """Gives rows new versions, and perhaps removes old ones, but changes no value."""
    for table in ("items", "parted"):
        writer.execute(f"UPDATE {table} SET id = id WHERE id % 50 = {rng.randrange(50)}")
    if rng.random() < 0.3:
        writer.execute("VACUUM items, parted")


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(2, 40))]
)
def test_made_up_queries(db, connect, seed):
    generator, writer = Generator(seed, create_schema(db, seed)), connect()
    rng = generator.rng

    def fetch_at_once(db, query, settings):
        return fetch(db, query.sql, settings)

    def fetch_after_updates(db, query, settings):
        """Rows that are locked have changed since the snapshot, and so are rechecked."""
        with settings_for(db, settings):
            db.execute(f"DECLARE c CURSOR FOR {query.sql}")
            change_rows_meanwhile(writer, rng)
            return db.execute("FETCH ALL FROM c").fetchall()

    recalls = []
    for _ in range(500):
        query, settings = generator.query(), rng.choice(PLANNER_SETTINGS)
        [read] = rng.choices([fetch_at_once, fetch_by_cursor, fetch_after_updates], [6, 3, 1])
        try:
            found, wanted = check(db, query, settings, read)
        except Exception as error:
            error.add_note(f"{query.sql}\nwith {settings}, by {read.__name__}")
            raise
        if wanted and is_search(db, query.sql, settings):
            recalls.append(found / wanted)
    assert len(recalls) >= 150
    assert sum(recalls) / len(recalls) >= 0.95
