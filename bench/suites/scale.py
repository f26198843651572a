"""Builds and reads at three sizes, and cold searches at the largest, on blends of a real set."""

from dataclasses import replace

from bench.recall import Probe, reads_per_query
from bench.results import cost
from bench.suites import cold
from bench.suites.budget import build_within
from bench.synthetic import with_row_count
from bench.table import Search
from bench.trial import Trial
from bench.truth import Truth

USUAL_ROWS = 10_000_000
MEGABYTES_PER_ROW = 1024 / USUAL_ROWS
LEAST_MEGABYTES = 16
CACHED_SHARE = 0.07


def sizes(trial: Trial) -> list[Trial]:
    largest = trial.rows or USUAL_ROWS
    counts = (largest // 100, largest // 10, largest)
    return [replace(trial, dataset=with_row_count(trial.dataset, count)) for count in counts]


def prepare(trial: Trial) -> None:
    for sized in sizes(trial):
        sized.loaded()
        Truth(sized.dataset)
    Truth(sized.dataset, k=1)


def run(trial: Trial) -> None:
    seconds = []
    for sized in sizes(trial):
        table, rows = sized.loaded(), len(sized.dataset.rows)
        megabytes = max(LEAST_MEGABYTES, round(rows * MEGABYTES_PER_ROW))
        time, peak = build_within(table, megabytes)
        seconds.append(time)
        sized.record(cost(f"Build within {megabytes} MB, s"), time)
        sized.record(cost("Private memory, MB", at_most=megabytes + 32), peak or None)
        sized.record(cost("Index bytes per row"), table.index_bytes() / rows)
        sized.record(cost("Reads per query at recall@10 of 0.95"), reads_per_query(table))
    sized.record(cost("Build time over a tenth's", at_most=13), seconds[-1] / seconds[-2])

    nearest, memory = Search(k=1), CACHED_SHARE * table.index_bytes()
    cold.shrink_buffers(table, memory)
    tuned = Probe(Truth(sized.dataset, k=1), nearest).tune(table)
    cold.shrink_buffers(table, memory)  # which would still hold the pages of the timed queries
    times = cold.measure(table, tuned, nearest)
    name = f"Cold, memory at {CACHED_SHARE:.0%} of the index, recall@1 of 0.95"
    sized.record(cost(f"{name}: mean, ms", at_most=3), times.mean_ms)
    sized.record(cost(f"{name}: 99th percentile, ms"), times.p99_ms)
    sized.record(cost(f"{name}: pages read"), times.pages_read)
