"""Single-row INSERTs into a built index: rate and WAL."""

from bench.datasets import Dataset
from bench.pgbench import rows_per_second
from bench.readers import Array
from bench.results import cost, gain
from bench.synthetic import blends
from bench.table import Table
from bench.trial import Trial

NEW_ROWS = 50_000
INSERT = "INSERT INTO items SELECT * FROM arrivals WHERE id = :id"
ROWS_PER_STEP = 2000


def new_rows(dataset: Dataset) -> Array:
    return blends(dataset, NEW_ROWS, seed=3)


def stage_arrivals(table: Table, count: int) -> range:
    """Puts new rows in the table `arrivals`, for INSERT to take. Returns their ids."""
    first = len(table.dataset.rows)
    table.copy_in("arrivals", new_rows(table.dataset)[:count], first)
    table.run("VACUUM ANALYZE arrivals")
    return range(first, first + count)


def insert(
    table: Table, ids: range, clients: int = 1, fault_in: bool = True
) -> tuple[float, float]:
    """Rows a second, and kB of WAL per row."""
    start = table.wal_position()
    rate = rows_per_second(table, INSERT, ids, clients=clients, fault_in=fault_in)
    return rate, (table.wal_position() - start) / len(ids) / 1024


def run(trial: Trial) -> None:
    with trial.indexed().scratch_copy() as table:
        ids = stage_arrivals(table, 4 * ROWS_PER_STEP)

        # Nearly every page that these rows change is logged whole.
        table.run("CHECKPOINT")
        rate, wal = insert(table, ids[:ROWS_PER_STEP])
        trial.record(gain("Just after a checkpoint: rows a second", advantage=6), rate)
        trial.record(cost("Just after a checkpoint: WAL per row, kB", advantage=1), wal)

        # As long after a checkpoint, when every page has been logged once.
        table.serve({"full_page_writes": "off"})
        table.warm()
        rate, wal = insert(table, ids[ROWS_PER_STEP : 2 * ROWS_PER_STEP])
        trial.record(gain("With no page images: rows a second", advantage=6), rate)
        trial.record(cost("With no page images: WAL per row, kB", advantage=1), wal)
        both, _ = insert(table, ids[2 * ROWS_PER_STEP :], clients=2)
        trial.record(gain("With no page images: two clients over one", at_least=1.6), both / rate)
