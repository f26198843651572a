"""Large statements and bursts, into a built index."""

from bench.pgbench import counting_script, run_script
from bench.results import cost
from bench.suites.insert import INSERT
from bench.synthetic import blends
from bench.table import Table
from bench.trial import Trial
from bench.writing import Timing, against_vchordrq, timed_write

BURST_ROWS = 2000


def record_burst(trial: Trial, name: str, timing: Timing) -> None:
    waited = against_vchordrq(f"{name}: client's wait, ms", higher_is_better=False, advantage=1)
    trial.record(waited, 1000 * timing.waited)
    trial.record(cost(f"{name}: until linked, ms"), 1000 * timing.linked)


def insert_one_by_one(table: Table, ids: range) -> list[float]:
    """Returns the seconds of each transaction."""
    script = counting_script(f"\\set id {ids.start} + :n - 1\n{INSERT}", fault_in=False)
    runs = run_script(table, script, ("--define=n=-1", f"--transactions={1 + len(ids)}"))
    return [run.seconds for run in runs]


def run(trial: Trial) -> None:
    count = len(trial.dataset.rows)
    tenth = count // 10
    fresh = blends(trial.dataset, 2 * BURST_ROWS + 3 * tenth, seed=4)
    bursts, large = fresh[: 2 * BURST_ROWS], fresh[2 * BURST_ROWS :]
    first_large = count + len(bursts)

    with trial.indexed().scratch_copy() as table:
        table.copy_in("arrivals", fresh[: len(bursts) + 2 * tenth], count)
        table.run("VACUUM ANALYZE arrivals")

        table.run("CHECKPOINT")
        timing = timed_write(table, lambda: table.copy_in("items", bursts[:BURST_ROWS], count))
        record_burst(trial, "COPY of 2,000 rows", timing)

        table.run("CHECKPOINT")
        seconds: list[float] = []

        def one_by_one() -> float:
            seconds.extend(insert_one_by_one(table, range(count + BURST_ROWS, first_large)))
            return sum(seconds)

        record_burst(trial, "2,000 one-row INSERTs", timed_write(table, one_by_one))
        trial.record(cost("The slowest of those, ms", at_most=20), 1000 * max(seconds))

        middle = first_large + tenth
        writes = {
            "COPY": lambda: table.copy_in("items", large[2 * tenth :], middle + tenth),
            "INSERT ... SELECT": lambda: table.run(f"""
                INSERT INTO items SELECT * FROM arrivals
                WHERE id >= {first_large} AND id < {middle}"""),
            "UPDATE": lambda: table.run(f"""
                UPDATE items SET embedding = arrivals.embedding FROM arrivals
                WHERE arrivals.id >= {middle} AND items.id = 10 * (arrivals.id - {middle})"""),
        }
        for name, write in writes.items():
            table.run("CHECKPOINT")
            timing = timed_write(table, write)
            rate = f"{name} of a tenth: rows a second"
            trial.record(
                against_vchordrq(rate, higher_is_better=True, advantage=1.5), tenth / timing.linked
            )
            trial.record(cost(f"{name} of a tenth: client's wait, s"), timing.waited)
            trial.record(
                cost(f"{name} of a tenth: WAL per row, kB"), timing.wal_bytes / tenth / 1024
            )
