"""Whether diskann.target_recall holds, and what it costs beside the best fixed pool.

Queries run in a PL/pgSQL loop, so no client's time hides a difference between searches.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from bench.datasets import Dataset
from bench.loading import FILTER_VALUES, filter_columns
from bench.readers import Array
from bench.recall import interpolate
from bench.results import cost
from bench.table import Search, Table
from bench.trial import Trial
from bench.truth import Truth
from cluster import Settings

COUNTS = (1, 10, 100)
TARGETS = (0.9, 0.97, 0.99, 0.999)
EXPECTED_MISSES = 100
# Enough for that many, except at k = 1 and 0.999, where it expects 10.
MOST_QUERIES = 10_000
LEAST_QUERIES = 300
TIMED_QUERIES = 100
TIMINGS = 3
MOST_POOL = 640
MOST_QUERIES_FOR_POOL = 2000
FILTERS = {"Random 10%": ("shuffled", 0.1), "Correlated 50%": ("ranked", 0.5)}
FILTERED_TARGETS = (0.97, 0.99)
PAGES = 5
ROWS_PER_INSERT = 50

RUN = """
    CREATE FUNCTION pg_temp.run(count int)
    RETURNS TABLE (ids int[], hops bigint, seconds float8) LANGUAGE plpgsql AS $$
    DECLARE
        query {type};
        start timestamptz;
    BEGIN
        -- This gives a copy in memory, as a client's vector would be.
        FOR query IN SELECT subvector(embedding, 1, {dimensions}) FROM queries
                     WHERE id < count ORDER BY id LOOP
            start := clock_timestamp();
            ids := ARRAY({search});
            seconds := extract(epoch FROM clock_timestamp() - start);
            hops := (diskann_last_scan()).hops;
            RETURN NEXT;
        END LOOP;
    END $$"""


def with_more_queries(dataset: Dataset) -> Dataset:
    """They come from its sample of queries, or else out of its rows."""
    wanted = MOST_QUERIES - len(dataset.queries)
    if dataset.sample is not None:
        return replace(dataset, queries=np.vstack([dataset.queries, dataset.sample[:wanted]]))
    taken = np.random.default_rng(1).permutation(len(dataset.rows))
    taken = taken[: min(wanted, len(taken) // 4)]
    queries = np.vstack([dataset.queries, dataset.rows[taken]])
    return replace(dataset, rows=np.delete(dataset.rows, taken, axis=0), queries=queries)


def queries_for(k: int, missed_share: float) -> int:
    return min(max(math.ceil(EXPECTED_MISSES / missed_share / k), LEAST_QUERIES), MOST_QUERIES)


@dataclass(frozen=True)
class Searches:
    table: Table
    truth: Truth
    statement: str

    def run(self, settings: Settings, count: int) -> list[tuple[list[int], int, float]]:
        data = self.table.dataset
        with self.table.connect(settings) as connection:
            connection.execute(
                RUN.format(type=data.type, dimensions=data.dimensions, search=self.statement)
            )
            return connection.execute("SELECT * FROM pg_temp.run(%s)", [count]).fetchall()

    def measure(self, settings: Settings, count: int) -> tuple[float, float]:
        """The share of rows missed, and the mean hops."""
        rows = self.run(settings, min(count, self.truth.count))
        misses = [
            0 if set(ids) == set(self.truth.ids[i].tolist()) else 1 - self.truth.recall(i, ids)
            for i, (ids, _, _) in enumerate(rows)
        ]
        return float(np.mean(misses)), float(np.mean([hops for _, hops, _ in rows]))

    def seconds(self, settings: Settings) -> float:
        """Each query counts with its best time."""
        times = [[row[2] for row in self.run(settings, TIMED_QUERIES)] for _ in range(TIMINGS)]
        return float(np.min(times, axis=0).mean())


def searches_of(
    table: Table, search: Search, target: float, among: Array | None = None
) -> Searches:
    count = min(queries_for(search.k, 1 - target), len(table.dataset.queries))
    truth = Truth(table.dataset, search.k, count, among)
    return Searches(table, truth, table.statement("query", search))


def record_misses(trial: Trial, name: str, searches: Searches, target: float) -> float:
    """Returns the mean hops."""
    missed, hops = searches.measure(
        {"diskann.target_recall": target}, queries_for(searches.truth.k, 1 - target)
    )
    trial.record(
        cost(f"{name}, {target}: missed over allowed", at_most=1.25), missed / (1 - target)
    )
    return hops


def record_count(trial: Trial, table: Table, history: str, k: int) -> None:
    searches = searches_of(table, Search(k=k), max(TARGETS))
    recalls: dict[int, float] = {}
    hops: dict[int, float] = {}
    pool, missed = max(k, 10), 1.0
    while pool <= MOST_POOL and missed > 1 - max(TARGETS):
        count = min(queries_for(k, min(missed, 0.1)), MOST_QUERIES_FOR_POOL)
        missed, hops[pool] = searches.measure({"diskann.l_value_is": pool}, count)
        recalls[pool] = 1 - missed
        pool *= 2
    times = {pool: searches.seconds({"diskann.l_value_is": pool}) for pool in recalls}

    for target in TARGETS:
        name = f"{history}, k = {k}"
        own_hops = record_misses(trial, name, searches, target)
        own_time = searches.seconds({"diskann.target_recall": target})
        best_time = interpolate(recalls, target, times.__getitem__)
        best_hops = interpolate(recalls, target, hops.__getitem__)
        trial.record(
            cost(f"{name}, {target}: time over the best pool's", at_most=1.3),
            best_time and own_time / best_time,
        )
        trial.record(
            cost(f"{name}, {target}: hops over the best pool's"), best_hops and own_hops / best_hops
        )


def record_filters_and_pages(trial: Trial, table: Table) -> None:
    cases = {}
    for name, (column, share) in FILTERS.items():
        bound = round(share * FILTER_VALUES)
        among = np.flatnonzero(filter_columns(table.dataset)[column] < bound)
        search = Search(where=f"{column} < {bound}")
        cases[name] = searches_of(table, search, max(FILTERED_TARGETS), among)
    pages = (f"({table.statement('query')} OFFSET {10 * page})" for page in range(PAGES))
    all_pages = searches_of(table, Search(k=10 * PAGES), max(FILTERED_TARGETS))
    cases[f"{PAGES} pages"] = replace(all_pages, statement=" UNION ALL ".join(pages))
    for name, searches in cases.items():
        for target in FILTERED_TARGETS:
            record_misses(trial, name, searches, target)


def run_built(trial: Trial) -> None:
    table = replace(trial, dataset=with_more_queries(trial.dataset)).indexed()
    for k in COUNTS:
        record_count(trial, table, "Built", k)
    record_filters_and_pages(trial, table)


def run_grown(trial: Trial) -> None:
    """Each row is linked on its own, and every statement has rows from all over the set."""
    with replace(trial, dataset=with_more_queries(trial.dataset)).indexed().scratch_copy() as table:
        table.run("CREATE TABLE all_items AS TABLE items; CREATE INDEX ON all_items (id)")
        table.run("TRUNCATE items")
        statements = math.ceil(len(table.dataset.rows) / ROWS_PER_INSERT)
        insert = f"""
            INSERT INTO items SELECT * FROM all_items
            WHERE id = ANY(ARRAY(SELECT generate_series(%s::int, %s, {statements})))"""
        with table.connect({"diskann.defer_linking": "off"}) as connection:
            for first in range(statements):
                connection.execute(insert, [first, len(table.dataset.rows)])
        table.run("ANALYZE items")
        table.warm()
        for k in COUNTS:
            record_count(trial, table, "Grown", k)
