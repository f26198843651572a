"""Update combining, on against off, with the index ten times shared_buffers."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import median

from bench.engines import COMBINING, PGDISK
from bench.pgbench import counting_script, run_script, search_for
from bench.recall import Probe
from bench.results import Measure, cost, gain
from bench.suites.cold import shrink_buffers
from bench.suites.insert import INSERT, NEW_ROWS, insert, stage_arrivals
from bench.trial import Trial
from bench.truth import Truth

TIMED_ROWS = 4000
EXPLAINED_ROWS = 1000
SEARCH_SECONDS = 4


def run(trial: Trial) -> None:
    def record(measure: Measure, value: float) -> None:
        trial.record(replace(measure, subject=COMBINING.name, baseline=PGDISK.name), value)

    # Both get the same memory.
    plain_bytes = replace(trial, engine=PGDISK).indexed().index_bytes()
    original = trial.indexed()
    tuned = Probe(Truth(trial.dataset)).tune(original)
    with original.scratch_copy() as table:
        ids = stage_arrivals(table, NEW_ROWS)
        # So little WAL keeps a checkpoint under way.
        shrink_buffers(table, plain_bytes / 10, max_wal_size="256MB")

        rate, wal = insert(table, ids[:TIMED_ROWS], fault_in=False)
        record(gain("Inserts a second"), rate)
        record(cost("WAL per insert, kB"), wal)

        explained, rest = ids[TIMED_ROWS:][:EXPLAINED_ROWS], ids[TIMED_ROWS + EXPLAINED_ROWS :]
        plan = table.value(f"""
            EXPLAIN (ANALYZE, BUFFERS, FORMAT json) INSERT INTO items
            SELECT * FROM arrivals WHERE id >= {explained.start} AND id < {explained.stop}""")
        dirtied = plan[0]["Plan"]["Shared Dirtied Blocks"] / EXPLAINED_ROWS
        record(cost("Pages dirtied per insert", advantage=2), dirtied)
        record(cost("Size after those inserts, MB", advantage=1 / 2.3), table.index_bytes() / 2**20)

        script = counting_script(f"\\set id {rest.start} + :n\n{INSERT}", fault_in=False)
        with ThreadPoolExecutor() as pool:
            options = ("--define=n=-1", f"--time={SEARCH_SECONDS}")
            writer = pool.submit(run_script, table, script, options)
            searches = search_for(table, SEARCH_SECONDS, tuned, fault_in=False)
            writer.result()
        latency = 1000 * median(search.seconds for search in searches)
        record(cost("Median search latency during inserts, ms"), latency)
