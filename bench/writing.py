"""Times a write both until the client has its answer and until its rows are linked."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from bench.results import Measure
from bench.table import INDEX, Table

# Fewer rows than wake a worker stay in the backlog until more come.
UNLINKED = f"""SELECT unlinked_rows >= 256
    OR EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'diskann backlog worker')
    FROM diskann_health('{INDEX}')"""
POLL_SECONDS = 0.01


@dataclass(frozen=True)
class Timing:
    waited: float
    linked: float
    wal_bytes: int


def against_vchordrq(name: str, *, higher_is_better: bool, advantage: float | None) -> Measure:
    return Measure(name, higher_is_better, advantage, baseline="vchordrq")


def timed_write(table: Table, write: Callable[[], float]) -> Timing:
    """`write` returns the seconds that its client waited."""
    wal = table.wal_position()
    with table.connect() as watcher:
        waited = write()
        end = last_busy = time.perf_counter()
        while not table.engine.is_peer and any(watcher.execute(UNLINKED).fetchone() or ()):
            last_busy = time.perf_counter()
            time.sleep(POLL_SECONDS)
    return Timing(waited, waited + last_busy - end, table.wal_position() - wal)
