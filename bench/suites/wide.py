"""Everything that users call, on small and large tables. Searches are at recall 0.95."""

import time
from dataclasses import replace
from statistics import median

from bench.datasets import OPERATORS, Dataset
from bench.pgbench import rows_per_second, statements_per_second
from bench.recall import Probe, RecallNotReached
from bench.results import against_peers, cost
from bench.suites import features
from bench.suites.build import size_measure
from bench.suites.vacuum import VACUUM
from bench.synthetic import as_halfvec, sampled, with_dimensions, with_row_count
from bench.table import INDEX, Search, Table
from bench.trial import Trial
from bench.truth import Truth
from cluster import Settings

USUAL_ROWS = 10_000
MOST_ROWS = 1_000_000
WINDOW_SECONDS = 0.2
PROBE_QUERIES = 200
LATERAL_SEARCHES = 4000
WRITTEN_ROWS = 500
REPEATS = 15


def variants(dataset: Dataset, most_rows: int) -> dict[str, Dataset]:
    cases: dict[str, Dataset] = {}
    for typed in (dataset, as_halfvec(dataset)):
        cases |= {f"{typed.type} {metric}": replace(typed, metric=metric) for metric in OPERATORS}
    for dimensions in (3, 100, 384, 1536):
        cases[f"{dimensions:,} dimensions"] = with_dimensions(dataset, dimensions)
    # HNSW takes a vector of at most 2,000 dimensions.
    cases["3,072 dimensions, halfvec"] = as_halfvec(with_dimensions(dataset, 3072))
    cases["1,000 rows"] = sampled(dataset, 1000)
    cases[f"{most_rows:,} rows, 100 dimensions"] = with_row_count(
        cases["100 dimensions"], most_rows
    )
    return cases


def time_search(trial: Trial, name: str, table: Table, k: int = 10) -> Settings | None:
    """Returns the settings that reach the recall, if any do."""
    probe, measure = (
        Probe(Truth(table.dataset, k, PROBE_QUERIES), Search(k), 2),
        against_peers(f"{name}: QPS"),
    )
    try:
        tuned = probe.tune(table)
    except RecallNotReached:
        trial.record(measure, None)
        return None
    statements = table.statements(probe.search)
    trial.record(measure, statements_per_second(table, statements, tuned, seconds=WINDOW_SECONDS))
    return tuned


def time_first_query(trial: Trial, name: str, table: Table, tuned: Settings) -> None:
    first, later = [], []
    statements = table.statements()
    for repeat in range(REPEATS):
        with table.connect(tuned) as connection:
            times = []
            for statement in statements[3 * repeat :][:3]:
                start = time.perf_counter()
                connection.execute(statement)
                times.append(1000 * (time.perf_counter() - start))
        first.append(times[0])
        later.append(times[-1])
    trial.record(
        against_peers(f"{name}: a connection's first query, ms", higher_is_better=False),
        median(first),
    )
    excess = median(first) - median(later)
    trial.record(cost(f"{name}: first query beyond a later one, ms", at_most=2), excess)


def time_variants(trial: Trial, usual: Dataset) -> None:
    for name, dataset in variants(usual, trial.rows or MOST_ROWS).items():
        table = replace(trial, dataset=dataset).loaded()
        trial.record(against_peers(f"{name}: build, s", higher_is_better=False), table.build())
        table.warm()
        tuned = time_search(trial, name, table)
        if dataset.dimensions != trial.dataset.dimensions:
            size = size_measure(f"{name}: size, MB", dataset.dimensions)
            trial.record(size, table.index_bytes() / 2**20)
            if tuned:
                time_first_query(trial, name, table, tuned)
        if dataset.key != usual.key:
            table.drop()


def time_reads(trial: Trial, table: Table) -> None:
    for k in (1, 100, 1000):
        time_search(trial, f"k = {k:,}", table, k)

    tuned = Probe(Truth(table.dataset, count=PROBE_QUERIES)).tune(table)
    searches = table.statements()
    unrelated = [f"SELECT shuffled FROM items WHERE id = {i}" for i in range(len(searches))]
    for name, statements, clients, protocol in (
        ("2 clients", searches, 2, "prepared"),
        ("16 clients", searches, 16, "prepared"),
        ("Planning and running a query without vectors", unrelated, 1, "simple"),
    ):
        speed = statements_per_second(table, statements, tuned, clients=clients, protocol=protocol)
        trial.record(against_peers(f"{name}: QPS"), speed)

    lateral = f"""
        SELECT count(*)
        FROM (SELECT embedding FROM generate_series(1, {LATERAL_SEARCHES}) i
              JOIN queries ON id = i % {len(searches)} OFFSET 0) q,
            LATERAL ({table.statement("q.embedding")}) nearest"""
    # Memoize would answer the repeated queries without a search.
    seconds = table.run(lateral, {**tuned, "enable_memoize": "off"})
    trial.record(
        against_peers(f"LATERAL join of {LATERAL_SEARCHES:,} searches, s", higher_is_better=False),
        seconds,
    )


def time_writes(trial: Trial, table: Table) -> None:
    idle = median(table.run(VACUUM) for _ in range(REPEATS))
    trial.record(
        against_peers("VACUUM with nothing to do, ms", higher_is_better=False), 1000 * idle
    )

    update = f"UPDATE items SET shuffled = 0 WHERE id = :id * 17 % {len(table.dataset.rows)}"
    rate = rows_per_second(table, update, range(WRITTEN_ROWS))
    trial.record(against_peers("UPDATE of another column: rows a second"), rate)

    table.run("TRUNCATE items")
    table.copy_in("items", trial.dataset.rows[:100], 0)
    builds = []
    for _ in range(REPEATS):
        table.run(f"DROP INDEX {INDEX}")
        builds.append(table.run(table.index_definition()))
    trial.record(
        against_peers("CREATE INDEX on 100 rows, ms", higher_is_better=False), 1000 * median(builds)
    )


def run(trial: Trial) -> None:
    features.run(trial)
    usual = sampled(trial.dataset, USUAL_ROWS)
    time_variants(trial, usual)
    table = replace(trial, dataset=usual).indexed()
    time_reads(trial, table)
    with table.scratch_copy() as copy:
        time_writes(trial, copy)
