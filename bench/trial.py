"""What a suite is given: one data set, one engine, and a place for what it measures."""

from dataclasses import dataclass

from bench.datasets import Dataset
from bench.engines import Engine
from bench.report import shown
from bench.results import Figure, Measure, Results, Series
from bench.server import Server
from bench.table import Table


@dataclass(frozen=True)
class Trial:
    suite: str
    server: Server
    dataset: Dataset
    engine: Engine
    results: Results
    peer_seconds: float  # how long a peer's very slow step may take
    rows: int | None  # as asked for on the command line

    def loaded(self) -> Table:
        return Table(self.server, self.dataset, self.engine).load()

    def indexed(self) -> Table:
        """Other suites and runs share this table: change only a scratch copy."""
        table = self.loaded()
        table.ensure_index()
        table.warm()
        return table

    def record(
        self, measure: Measure, value: float | None, *, cut_short: bool = False, engine: str = ""
    ) -> None:
        name = engine or self.engine.name
        figure = Figure(self.suite, self.dataset.label, name, measure, value, cut_short)
        self.results.add(figure)
        print(f"    {measure.name}: {shown(figure)} {engine}".rstrip(), flush=True)

    def plot(self, points: list[tuple[float, float]], name: str = "") -> None:
        self.results.add(Series(self.suite, self.dataset.label, name or self.engine.name, points))
