"""Searches within one tenant: by a key column for pgdisk, and by a filter for its peers."""

from dataclasses import replace

import numpy as np
from psycopg import sql

from bench.readers import Array
from bench.recall import Probe
from bench.results import cost, gain
from bench.suites import cold
from bench.suites.filters import GOAL, QUERIES, milliseconds, tune
from bench.table import INDEX, TOP_TEN, Search, Table
from bench.trial import Trial
from bench.truth import Truth

LARGEST_SHARE = 0.3
ZIPF_EXPONENT = 1.35  # with which the shares come to about 1
ROWS_OF_TINY_TENANT = 5
COMPARED_SHARES = (0.005, 0.1)

# The tenants that are searched, by rank. In the first column they have 30%, 7%, 2%, 0.5% and less.
SEARCHED = {"zipf": (1, 3, 7, 20, 100, 1000), "tiny": (1,)}


class KeyedTable(Table):
    key = ""  # the column before the vector, if any

    def index_definition(self) -> sql.Composed:
        if not self.key:
            return super().index_definition()
        column = f"embedding {self.dataset.type}_{self.dataset.metric}_ops"
        return sql.SQL(f"CREATE INDEX {INDEX} ON items USING diskann ({{}}, {column})").format(
            sql.Identifier(self.key)
        )


def tenants(rows: int) -> dict[str, Array]:
    """Two ways to give each row a tenant. Neither has anything to do with its vector or place."""
    ranks = np.arange(1, rows + 1)
    sizes = np.maximum(LARGEST_SHARE * rows / ranks**ZIPF_EXPONENT, 1).astype(int)
    rng = np.random.default_rng(0)
    return {
        "zipf": rng.permutation(np.repeat(ranks, sizes)[:rows]),
        "tiny": rng.permutation(1 + np.arange(rows) // ROWS_OF_TINY_TENANT),
    }


def load(trial: Trial, columns: dict[str, Array]) -> KeyedTable:
    name = f"keys_{trial.engine.name}_{trial.dataset.key}"
    table = KeyedTable(trial.server, trial.dataset, trial.engine, name).load()
    if not table.value("SELECT to_regclass('tenants_loaded')"):
        table.run("TRUNCATE items; ALTER TABLE items ADD zipf int, ADD tiny int")
        table.copy_in("items", trial.dataset.rows, 0, columns)
        table.run("VACUUM (FREEZE, ANALYZE) items")
        table.run("CREATE INDEX tenants_loaded ON items (zipf)")
    return table


def search_tenant(trial: Trial, table: Table, column: str, rank: int, among: Array) -> float:
    """Records the time and the recall. Returns the time."""
    name = f"{column.title()} tenant of {len(among):,} rows"
    truth = Truth(trial.dataset, count=QUERIES, among=among)
    probe = Probe(truth, Search(where=f"{column} = {rank}"), seconds=1)
    settings = tune(table, probe)
    ms = milliseconds(table, probe.search, settings)
    is_compared = COMPARED_SHARES[0] <= len(among) / len(trial.dataset.rows) <= COMPARED_SHARES[1]
    for peer in ("vchordrq", "hnsw") if is_compared else ("vchordrq",):
        measure = cost(f"{name}: ms, beside {peer}", advantage=10 if is_compared else None)
        trial.record(replace(measure, baseline=peer), ms)
    trial.record(gain(f"{name}: recall", at_least=GOAL), probe.recall(table, settings))
    return ms


def index_pages_read(table: Table, search: Search) -> float:
    """For each query, when shared_buffers is as small as it can usefully be."""
    cold.shrink_buffers(table, 0)
    with table.connect({"enable_seqscan": "off"}) as connection:

        def total() -> int:
            connection.execute("SELECT pg_stat_force_next_flush()")
            return int(connection.execute(cold.PAGES_READ, [[index]]).fetchall()[0][0])

        index = table.value("SELECT %s::regclass::oid", INDEX)
        before = total()
        for statement in table.statements(search)[:QUERIES]:
            connection.execute(statement)
        return (total() - before) / QUERIES


def inserts_per_second(table: Table, columns: dict[str, Array]) -> float:
    """The new rows' tenants are distributed as the old ones'. It leaves no index."""
    vectors, first_id = table.dataset.queries, len(table.dataset.rows)
    table.serve()
    table.warm()
    picked = {name: values[: len(vectors)] for name, values in columns.items()}
    seconds = table.copy_in("items", vectors, first_id, picked)
    table.run(f"DROP INDEX {INDEX}; DELETE FROM items WHERE id >= {first_id}")
    table.run("VACUUM (FREEZE) items")
    return len(vectors) / seconds


def compare_with_tenants_alone(trial: Trial, table: KeyedTable, values: Array) -> None:
    pairs = []
    for rank in SEARCHED[table.key]:
        among = np.flatnonzero(values == rank)
        label = f"{table.key.title()} tenant of {len(among):,} rows"
        dataset = replace(trial.dataset, rows=trial.dataset.rows[among])
        alone = Table(trial.server, dataset, trial.engine, f"keys_alone_{rank}")
        alone.serve()
        alone.drop()
        alone.load().build()
        alone.warm()
        ms = search_tenant(trial, table, table.key, rank, among)
        trial.record(
            cost(f"{label}: time over that of its own table", at_most=1.2),
            ms / milliseconds(alone, TOP_TEN),
        )
        pairs.append((label, alone, Search(where=f"{table.key} = {rank}")))

    for label, alone, search in pairs:
        allowance = 1.2 * index_pages_read(alone, TOP_TEN) + 2
        trial.record(
            cost(f"{label}: pages from disk over their allowance", at_most=1),
            index_pages_read(table, search) / allowance,
        )
        alone.drop()


def run(trial: Trial) -> None:
    columns = tenants(len(trial.dataset.rows))
    table = load(trial, columns)
    if trial.engine.is_peer:
        table.ensure_index()
        table.warm()
        for rank in SEARCHED["zipf"][1:4]:
            search_tenant(trial, table, "zipf", rank, np.flatnonzero(columns["zipf"] == rank))
        return

    plain_seconds, plain_bytes = table.build(), table.index_bytes()
    plain_inserts = inserts_per_second(table, columns)
    for key, values in columns.items():
        table.key = key
        name = f"{len(np.unique(values)):,} {table.key} tenants"
        trial.record(
            cost(f"{name}: build time over a plain index's", at_most=1.15),
            table.build() / plain_seconds,
        )
        trial.record(
            cost(f"{name}: size over a plain index's", at_most=1.15),
            table.index_bytes() / plain_bytes,
        )
        table.warm()
        compare_with_tenants_alone(trial, table, values)
        trial.record(
            gain(f"{name}: inserts over a plain index's", at_least=1),
            inserts_per_second(table, columns) / plain_inserts,
        )
