"""Search latency, second by second, before and during a stream of inserts, deletes and VACUUMs."""

import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from statistics import median

from psycopg.errors import QueryCanceled

from bench.pgbench import counting_script, run_script, search_for
from bench.recall import Probe
from bench.results import cost, gain
from bench.suites.insert import INSERT, stage_arrivals
from bench.suites.vacuum import VACUUM
from bench.table import Table
from bench.trial import Trial
from bench.truth import Truth

SECONDS = 20  # of quiet, and then of writes
REPLACEMENTS_PER_SECOND = 200
VACUUM_PAUSE = 6
LEAD_SECONDS = 2  # in which the searching backend warms up


def replace_rows(table: Table, arrivals: range, start: float) -> int:
    """Returns how many were replaced."""
    time.sleep(start - time.time())
    # A large prime spreads the deletions over the table.
    delete = f"\\set old :n * 1000003 % {arrivals.start}\nDELETE FROM items WHERE id = :old"
    script = counting_script(f"\\set id {arrivals.start} + :n\n{INSERT};\n{delete}", fault_in=False)
    options = ("--define=n=-1", f"--rate={REPLACEMENTS_PER_SECOND}", f"--time={SECONDS}")
    return len(run_script(table, script, options))


def vacuum_repeatedly(table: Table, start: float) -> None:
    """At autovacuum's pace."""
    time.sleep(start - time.time())
    while (left := start + SECONDS - time.time() - VACUUM_PAUSE) > 0.1:
        time.sleep(VACUUM_PAUSE)
        with suppress(QueryCanceled):
            table.run(VACUUM, {"vacuum_cost_delay": 2, "statement_timeout": int(1000 * left)})


def run(trial: Trial) -> None:
    original = trial.indexed()
    tuned = Probe(Truth(trial.dataset)).tune(original)
    with original.scratch_copy() as table, ThreadPoolExecutor() as pool:
        arrivals = stage_arrivals(table, 2 * SECONDS * REPLACEMENTS_PER_SECOND)
        start = time.time() + LEAD_SECONDS + SECONDS
        writer = pool.submit(replace_rows, table, arrivals, start)
        vacuum = pool.submit(vacuum_repeatedly, table, start)
        searches = search_for(table, LEAD_SECONDS + 2 * SECONDS, tuned, fault_in=True)
        replaced = writer.result()
        vacuum.result()

    by_second = defaultdict(list)
    for search in searches:
        by_second[int((search.end - start) // 1)].append(1000 * search.seconds)
    medians = {
        s: median(times) for s, times in sorted(by_second.items()) if -SECONDS <= s < SECONDS
    }
    quiet, busy = ([m for s, m in medians.items() if (s >= 0) == side] for side in (False, True))
    noise, swing = max(quiet) / min(quiet), max(busy) / min(busy)
    trial.plot([(second + 0.5, latency) for second, latency in medians.items()])
    trial.record(gain("Rows replaced a second"), replaced / SECONDS)
    trial.record(cost("Median latency with no writes, ms"), median(quiet))
    trial.record(cost("Median latency with writes, ms"), median(busy))
    trial.record(cost("Slowest second over fastest, with no writes"), noise)
    trial.record(cost("Slowest second over fastest, with writes"), swing)
    trial.record(cost("Swing beyond that noise", at_most=1.1), swing / noise)
