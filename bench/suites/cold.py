"""Searches with little in shared_buffers and nothing in the kernel's cache."""

import os
import time
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from bench.recall import Probe
from bench.results import cost, gain
from bench.table import TOP_TEN, Search, Table
from bench.trial import Trial
from bench.truth import Truth
from cluster import Settings

TIMED_QUERIES = 300
WARM_UP_QUERIES = 500
IO_METHODS = ("aio", "io_uring", "fadvise", "auto")
PAGES_READ = (
    "SELECT sum(pg_stat_get_blocks_fetched(r) - pg_stat_get_blocks_hit(r)) FROM unnest(%s::oid[]) r"
)


@dataclass(frozen=True)
class ColdTimes:
    mean_ms: float
    p99_ms: float
    pages_read: float


def shrink_buffers(table: Table, size_bytes: float, **settings: object) -> None:
    """They start empty."""
    table.server.stop()
    table.serve({"shared_buffers": max(128, int(size_bytes) // 8192), **settings})


def measure(
    table: Table, settings: Settings, search: Search = TOP_TEN, share_of_queries: float = 1
) -> ColdTimes:
    """Other queries first bring shared_buffers to the state that steady use leaves."""
    relations, texts = table.relations(), table.dataset.query_texts
    paths = table.value(
        "SELECT array_agg(pg_relation_filepath(r)) FROM unnest(%s::oid[]) r", relations
    )
    statement = table.statement("%s", search)
    with ExitStack() as stack:
        connection = stack.enter_context(table.connect(settings))
        data = table.server.cluster.data
        segments = [file for path in paths for file in (data / path, *data.glob(f"{path}.*"))]
        files = [stack.enter_context(segment.open("rb")) for segment in segments]
        for file in files:
            os.fsync(file.fileno())  # the kernel keeps dirty pages

        def pages_read() -> int:
            connection.execute("SELECT pg_stat_force_next_flush()")
            return int(connection.execute(PAGES_READ, [relations]).fetchall()[0][0])

        for text in texts[-round(share_of_queries * WARM_UP_QUERIES) :]:
            connection.execute(statement, [text], prepare=True)
        before, times = pages_read(), []
        for text in texts[: round(share_of_queries * TIMED_QUERIES)]:
            for file in files:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            start = time.perf_counter()
            connection.execute(statement, [text], prepare=True)
            times.append(1000 * (time.perf_counter() - start))
        pages = (pages_read() - before) / len(times)
    return ColdTimes(float(np.mean(times)), float(np.percentile(times, 99)), pages)


def run(trial: Trial) -> None:
    table = trial.indexed()
    shrink_buffers(table, table.value("SELECT pg_table_size('items')") / 10)
    probe = Probe(Truth(trial.dataset))
    tuned = probe.tune(table)

    usual = measure(table, tuned)
    factor = 20 if trial.dataset.name == "sift" else 10
    trial.record(cost("Mean latency at recall 0.95, ms", advantage=factor), usual.mean_ms)
    trial.record(cost("99th percentile, ms"), usual.p99_ms)
    trial.record(cost("Pages read per query"), usual.pages_read)
    if trial.engine.is_peer:
        return

    # A disk's own cache may favour later passes, so they are compared only with one another.
    means = {}
    for method in IO_METHODS:
        means[method] = measure(table, {**tuned, "diskann.io_method": method}).mean_ms
        trial.record(cost(f"Mean with diskann.io_method = {method}, ms"), means[method])
    serial = measure(table, probe.tune(table, {"diskann.beam_width": 1})).mean_ms
    trial.record(cost("Mean with diskann.beam_width = 1, ms"), serial)
    trial.record(gain("Gain from overlapping reads", at_least=1.7), serial / means["auto"])
