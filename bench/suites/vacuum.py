"""VACUUM after deleting a random share of the rows."""

import numpy as np
from psycopg.errors import QueryCanceled

from bench.loading import FILTER_VALUES, filter_columns
from bench.recall import Probe
from bench.results import cost, gain
from bench.table import Table
from bench.trial import Trial
from bench.truth import Truth

PERCENTAGES = (1, 10, 90)
# Without INDEX_CLEANUP, VACUUM may skip the indexes.
VACUUM = "VACUUM (INDEX_CLEANUP on, TRUNCATE off) items"


def timed_vacuum(table: Table, peer_seconds: float) -> float | None:
    """None if a peer ran out of time."""
    timeout = (
        {"statement_timeout": max(1, int(1000 * peer_seconds))} if table.engine.is_peer else {}
    )
    try:
        return table.run(VACUUM, timeout)
    except QueryCanceled:
        return None


def run(trial: Trial) -> None:
    original = trial.loaded()
    build_seconds = original.ensure_index()
    for percent in PERCENTAGES:
        bound, name = percent * FILTER_VALUES // 100, f"{percent}% deleted"
        with original.scratch_copy() as table:
            table.run(f"DELETE FROM items WHERE shuffled < {bound}")
            seconds = timed_vacuum(table, trial.peer_seconds)
            measure = cost(f"{name}: VACUUM, s", advantage=20 if percent == 1 else None)
            trial.record(measure, seconds or trial.peer_seconds, cut_short=seconds is None)
            if seconds is None:
                return
            if percent > 1:
                trial.record(cost(f"{name}: VACUUM over build", at_most=1), seconds / build_seconds)
            if not trial.engine.is_peer:
                left = np.flatnonzero(filter_columns(trial.dataset)["shuffled"] >= bound)
                recall = Probe(Truth(trial.dataset, count=200, among=left)).recall(table)
                trial.record(
                    gain(f"{name}: recall afterwards, with no tuning", at_least=0.95), recall
                )
