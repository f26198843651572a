"""Everything that users call, mostly on small tables. Searches are at recall 0.95."""

import time
from dataclasses import replace
from statistics import median

from bench.datasets import OPERATORS, Dataset
from bench.pgbench import rows_per_second, statements_per_second
from bench.recall import Probe, RecallNotReached
from bench.results import cost, gain
from bench.suites.build import size_measure
from bench.suites.insert import insert, new_rows, stage_arrivals
from bench.suites.vacuum import VACUUM
from bench.synthetic import as_halfvec, with_dimensions, with_row_count
from bench.table import INDEX, Search, Table
from bench.trial import Trial
from bench.truth import Truth
from cluster import Settings

MOST_ROWS = 1_000_000
WINDOW_SECONDS = 0.4
PROBE_QUERIES = 200
LATERAL_SEARCHES = 10_000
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
    cases["1,000 rows"] = replace(
        dataset, rows=dataset.rows[:: max(1, len(dataset.rows) // 1000)][:1000]
    )
    cases[f"{most_rows:,} rows, 100 dimensions"] = with_row_count(
        cases["100 dimensions"], most_rows
    )
    return cases


def time_search(trial: Trial, name: str, table: Table, k: int = 10) -> Settings | None:
    """Returns the settings that reach the recall, if any do."""
    probe, measure = (
        Probe(Truth(table.dataset, k, PROBE_QUERIES), Search(k), 2),
        gain(f"{name}: QPS", advantage=1),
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
    trial.record(cost(f"{name}: a connection's first query, ms", advantage=1), median(first))
    excess = median(first) - median(later)
    trial.record(cost(f"{name}: first query beyond a later one, ms", at_most=2), excess)


def time_variants(trial: Trial) -> None:
    for name, dataset in variants(trial.dataset, trial.rows or MOST_ROWS).items():
        table = replace(trial, dataset=dataset).loaded()
        trial.record(cost(f"{name}: build, s", advantage=1), table.build())
        table.warm()
        tuned = time_search(trial, name, table)
        if dataset.dimensions != trial.dataset.dimensions:
            size = size_measure(f"{name}: size, MB", dataset.dimensions)
            trial.record(size, table.index_bytes() / 2**20)
            if tuned:
                time_first_query(trial, name, table, tuned)
        if dataset.key != trial.dataset.key:
            table.drop()


def time_reads(trial: Trial, table: Table) -> None:
    for k in (1, 100, 1000):
        time_search(trial, f"k = {k:,}", table, k)

    tuned = Probe(Truth(trial.dataset, count=PROBE_QUERIES)).tune(table)
    searches = table.statements()
    unrelated = [f"SELECT shuffled FROM items WHERE id = {i}" for i in range(len(searches))]
    for name, statements, clients, protocol in (
        ("Not prepared", searches, 1, "simple"),
        ("2 clients", searches, 2, "prepared"),
        ("16 clients", searches, 16, "prepared"),
        ("Planning and running a query without vectors", unrelated, 1, "simple"),
    ):
        speed = statements_per_second(table, statements, tuned, clients=clients, protocol=protocol)
        trial.record(gain(f"{name}: QPS", advantage=1), speed)

    lateral = f"""
        SELECT count(*)
        FROM (SELECT embedding FROM generate_series(1, {LATERAL_SEARCHES}) i
              JOIN queries ON id = i % {len(searches)} OFFSET 0) q,
            LATERAL ({table.statement("q.embedding")}) nearest"""
    # Memoize would answer the repeated queries without a search.
    seconds = table.run(lateral, {**tuned, "enable_memoize": "off"})
    trial.record(cost(f"LATERAL join of {LATERAL_SEARCHES:,} searches, s", advantage=1), seconds)


def time_writes(trial: Trial, table: Table) -> None:
    idle = median(table.run(VACUUM) for _ in range(REPEATS))
    trial.record(cost("VACUUM with nothing to do, ms", advantage=1), 1000 * idle)

    ids = stage_arrivals(table, WRITTEN_ROWS)
    trial.record(gain("INSERT: rows a second", advantage=1), insert(table, ids)[0])
    seconds = table.copy_in("items", new_rows(trial.dataset)[-WRITTEN_ROWS:], ids.stop)
    trial.record(gain("COPY: rows a second", advantage=1), WRITTEN_ROWS / seconds)
    update = "UPDATE items SET shuffled = 0 WHERE id = :id * 17 % " + str(ids.start)
    rate = rows_per_second(table, update, range(WRITTEN_ROWS))
    trial.record(gain("UPDATE of another column: rows a second", advantage=1), rate)

    table.run("TRUNCATE items")
    table.copy_in("items", trial.dataset.rows[:100], 0)
    builds = []
    for _ in range(REPEATS):
        table.run(f"DROP INDEX {INDEX}")
        builds.append(table.run(table.index_definition()))
    trial.record(cost("CREATE INDEX on 100 rows, ms", advantage=1), 1000 * median(builds))


def run(trial: Trial) -> None:
    time_variants(trial)
    table = trial.indexed()
    time_reads(trial, table)
    with table.scratch_copy() as copy:
        time_writes(trial, copy)
