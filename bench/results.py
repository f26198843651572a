"""Measurements, appended to a file as they arrive. A later one replaces an earlier in reports."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

# These stand in the place of an engine's name.
NO_SEARCH = "no search"
BEST_PEER = "the best peer"


@dataclass(frozen=True)
class Measure:
    """A line of a table, and what the `subject` engine must show in it."""

    name: str
    higher_is_better: bool
    advantage: float | None = None  # the least factor by which it must beat the baseline
    limit: float | None = None  # the worst value allowed
    subject: str = "pgdisk"
    baseline: str = "hnsw"


def gain(name: str, *, advantage: float | None = None, at_least: float | None = None) -> Measure:
    return Measure(name, True, advantage, at_least)


def cost(name: str, *, advantage: float | None = None, at_most: float | None = None) -> Measure:
    return Measure(name, False, advantage, at_most)


def against_peers(name: str, *, higher_is_better: bool = True) -> Measure:
    """Twice the best of them. A line that has a figure for NO_SEARCH may come near that instead."""
    return Measure(name, higher_is_better, advantage=2, baseline=BEST_PEER)


@dataclass(frozen=True)
class Figure:
    suite: str
    data: str
    engine: str
    measure: Measure
    value: float | None  # None: the recall was not reached, or a build ended before it was sampled
    cut_short: bool  # the true value is more than this


@dataclass(frozen=True)
class Series:
    """A line of a plot."""

    suite: str
    data: str
    engine: str
    points: list[tuple[float, float]]


class Results:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.file = folder, folder / "results.jsonl"
        self.file.touch()

    def add(self, result: Figure | Series) -> None:
        with self.file.open("a") as file:
            print(json.dumps(asdict(result)), file=file)

    def read(self) -> tuple[list[Figure], list[Series]]:
        figures, series = {}, {}
        for record in map(json.loads, self.file.read_text().splitlines()):
            key = (record["suite"], record["data"], record["engine"])
            if "points" in record:
                series[key] = Series(**record)
            else:
                measure = record["measure"] = Measure(**record["measure"])
                figures[*key, measure.name] = Figure(**record)
        return list(figures.values()), list(series.values())
