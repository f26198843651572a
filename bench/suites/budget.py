"""Builds with little memory and with one core, against the usual build."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import psutil

from bench.recall import reads_per_query
from bench.results import cost, gain
from bench.table import Table
from bench.trial import Trial

BUDGET_MB = 64


def build_within(table: Table, megabytes: int) -> tuple[float, float]:
    """Seconds, and the most private memory that the backend and its threads held, in MB."""
    postmaster = table.server.cluster.postmaster()
    assert postmaster
    peak = 0
    with ThreadPoolExecutor() as pool:
        build = pool.submit(table.build, {"maintenance_work_mem": f"{megabytes}MB"})
        backend = None
        while wait([build], timeout=0.05).not_done:
            with suppress(psutil.NoSuchProcess):
                if backend is None:
                    building = (
                        p for p in postmaster.children() if "CREATE INDEX" in " ".join(p.cmdline())
                    )
                    backend = next(building, None)
                if backend is not None:
                    memory = backend.memory_info()
                    peak = max(peak, memory.rss - memory.shared)
    return build.result(), peak / 2**20


def run(trial: Trial) -> None:
    """The builds follow one another, since the disk's state sets much of their time."""
    with trial.loaded().scratch_copy() as table:
        seconds, peak = build_within(table, BUDGET_MB)
        reads = reads_per_query(table)
        usual_seconds, usual_reads = table.build(), reads_per_query(table)
        serial_seconds = table.build({"max_parallel_maintenance_workers": 0})

    trial.record(cost("Ample memory: build, s"), usual_seconds)
    trial.record(cost("Ample memory: reads per query at recall 0.95"), usual_reads)
    name = f"{BUDGET_MB} MB"
    trial.record(cost(f"{name}: time over that with ample", at_most=2), seconds / usual_seconds)
    trial.record(cost(f"{name}: private memory, MB", at_most=BUDGET_MB + 32), peak or None)
    growth = reads and usual_reads and reads / usual_reads
    trial.record(cost(f"{name}: reads over those with ample", at_most=1.2), growth)
    speedup = serial_seconds / usual_seconds
    trial.record(gain("Parallel speed over one core's", at_least=1.7), speedup)
