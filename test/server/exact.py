"""Compares what the index answers with what a sequential scan answers."""

import math
from contextlib import contextmanager

from neighbors import count_matches, recall_among
from tables import OPERATORS, verify
from vectors import literal, queries_near

FORCE_INDEX = {"enable_seqscan": "off"}
FORBID_INDEX = {"enable_indexscan": "off", "enable_seqscan": "on"}


@contextmanager
def settings_for(db, settings):
    """A transaction with these settings, which is rolled back."""
    with db.transaction(force_rollback=True):
        for name, value in (settings or {}).items():
            db.execute("SELECT set_config(%s, %s, true)", [name, str(value)])
        yield


def fetch(db, sql, settings=None):
    """A query's rows, under settings that last for that query alone."""
    with settings_for(db, settings):
        return db.execute(sql).fetchall()


def plan_nodes(db, sql, settings=None, options=""):
    """Every node of the query's plan, as EXPLAIN's JSON describes it, from the top down."""
    [([explained],)] = fetch(db, f"EXPLAIN ({options} FORMAT json) {sql}", settings)
    nodes = [explained["Plan"]]
    for node in nodes:
        nodes.extend(node.get("Plans", []))
    return nodes


def uses_diskann(db, sql, settings=None):
    """Among the tests' indexes, only ours can order by distance."""
    return any("Order By" in node for node in plan_nodes(db, sql, settings))


def is_search(db, sql, settings=None):
    """Without the search node, even a plan that scans our index is exact."""
    nodes = plan_nodes(db, sql, settings)
    return any(node.get("Custom Plan Provider") == "DiskANN Search" for node in nodes)


def analysed_nodes(db, sql, settings=None):
    """As plan_nodes, with what each did."""
    return plan_nodes(db, sql, settings, options="ANALYZE, BUFFERS, VERBOSE,")


def buffers(db, sql, settings=None):
    """The pages that the query visits, not counting the catalogs' for a first run."""
    analysed_nodes(db, sql, settings)
    top = analysed_nodes(db, sql, settings)[0]
    return top["Shared Hit Blocks"] + top["Shared Read Blocks"]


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
    return (1, 0.0) if math.isnan(distance) else (0, float(distance))


def recall(db, searches, settings=FORCE_INDEX):
    """The share of the exact answers that searches for (id, distance) return.

    Fails unless each result is as long as the exact one, sorted, and free of repeats.
    """
    matched = total = 0
    for sql in searches:
        rows = fetch(db, sql, settings)
        found = [sort_key(distance) for _, distance in rows]
        truth = [sort_key(distance) for _, distance in fetch(db, sql, FORBID_INDEX)]
        assert len(found) == len(truth), sql
        assert found == sorted(found), sql
        assert len({row_id for row_id, _ in rows}) == len(rows), sql
        matched += count_matches(found, truth)
        total += len(truth)
    assert total > 0, "the searches match no rows"
    return matched / total


def assert_good_answers(db, queries, k=10, *, minimum=0.95, **search):
    """Searches through the index for each query vector; `search` is as for nearest()."""
    searches = [nearest(query, k, **search) for query in queries]
    assert is_search(db, searches[0], FORCE_INDEX)
    assert recall(db, searches) >= minimum


def assert_good_answers_among(db, points, queries, k=10, *, step=1):
    """For a table on other servers, whose ids are positions in `points`: every `step`-th passes."""
    recalls = []
    for query in queries:
        rows = fetch(db, nearest(query, k, where=f"id % {step} = 0" if step > 1 else "true"))
        assert len(rows) == k
        assert rows == sorted(rows, key=lambda row: row[1])
        recalls.append(recall_among(points[::step], query, [row[0] // step for row in rows], k))
    assert sum(recalls) / len(recalls) >= 0.95


def assert_sound(db, points, **search):
    """The index passes verification, and answers well among these points."""
    verify(db)
    assert_good_answers(db, queries_near(points), **search)
