"""Recall against speed, with everything in shared_buffers and one client."""

from bench.engines import HNSW
from bench.pgbench import statements_per_second
from bench.recall import Probe, interpolate
from bench.results import NO_SEARCH, gain
from bench.table import Table
from bench.trial import Trial
from bench.truth import Truth

GOALS = (0.95, 0.99)


def no_search_limit(table: Table) -> float:
    """Ten neighbouring rows through the primary key: no index can answer faster."""
    rows, count = len(table.dataset.rows), len(table.dataset.queries)
    starts = (i * (rows - 10) // count for i in range(count))
    query = "SELECT id FROM items WHERE id >= {} ORDER BY id LIMIT 10"
    return statements_per_second(table, [query.format(start) for start in starts])


def run(trial: Trial) -> None:
    table, engine = trial.indexed(), trial.engine
    probe, statements = Probe(Truth(trial.dataset)), table.statements()
    curve = probe.curve(table, max(GOALS))
    speeds = {v: statements_per_second(table, statements, {engine.knob: v}) for v in curve}
    trial.plot([(curve[value], speeds[value]) for value in curve])
    limit = no_search_limit(table)
    trial.record(gain("QPS of ten rows with no search"), limit)

    factor = 8 if trial.dataset.name == "sift" else 4
    for goal in GOALS:
        speed = interpolate(curve, goal, speeds.__getitem__)
        trial.record(gain(f"QPS at recall {goal}", advantage=factor), speed)
        share = gain(f"Or: share of the no-search QPS at recall {goal}", at_least=0.65)
        trial.record(share, speed and speed / limit)

    if not engine.is_peer:
        trial.plot([(1, limit)], NO_SEARCH)
    if not engine.is_peer or engine is HNSW:
        trial.record(gain("Recall with no tuning", at_least=0.95), probe.recall(table))
        trial.record(gain("QPS with no tuning"), statements_per_second(table, statements))
