"""Makes up queries, and compares what the index answers with what a sequential scan answers."""

import random
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest

from exact import FORBID_INDEX, FORCE_INDEX, fetch, sort_key, uses_diskann
from tables import copy_rows, create_index, create_table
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
]
COUNTS = ["{}", "{}", "{}", "(SELECT {})", "{} + 0 * random()"]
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
    db.execute("ANALYZE")
    return points


def make_query(rng, points):
    def maybe(chance, choices):
        return rng.choice(choices) if rng.random() < chance else ""

    source, distance = rng.choice(SOURCES)
    distance = distance.format(q=literal(points[rng.randrange(ROWS)] + rng.choice([0, 0.1])))
    where = " AND ".join(["true", *rng.sample(FILTERS, rng.choice([0, 0, 1, 1, 2]))])
    window = maybe(0.15, [f", rank() OVER (ORDER BY {distance})"])
    distinct = maybe(0.1, ["DISTINCT"])
    second_key = maybe(0.25, [", 1", ", 1 DESC"])
    search = (
        f"SELECT {distinct} t.id, {distance} AS d {window} FROM {source} t {maybe(0.3, JOINS)}"
        f" WHERE {where} ORDER BY 2 {second_key}"
    )

    nested = rng.random() < 0.3
    if nested:
        search = (
            f"SELECT id, d FROM ({search} {maybe(0.5, ['OFFSET 0'])}) s"
            f" WHERE {maybe(0.5, FILTERS[:4]) or 'true'} {maybe(0.5, ['ORDER BY 2'])}"
        )

    count = rng.choice([1, 2, 10, 10, 10, 50, 300, 2 * ROWS, None])
    offset = rng.choice([0, 0, 0, 1, 25])
    with_ties = count is not None and not nested and not second_key and rng.random() < 0.15
    limit = "NULL" if count is None else rng.choice(COUNTS).format(count)
    ending = "WITH TIES" if with_ties else "ONLY"
    sql = f"{search} OFFSET {offset} FETCH FIRST ({limit}) ROWS {ending}"
    if source in ("items", "parted") and not (window or distinct or nested or with_ties):
        sql += maybe(0.2, [" FOR UPDATE OF t", " FOR SHARE OF t SKIP LOCKED"])
    wrapper = rng.choice(
        [
            "SELECT id, d FROM ({}) whole",
            "WITH whole AS MATERIALIZED ({}) SELECT id, d FROM whole",
            "SELECT id, d FROM generate_series(1, 1), LATERAL ({}) whole",
        ]
    )
    return Query(maybe(0.3, [wrapper.format(sql)]) or sql, search, offset, count, with_ties)


def check(db, query, settings):
    """Asserts all that the contract promises. Returns the right rows found, and those wanted."""
    matching = {row[0]: sort_key(row[1]) for row in fetch(db, query.unbounded_sql, FORBID_INDEX)}
    truth = sorted(matching.values())[query.offset :][: query.count]
    rows = fetch(db, query.sql, settings)
    found = [sort_key(row[1]) for row in rows]

    assert found == sorted(found)
    assert len({row[0] for row in rows}) == len(rows)
    assert [matching.get(row[0]) for row in rows] == found
    if query.with_ties:
        assert len(set(found[len(truth) - 1 :])) <= 1
        found = found[: len(truth)]
    assert len(found) == len(truth)
    if query.count is None or query.offset + query.count >= len(matching):
        assert found == truth
    return (Counter(found) & Counter(truth)).total(), len(truth)


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(2, 40))]
)
def test_made_up_queries(db, seed):
    rng = random.Random(seed)
    points = create_schema(db, seed)
    recalls = []
    for _ in range(300):
        query, settings = make_query(rng, points), rng.choice(PLANNER_SETTINGS)
        try:
            found, wanted = check(db, query, settings)
        except Exception as error:
            error.add_note(f"{query.sql}\nwith {settings}")
            raise
        if wanted and uses_diskann(db, query.sql, settings):
            recalls.append(found / wanted)
    assert len(recalls) >= 150
    assert sum(recalls) / len(recalls) >= 0.95
