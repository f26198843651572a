"""diskann.target_recall, as a user meets it."""

import psycopg
import pytest

from exact import FORBID_INDEX, FORCE_INDEX, fetch, is_search, nearest, plan_nodes, recall
from tables import indexed_table, last_scan, scalar
from vectors import gaussian, literal

POOR_GRAPH = {"max_neighbors": 20, "l_value_ib": 10, "alpha": 1}


def at(target, pool=0):
    return FORCE_INDEX | {"diskann.target_recall": target, "diskann.l_value_is": pool}


def hops(db, sql, settings):
    fetch(db, sql, settings)
    return last_scan(db)["hops"]


def test_default_and_range(db):
    assert (
        scalar(db, "SELECT current_setting('diskann.target_recall') FROM diskann_last_scan()")
        == "0.97"
    )
    for value in (0.49, 1.01, "'NaN'"):
        with pytest.raises(psycopg.errors.InvalidParameterValue):
            db.execute(f"SET diskann.target_recall = {value}")


def test_work_price_and_recall_follow_the_target(db):
    indexed_table(db, gaussian(20_000, 16))
    db.execute("SELECT diskann_prewarm('ann')")
    searches = [nearest(query) for query in gaussian(60, 16, seed=1)]
    targets = (0.5, 0.9, 0.99)
    for target in targets:
        assert 1 - recall(db, searches, at(target)) <= 1.25 * (1 - target)
    work = [sum(hops(db, sql, at(target)) for sql in searches) for target in targets]
    prices = [plan_nodes(db, searches[0], at(target))[0]["Total Cost"] for target in targets]
    assert work[0] < work[1] < work[2]
    assert prices[0] < prices[1] < prices[2]


def test_a_fixed_pool_takes_precedence(db):
    indexed_table(db, gaussian(4000, 16))
    db.execute("SELECT diskann_prewarm('ann')")
    sql = nearest(gaussian(1, 16, seed=1)[0])
    assert is_search(db, sql, at(1, pool=10))
    assert (
        hops(db, sql, at(0.5, 10)) == hops(db, sql, at(0.999, 10)) == hops(db, sql, at(1, 10)) > 0
    )


@pytest.mark.parametrize("where", ["true", "id % 3 = 0"])
def test_one_is_exact_also_for_a_cached_plan(db, where):
    indexed_table(db, gaussian(3000, 24), **POOR_GRAPH)
    queries = gaussian(15, 24, seed=1)
    exact = [fetch(db, nearest(query, where=where), FORBID_INDEX) for query in queries]
    assert not is_search(db, nearest(queries[0], where=where), at(1))
    assert [fetch(db, nearest(query, where=where), at(1)) for query in queries] == exact

    db.execute(f"""
        SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off;
        PREPARE search(vector) AS
        SELECT id, v <-> $1 FROM items WHERE {where} ORDER BY 2 LIMIT 10""")
    calls = [f"EXECUTE search({literal(query)})" for query in queries]
    assert [fetch(db, call, at(0.5)) for call in calls] != exact
    db.execute("SET diskann.target_recall = 1")
    assert is_search(db, calls[0])
    assert [fetch(db, call) for call in calls] == exact


def test_a_plan_that_was_made_exact_does_not_stay_so(db):
    indexed_table(db, gaussian(3000, 24))
    db.execute(f"PREPARE search AS {nearest(gaussian(1, 24, seed=1)[0])}")
    db.execute("SET diskann.target_recall = 1")
    assert not is_search(db, "EXECUTE search")
    db.execute("RESET diskann.target_recall")
    assert is_search(db, "EXECUTE search")
