"""The suites, and the data and engines that each takes unless told otherwise."""

from collections.abc import Callable
from dataclasses import dataclass

from bench.engines import COMBINING, PGDISK, Engine
from bench.suites import (
    budget,
    build,
    bulk,
    churn,
    cold,
    combining,
    filters,
    findable,
    flood,
    grown,
    insert,
    keys,
    prepare,
    scale,
    search,
    shapes,
    steady,
    targets,
    unlike,
    vacuum,
    wide,
)
from bench.trial import Trial


def ours(engines: list[Engine]) -> list[Engine]:
    return [engine for engine in engines if not engine.is_peer]


def on_and_off(engines: list[Engine]) -> list[Engine]:
    return [PGDISK, COMBINING] if ours(engines) else []


@dataclass(frozen=True)
class Suite:
    run: Callable[[Trial], None]
    data: tuple[str, ...] = ("sift",)
    rows: int | None = None  # all
    engines: Callable[[list[Engine]], list[Engine]] = list


ALL_DATA = ("sift", "minilm", "mpnet")
TARGET_DATA = ("sift", "glosses", "questions", "tokens", "states")
SUITES = {
    "prepare": Suite(prepare.run, ALL_DATA),
    "build": Suite(build.run, ALL_DATA),
    "search": Suite(search.run, ALL_DATA),
    "cold": Suite(cold.run, ("sift", "minilm")),
    "unlike": Suite(unlike.run, ("states", "masked", "questions")),
    "filters": Suite(filters.run, ("sift", "minilm")),
    "shapes": Suite(shapes.run, engines=ours),
    "keys": Suite(keys.run),
    "insert": Suite(insert.run),
    "bulk": Suite(bulk.run),
    "flood": Suite(flood.run),
    "vacuum": Suite(vacuum.run),
    "budget": Suite(budget.run, engines=ours),
    "grown": Suite(grown.run, rows=100_000, engines=ours),
    "steady": Suite(steady.run, rows=100_000),
    "churn": Suite(churn.run, rows=40_000),
    "findable": Suite(findable.run, (*ALL_DATA, "fashion", "tokens"), 100_000, ours),
    "targets": Suite(targets.run_built, TARGET_DATA, 100_000, ours),
    "targets-grown": Suite(targets.run_grown, TARGET_DATA, 100_000, ours),
    "combining": Suite(combining.run, rows=300_000, engines=on_and_off),
    "wide": Suite(wide.run, ("fashion",)),
    "prepare-filters": Suite(filters.prepare, ("sift", "minilm")),
    "prepare-scale": Suite(scale.prepare, engines=ours),
    "scale": Suite(scale.run, engines=ours),
}
USUAL_SUITES = ["build", "search"]
