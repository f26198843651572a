"""An index created on an empty table and then loaded, against loading first and building after."""

import time

import numpy as np

from bench.recall import Probe, reads_per_query
from bench.results import cost, gain
from bench.table import INDEX, Table
from bench.trial import Trial
from bench.truth import Truth
from bench.writing import timed_write
from binary_copy import copy_vectors

STATEMENT_ROWS = 1000


def copy_in_statements(table: Table) -> float:
    rows = table.dataset.rows
    with table.connect() as connection:
        start = time.perf_counter()
        for first in range(0, len(rows), STATEMENT_ROWS):
            part = rows[first : first + STATEMENT_ROWS]
            ids = {"id": first + np.arange(len(part))}
            copy_vectors(connection, "items", ids, "embedding", part, table.dataset.type)
        return time.perf_counter() - start


def run(trial: Trial) -> None:
    original, rows = trial.indexed(), trial.dataset.rows
    built_reads = reads_per_query(original)
    with original.scratch_copy() as table:
        table.run(f"DROP INDEX {INDEX}; TRUNCATE items; CHECKPOINT")
        reference = table.copy_in("items", rows, 0) + table.run(table.index_definition())
        trial.record(cost("Load, then build, s"), reference)

        ways = (
            ("One COPY", lambda: table.copy_in("items", rows, 0), 1.5),
            ("Statements of 1,000", lambda: copy_in_statements(table), 2.2),
        )
        for name, load, most in ways:
            table.run("TRUNCATE items")
            table.run("CHECKPOINT")
            timing = timed_write(table, load)
            trial.record(cost(f"{name}: client's wait, s"), timing.waited)
            trial.record(cost(f"{name}: time over that", at_most=most), timing.linked / reference)
            table.run("ANALYZE items")
            reads = reads_per_query(table)
            growth = reads and built_reads and reads / built_reads
            trial.record(cost(f"{name}: reads over a built index's", at_most=1.1), growth)
            recall = Probe(Truth(trial.dataset)).recall(table)
            trial.record(gain(f"{name}: recall with no tuning", at_least=0.95), recall)
