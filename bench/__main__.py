"""Measure pgdisk beside other vector indexes. Results add to those of earlier runs."""

import argparse
import functools
import sys
import time
import traceback
from pathlib import Path

from bench.datasets import RECIPE_METRICS, open_dataset
from bench.engines import COMBINING, ENGINES
from bench.plots import draw_plots
from bench.report import markdown
from bench.results import Results
from bench.server import Server
from bench.suites import SUITES, USUAL_SUITES
from bench.trial import Trial


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    add = parser.add_argument
    add("--suites", nargs="*", choices=[*SUITES, "all"], default=USUAL_SUITES, help="run in order")
    add(
        "--data", nargs="+", help=f"{', '.join(RECIPE_METRICS)} or a file, then :l2, :cosine or :ip"
    )
    add("--engines", nargs="+", choices=ENGINES, help="default: all that are installed")
    add("--rows", type=int, help="the size of the tables; default: each suite's own")
    add("--peer-seconds", type=float, default=60, help="cut a peer's slow steps short after this")
    add("--cluster", type=Path, required=True, help="where to keep tables and indexes")
    add("--results", type=Path, default=Path("bench/results"))
    arguments = parser.parse_args()
    if "all" in arguments.suites:
        arguments.suites = [name for name in SUITES if not name.startswith("prepare")]
    return arguments


def publish(results: Results) -> str:
    figures, series = results.read()
    draw_plots(series, results.folder)
    report = markdown(figures)
    (results.folder / "report.md").write_text(report)
    return report


def attempt(trial: Trial) -> bool:
    """One failure must not lose the rest of a long run."""
    print(f"{trial.suite}: {trial.engine.name} on {trial.dataset.label}", flush=True)
    start = time.monotonic()
    try:
        SUITES[trial.suite].run(trial)
    except Exception:
        traceback.print_exc()
        print(f"The server's log is {trial.server.cluster.log}", file=sys.stderr)
        time.sleep(1)  # in which a server that crashed has gone
        trial.server.stop()
        return False
    print(f"    ({time.monotonic() - start:.0f} s)")
    return True


def main() -> int:
    arguments = parse_arguments()
    results = Results(arguments.results)
    dataset_of = functools.cache(open_dataset)
    failures = []
    with Server(arguments.cluster) as server:
        chosen = [ENGINES[name] for name in arguments.engines or ()]
        if missing := [engine.name for engine in chosen if not server.has(engine)]:
            raise SystemExit(
                f"not installed in {server.cluster.bindir.parent}: {', '.join(missing)}"
            )
        engines = chosen or [e for e in ENGINES.values() if server.has(e) and e is not COMBINING]
        for name in arguments.suites:
            suite = SUITES[name]
            for source in arguments.data or suite.data:
                dataset = dataset_of(source, arguments.rows or suite.rows)
                for engine in suite.engines(engines):
                    limits = (arguments.peer_seconds, arguments.rows)
                    if not attempt(Trial(name, server, dataset, engine, results, *limits)):
                        failures.append(f"{name} of {engine.name} on {source}")
            publish(results)
    print(f"\n{publish(results)}\nThis report and its plots are in {results.folder}.")
    for failure in failures:
        print(f"Failed: {failure}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
