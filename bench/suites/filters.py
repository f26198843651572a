"""Searches with a WHERE clause that a B-tree or a GIN index serves, in memory and from disk."""

from dataclasses import dataclass, replace

import numpy as np

from bench.loading import FILTER_VALUES, filter_columns
from bench.pgbench import statements_per_second
from bench.recall import Probe, RecallNotReached
from bench.results import Measure, cost, gain
from bench.suites import cold
from bench.table import TOP_TEN, Search, Table
from bench.trial import Trial
from bench.truth import Truth
from cluster import Settings

SHARES = (0.5, 0.1, 0.01, 0.001, 0.0001)
GIN_SHARES = (0.1, 0.01, 0.001)
COLD_FILTERS = ("Random 10%", "Random 1%", "Correlated 10%")
KINDS = {"shuffled": "Random", "ranked": "Correlated"}
QUERIES = 100
GOAL = 0.95

# A row has the tag n if it is among the first n of FILTER_VALUES.
TAGS = "ARRAY[{}]".format(
    ", ".join(
        f"(shuffled < {n})::int * {n}" for n in (round(s * FILTER_VALUES) for s in GIN_SHARES)
    )
)


@dataclass(frozen=True)
class Filter:
    rows: int
    probe: Probe


def filters_for(trial: Trial) -> dict[str, Filter]:
    columns = filter_columns(trial.dataset)

    def make(column: str, share: float, where: str) -> Filter:
        bound = round(share * FILTER_VALUES)
        among = np.flatnonzero(columns[column] < bound)
        truth = Truth(trial.dataset, count=QUERIES, among=among)
        return Filter(len(among), Probe(truth, Search(where=where.format(bound)), seconds=2))

    by_btree = {
        f"{kind} {100 * share:g}%": make(column, share, f"{column} < {{}}")
        for column, kind in KINDS.items()
        for share in SHARES
    }
    by_gin = {
        f"Random {100 * share:g}%, GIN": make("shuffled", share, f"{TAGS} @> ARRAY[{{}}]")
        for share in GIN_SHARES
    }
    return by_btree | by_gin


def filtered_table(trial: Trial) -> Table:
    """In a database of its own, which keeps its indexes and what tuning found for later runs."""
    name = f"filters_{trial.engine.name}_{trial.dataset.key}"
    table = Table(trial.server, trial.dataset, trial.engine, name).load()
    if not table.value("SELECT to_regclass('by_tags')"):
        table.run(f"""CREATE INDEX ON items (shuffled); CREATE INDEX ON items (ranked);
            CREATE INDEX by_tags ON items USING gin (({TAGS})); ANALYZE items""")
    table.ensure_index()
    table.warm()
    return table


def tune(table: Table, probe: Probe) -> Settings:
    """A peer for the goal, or else for its best recall, with any plan. pgdisk gets no setting."""
    if not table.engine.is_peer:
        return {}
    settings = {**table.engine.filter_settings, "enable_seqscan": "on"}
    try:
        return probe.tune(table, settings, GOAL)
    except RecallNotReached:
        curve = probe.curve(table, GOAL, settings)
        return {**settings, table.engine.knob: max(curve, key=curve.__getitem__)}


def milliseconds(table: Table, search: Search, settings: Settings | None = None) -> float:
    statements = table.statements(search)[:QUERIES]
    return 1000 / statements_per_second(table, statements, settings, seconds=0.3)


def own_index_milliseconds(table: Table, search: Search) -> float:
    """What the filter's index takes to make a bitmap of its rows."""
    explain = f"EXPLAIN (ANALYZE, FORMAT json) SELECT id FROM items WHERE {search.where}"
    with table.connect({"enable_seqscan": "off", "enable_indexscan": "off"}) as connection:
        connection.execute("SET max_parallel_workers_per_gather = 0")
        plans = [connection.execute(explain).fetchall()[0][0][0]["Plan"] for _ in range(3)]
    return float(min(plan["Plans"][0]["Actual Total Time"] for plan in plans))


def against_vchordrq(name: str, rows: int) -> Measure:
    return replace(cost(name, advantage=2 if rows > 1000 else None), baseline="vchordrq")


def compare_with_own_limits(trial: Trial, table: Table, name: str, each: Filter, ms: float) -> None:
    search = each.probe.search
    per_row_ms = 350e-6 if trial.dataset.dimensions >= 1536 else 200e-6
    allowance = (
        2 * milliseconds(table, TOP_TEN)
        + own_index_milliseconds(table, search)
        + per_row_ms * each.rows
    )
    trial.record(cost(f"{name}: time over its allowance", at_most=1), ms / allowance)
    if each.rows <= 10_000:
        exact = milliseconds(table, replace(search, exact=True))
        trial.record(cost(f"{name}: time over an exact sort's", at_most=1.2), ms / exact)


def prepare(trial: Trial) -> None:
    table = filtered_table(trial)
    for each in filters_for(trial).values():
        tune(table, each.probe)


def run(trial: Trial) -> None:
    table, filters = filtered_table(trial), filters_for(trial)
    tuned = {name: tune(table, each.probe) for name, each in filters.items()}
    for name, each in filters.items():
        ms = milliseconds(table, each.probe.search, tuned[name])
        trial.record(against_vchordrq(f"{name}: ms", each.rows), ms)
        trial.record(gain(f"{name}: recall", at_least=GOAL), each.probe.recall(table, tuned[name]))
        if not trial.engine.is_peer:
            compare_with_own_limits(trial, table, name, each, ms)

    cold.shrink_buffers(table, table.value("SELECT pg_table_size('items')") / 10)
    for name in COLD_FILTERS:
        each = filters[name]
        times = cold.measure(table, tuned[name], each.probe.search, share_of_queries=0.05)
        trial.record(against_vchordrq(f"{name}, from disk: ms", each.rows), times.mean_ms)
