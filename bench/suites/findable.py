"""The worst cases at default settings, on a built, a grown and a churned index."""

from statistics import fmean

import numpy as np

from bench.readers import Array
from bench.recall import reads_per_query
from bench.results import cost, gain
from bench.suites.churn import ROUNDS, Churn
from bench.table import Search, Table
from bench.trial import Trial
from bench.truth import Truth, distances, nearest_ids

SAMPLED_ROWS = 20_000


def count_lost(table: Table, live: Array, sample: Array) -> int:
    """The rows that an exact search for their own vector finds, and the index does not."""
    dataset, search = table.dataset, table.statement("own.embedding", Search(k=1))
    query = f"""
        SELECT own.id, found.id FROM items own, LATERAL ({search}) found
        WHERE own.id = ANY(%s) AND found.id <> own.id"""
    with table.connect() as connection:
        others = connection.execute(query, [sample.tolist()]).fetchall()
    if not others:
        return 0

    lost = 0
    best_ids = nearest_ids(dataset, dataset.rows[[own for own, _ in others]], 1, live)[:, 0]
    for (own, found), best in zip(others, best_ids, strict=True):
        rows = dataset.rows[[own, found, best]].astype(np.float64)
        to_own, to_found, to_best = distances(dataset.metric, rows[:1], rows)[0]
        # Within the operator's rounding, either row will do.
        lost += bool(to_own <= to_best and to_found > to_own + 1e-6 * abs(to_own))
    return lost


def record_worst_cases(trial: Trial, table: Table, history: str, live: Array) -> None:
    sample = np.random.default_rng(0).permutation(live)[:SAMPLED_ROWS]
    trial.record(
        cost(f"{history}: rows in 10,000 that do not find themselves", at_most=1),
        10_000 * count_lost(table, live, sample) / len(sample),
    )
    truth = Truth(trial.dataset, count=len(trial.dataset.queries), among=live)
    with table.connect() as connection:
        recalls = [
            truth.recall(i, [row[0] for row in connection.execute(statement)])
            for i, statement in enumerate(table.statements())
        ]
    trial.record(
        cost(f"{history}: queries in 1,000 with no right row", at_most=1),
        1000 * recalls.count(0) / len(recalls),
    )
    trial.record(gain(f"{history}: recall", at_least=0.95), fmean(recalls))


def run(trial: Trial) -> None:
    original, rows = trial.indexed(), trial.dataset.rows
    record_worst_cases(trial, original, "Built", np.arange(len(rows)))
    built_reads = reads_per_query(original)

    with original.scratch_copy() as table:
        table.run("TRUNCATE items")
        table.settings = {**table.settings, "diskann.defer_linking": "off"}
        table.copy_in("items", rows, 0)
        table.run("ANALYZE items")
        record_worst_cases(trial, table, "Grown", np.arange(len(rows)))
        reads = reads_per_query(table)
        trial.record(
            cost("Grown: reads at recall 0.95 over a built index's", at_most=1.1),
            reads and built_reads and reads / built_reads,
        )

    with original.scratch_copy() as table:
        churn = Churn(trial, table)
        tuned = churn.probe().tune(table)
        first_recall = churn.probe().recall(table, tuned)
        for _ in range(ROUNDS):
            churn.run_round()
        record_worst_cases(trial, table, "Churned", churn.live)
        trial.record(
            cost("Churned: recall lost at a fixed pool", at_most=0.01),
            first_recall - churn.probe().recall(table, tuned),
        )
