"""Timing with pgbench."""

import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median

from bench.datasets import QUERY_COUNT
from bench.table import INDEX, Table
from cluster import Settings

MIN_STATEMENTS = 8

# A new backend takes a page fault at its first touch of each shared buffer.
FAULT_IN = f"""SELECT count(get_raw_page(r, b::int))
    FROM unnest(ARRAY['items', '{INDEX}']) r,
        generate_series(0, pg_relation_size(r) / 8192 - 1) b;"""


@dataclass(frozen=True)
class Run:
    """One execution of a script by one client."""

    client: int
    seconds: float
    end: float


def run_script(
    table: Table, script: str, options: Sequence[str], settings: Settings | None = None
) -> list[Run]:
    """Each client's first run is a warm-up, and is left out."""
    cluster = table.server.cluster
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "script").write_text(script)
        usual = ("--no-vacuum", "--file=script", "--log", "--protocol=prepared")
        subprocess.run(
            [cluster.bindir / "pgbench", *usual, *options, table.database],
            cwd=folder,
            env=cluster.environment() | {"PGOPTIONS": table.options(settings)},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        lines = [
            line for log in Path(folder).glob("*_log.*") for line in log.read_text().splitlines()
        ]
    runs, warmed = [], set()
    for line in lines:
        client, _, microseconds, _, end, end_microseconds = map(int, line.split()[:6])
        if client in warmed:
            runs.append(Run(client, microseconds / 1e6, end + end_microseconds / 1e6))
        warmed.add(client)
    return runs


def statements_per_second(
    table: Table,
    statements: Sequence[str],
    settings: Settings | None = None,
    *,
    seconds: float = 1,
    clients: int = 1,
    protocol: str = "prepared",
) -> float:
    """The script is as many statements as take about `seconds`, each prepared on its own.

    So a query's vector costs nothing to send, and the first run, which is not timed, prepares the
    statements and faults in the very buffers that they use.
    """
    with table.connect(settings) as connection:
        start, count = time.perf_counter(), 0
        for statement in statements:
            connection.execute(statement, prepare=False)
            count += 1
            if count >= MIN_STATEMENTS and time.perf_counter() - start > seconds / clients:
                break
        run_seconds = (time.perf_counter() - start) * clients
    script = "".join(f"{statement};\n" for statement in statements[:count])
    timed_runs = max(1, round(2 * seconds / run_seconds))
    options = (f"--client={clients}", f"--protocol={protocol}", f"--transactions={1 + timed_runs}")
    runs = run_script(table, script, options, settings)
    return clients * count / median(run.seconds for run in runs)


def counting_script(statement: str, *, fault_in: bool) -> str:
    """Counts the timed runs in :n, from 1. It needs --define=n=-1."""
    warm_up = FAULT_IN if fault_in else "SELECT;"
    return f"\\set n :n + 1\n\\if :n = 0\n{warm_up}\n\\else\n{statement};\n\\endif\n"


def rows_per_second(
    table: Table,
    statement: str,
    ids: range,
    *,
    clients: int = 1,
    fault_in: bool = True,
    protocol: str = "prepared",
) -> float:
    """Runs the statement once for each :id, in a transaction of its own."""
    each = len(ids) // clients
    numbered = f"\\set id {ids.start} + :client_id * {each} + :n - 1\n{statement}"
    options = (
        "--define=n=-1",
        f"--client={clients}",
        f"--transactions={1 + each}",
        f"--protocol={protocol}",
    )
    runs = run_script(table, counting_script(numbered, fault_in=fault_in), options)
    return clients / fmean(run.seconds for run in runs)


def search_for(table: Table, seconds: int, settings: Settings, *, fault_in: bool) -> list[Run]:
    """Single searches, for their times one by one. Each looks its vector up in a table."""
    search = table.statement("(SELECT embedding FROM queries WHERE id = :query)")
    script = counting_script(f"\\set query :n % {QUERY_COUNT}\n{search}", fault_in=fault_in)
    return run_script(table, script, ("--define=n=-1", f"--time={seconds}"), settings)
