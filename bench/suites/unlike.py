"""Queries unlike the rows: in memory and from disk, and again after learning from other queries."""

from bench.engines import VCHORDRQ
from bench.pgbench import statements_per_second
from bench.recall import Probe, interpolate, mean_reads
from bench.results import Measure, cost, gain
from bench.suites import cold
from bench.table import INDEX, Table
from bench.trial import Trial
from bench.truth import Truth

GOALS = (0.95, 0.99)
QUERIES = 500
PROBE_SECONDS = 3
AMPLE_QPS = 1000


def against_vchordrq(name: str, factor: float, *, higher_is_better: bool) -> Measure:
    return Measure(name, higher_is_better, advantage=factor, baseline=VCHORDRQ.name)


def in_memory(trial: Trial, table: Table, probe: Probe, label: str) -> list[float | None]:
    """Returns pgdisk's reads at each goal."""
    knob, statements = trial.engine.knob, table.statements()[:QUERIES]
    curve = probe.curve(table, max(GOALS))
    for goal in GOALS:
        speed = interpolate(
            curve, goal, lambda v: statements_per_second(table, statements, {knob: v}, seconds=0.5)
        )
        name = f"QPS at recall {goal}{label}"
        measure = gain(name) if label else against_vchordrq(name, 2, higher_is_better=True)
        trial.record(measure, speed)
    if trial.engine.is_peer:
        return []

    trial.record(gain(f"Recall with no tuning{label}", at_least=0.95), probe.recall(table))
    speed = statements_per_second(table, statements, seconds=0.5)
    trial.record(gain(f"QPS with no tuning{label}"), speed)
    reads = [interpolate(curve, g, lambda v: mean_reads(table, v, QUERIES)) for g in GOALS]
    for goal, count in zip(GOALS, reads, strict=True):
        trial.record(cost(f"Reads per query at recall {goal}{label}"), count)
    return reads


def with_sample(trial: Trial, probe: Probe, reads_before: list[float | None]) -> None:
    if (sample := trial.dataset.sample) is None:
        return
    with trial.loaded().scratch_copy() as table:
        table.run("CREATE TABLE logged (LIKE queries)")
        table.copy_in("logged", sample, 0)
        learn = f"SELECT diskann_learn('{INDEX}', ARRAY(SELECT embedding FROM logged))"
        trial.record(cost(f"Learning from {len(sample):,} queries, s"), table.run(learn))
        reads = in_memory(trial, table, probe, ", with a sample")
    for goal, before, after in zip(GOALS, reads_before, reads, strict=True):
        share = cost(f"Reads at recall {goal} with a sample, over those without", at_most=0.5)
        trial.record(share, after and before and after / before)


def from_disk(trial: Trial, table: Table, probe: Probe) -> None:
    """Only pgdisk's recall depends on what is cached. A slow index gets fewer queries."""
    tuned = probe.tune(table)
    speed = statements_per_second(table, table.statements(), tuned, seconds=0.1)
    cold.shrink_buffers(table, table.value("SELECT pg_table_size('items')") / 10)
    tuned = tuned if trial.engine.is_peer else probe.tune(table)
    share = min(1, max(0.01, speed / AMPLE_QPS))
    times = cold.measure(table, tuned, share_of_queries=share)
    latency = against_vchordrq("From disk at recall 0.95, ms", 3, higher_is_better=False)
    trial.record(latency, times.mean_ms)
    trial.record(cost("From disk, pages read per query"), times.pages_read)
    if not trial.engine.is_peer:
        times = cold.measure(table, {}, share_of_queries=share)
        trial.record(cost("From disk with no tuning, ms"), times.mean_ms)
        trial.record(cost("From disk with no tuning, pages read per query"), times.pages_read)


def run(trial: Trial) -> None:
    table = trial.indexed()
    trial.record(cost("Build, s"), table.ensure_index())
    probe = Probe(Truth(trial.dataset, count=QUERIES), seconds=PROBE_SECONDS)
    reads = in_memory(trial, table, probe, "")
    if not trial.engine.is_peer:
        with_sample(trial, probe, reads)
    from_disk(trial, table, probe)
