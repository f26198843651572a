"""Small statements without pause, with checkpoints running, and searches beside them."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

from bench.pgbench import counting_script, run_script, search_for
from bench.results import cost, gain
from bench.synthetic import blends
from bench.table import Table
from bench.trial import Trial
from bench.writing import timed_write
from cluster import Settings

ROWS_PER_STEP = 15_000
CHECKPOINTS_RUNNING: Settings = {"max_wal_size": "256MB"}
SEARCH_SECONDS = 2


def insert(table: Table, ids: range, each: int, settings: Settings, slowest: list[float]) -> float:
    statement = f"""\\set id {ids.start} + (:n - 1) * {each}
        INSERT INTO items SELECT * FROM arrivals WHERE id >= :id AND id < :id + {each}"""
    options = ("--define=n=-1", f"--transactions={1 + len(ids) // each}")
    runs = run_script(table, counting_script(statement, fault_in=False), options, settings)
    slowest.append(max(run.seconds for run in runs))
    return sum(run.seconds for run in runs)


def median_search_seconds(table: Table) -> float:
    return median(run.seconds for run in search_for(table, SEARCH_SECONDS, {}, fault_in=False))


def run(trial: Trial) -> None:
    ways: dict[str, Settings] = {"": {}}
    if not trial.engine.is_peer:
        ways[", all inserted directly"] = {"diskann.defer_linking": "off"}
    first = len(trial.dataset.rows)
    steps = iter(
        range(first + n * ROWS_PER_STEP, first + (n + 1) * ROWS_PER_STEP) for n in range(6)
    )

    with trial.indexed().scratch_copy() as table:
        table.copy_in("arrivals", blends(trial.dataset, 6 * ROWS_PER_STEP, seed=5), first)
        table.run("VACUUM ANALYZE arrivals")
        table.serve(CHECKPOINTS_RUNNING)
        table.warm()

        slowest: list[float] = []
        for each in (1, 100):
            for way, settings in ways.items():
                table.run("CHECKPOINT")
                timing = timed_write(
                    table, partial(insert, table, next(steps), each, settings, slowest)
                )
                name = f"Statements of {each}{way}"
                trial.record(gain(f"{name}: rows a second"), ROWS_PER_STEP / timing.linked)
                trial.record(
                    cost(f"{name}: WAL per row, kB"), timing.wal_bytes / ROWS_PER_STEP / 1024
                )
        trial.record(cost("The slowest one-row INSERT, ms", at_most=20), 1000 * slowest[0])

        if trial.engine.is_peer:
            return
        idle = median_search_seconds(table)
        ids = range(next(steps).start, first + 6 * ROWS_PER_STEP)
        with ThreadPoolExecutor() as pool:
            writer = pool.submit(insert, table, ids, 100, {}, slowest)
            time.sleep(0.5)
            busy = median_search_seconds(table)
            writer.result()
        trial.record(cost("Median search beside them, over idle", at_most=1.3), busy / idle)
