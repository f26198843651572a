"""Compares what the index answers with what a sequential scan answers."""

import math
from collections import Counter

from tables import OPERATORS, verify
from vectors import literal, queries_near

FORCE_INDEX = {"enable_seqscan": "off"}
FORBID_INDEX = {"enable_indexscan": "off", "enable_seqscan": "on"}


def fetch(db, sql, settings=None):
    """A query's rows, under settings that last for that query alone."""
    with db.transaction(force_rollback=True):
        for name, value in (settings or {}).items():
            db.execute("SELECT set_config(%s, %s, true)", [name, str(value)])
        return db.execute(sql).fetchall()


def plan_nodes(db, sql, settings=None):
    """Every node of the query's plan, as EXPLAIN's JSON describes it, from the top down."""
    [([explained],)] = fetch(db, f"EXPLAIN (FORMAT json) {sql}", settings)
    nodes = [explained["Plan"]]
    for node in nodes:
        nodes.extend(node.get("Plans", []))
    return nodes


def uses_diskann(db, sql, settings=None):
    """Among the tests' indexes, only ours can order by distance."""
    return any("Order By" in node for node in plan_nodes(db, sql, settings))


def nearest(query, k=10, *, metric="l2", source="items", where="true"):
    """The SQL of a search that selects (id, distance)."""
    return (
        f"SELECT id, v {OPERATORS[metric]} {literal(query)} FROM {source}"
        f" WHERE {where} ORDER BY 2 LIMIT {k}"
    )


def sort_key(distance):
    """PostgreSQL's order: numbers, then NaN, then NULL."""
    if distance is None:
        return (2, 0.0)
    return (1, 0.0) if math.isnan(distance) else (0, distance)


def recall(db, searches, settings=FORCE_INDEX):
    """The share of the exact answers that searches for (id, distance) return.

    Fails unless each result is as long as the exact one, sorted, and free of repeats. Rows are
    matched by distance, so it does not matter which of several equally near rows is returned.
    """
    matched = total = 0
    for sql in searches:
        rows = fetch(db, sql, settings)
        found = [sort_key(distance) for _, distance in rows]
        truth = [sort_key(distance) for _, distance in fetch(db, sql, FORBID_INDEX)]
        assert len(found) == len(truth), sql
        assert found == sorted(found), sql
        assert len({row_id for row_id, _ in rows}) == len(rows), sql
        matched += (Counter(found) & Counter(truth)).total()
        total += len(truth)
    assert total > 0, "the searches match no rows"
    return matched / total


def assert_good_answers(db, queries, k=10, *, minimum=0.95, **search):
    """Searches through the index for each query vector; `search` is as for nearest()."""
    searches = [nearest(query, k, **search) for query in queries]
    assert uses_diskann(db, searches[0], FORCE_INDEX)
    assert recall(db, searches) >= minimum


def assert_sound(db, points, **search):
    """The index passes verification, and answers well among these points."""
    verify(db)
    assert_good_answers(db, queries_near(points), **search)
