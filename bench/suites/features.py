"""The wide suite's part for filters, shapes, keys, named recall, learning and bulk writes.

Each is sent in every way, to a small and a large table. A peer gets the form of a query that suits
it best, and the least setting that reaches the recall.
"""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from bench.datasets import Dataset, open_dataset
from bench.loading import FILTER_VALUES, filter_columns
from bench.pgbench import rows_per_second
from bench.recall import Probe, RecallNotReached
from bench.results import NO_SEARCH, Measure, against_peers
from bench.suites import filters, shapes
from bench.suites.insert import INSERT, NEW_ROWS, new_rows, stage_arrivals
from bench.synthetic import sampled
from bench.table import INDEX, Search, Table
from bench.trial import Trial
from bench.truth import Truth
from bench.ways import QUERIES, Statement, speeds
from bench.writing import timed_write
from cluster import Settings

SMALL_ROWS = 3000
FILTERS = ("Random 10%", "Random 1%", "Correlated 10%", "Random 1%, GIN")
TENANTS = 50
TARGETS = (0.9, 0.99)
SINGLE_ROWS = 1000
ADD_ROW = "SELECT add_row(:id)"

NEAREST = "SELECT id FROM items{where} ORDER BY {{d}} LIMIT 10"
OTHER_SHAPES = {
    "Third page": "SELECT id FROM items ORDER BY {d} LIMIT 10 OFFSET 20",
    "FOR UPDATE": "SELECT id FROM items ORDER BY {d} LIMIT 10 FOR UPDATE",
}
# It takes a vector and measures ten distances, as any search must.
WITHOUT_SEARCH = "SELECT id, {d} FROM items WHERE id >= {n} ORDER BY id LIMIT 10"


class Timer:
    """Times statements on one table, and records them under its size."""

    def __init__(self, trial: Trial, table: Table) -> None:
        self.trial, self.table = trial, table
        self.is_peer = trial.engine.is_peer

    def measure(self, name: str) -> Measure:
        return against_peers(f"{len(self.table.dataset.rows):,} rows: {name}")

    @cached_property
    def limits(self) -> dict[str, float]:
        return speeds(self.table, Statement(WITHOUT_SEARCH))

    def tuned(self, goal: float = 0.95) -> Settings:
        return Probe(Truth(self.table.dataset, count=QUERIES), seconds=1).tune(
            self.table, goal=goal
        )

    def time(self, name: str, text: str, settings: Settings) -> None:
        for way, speed in speeds(self.table, Statement(text, settings)).items():
            measure = self.measure(f"{name}, {way}: QPS")
            self.trial.record(measure, speed)
            if not self.is_peer:
                self.trial.record(measure, self.limits[way], engine=NO_SEARCH)

    def time_nearest(self, name: str, settings: Settings, where: str = "") -> None:
        self.time(name, NEAREST.format(where=where and f" WHERE {where}"), settings)

    def time_at_named_recall(self, name: str, target: float) -> None:
        try:
            settings = self.tuned(target) if self.is_peer else {"diskann.target_recall": target}
        except RecallNotReached:
            return
        self.time_nearest(name, settings)


def time_shapes(timer: Timer) -> None:
    tuned = timer.tuned()
    radius = shapes.usual_radius(timer.table, tuned)
    timer.time_nearest("Ten nearest", tuned)
    for name, (natural, by_hand) in shapes.SHAPES.items():
        timer.time(name, (by_hand if timer.is_peer else natural).replace("{r}", radius), tuned)
    for name, text in OTHER_SHAPES.items():
        timer.time(name, text, {**timer.table.engine.filter_settings, **tuned})


def time_filters(timer: Timer, trial: Trial) -> None:
    for name, each in filters.filters_for(trial).items():
        if name in FILTERS:
            settings = filters.tune(timer.table, each.probe)
            timer.time_nearest(f"Filter, {name}", settings, each.probe.search.where)


def time_key(timer: Timer) -> None:
    table, dataset, width = timer.table, timer.table.dataset, FILTER_VALUES // TENANTS
    key = f"(shuffled / {width})"
    among = np.flatnonzero(filter_columns(dataset)["shuffled"] // width == 7)
    probe = Probe(Truth(dataset, count=filters.QUERIES, among=among), Search(where=f"{key} = 7"), 1)
    vector = f"embedding {dataset.type}_{dataset.metric}_ops"
    definition = f"({key})" if timer.is_peer else f"USING diskann ({key}, {vector})"
    table.run(f"CREATE INDEX by_tenant ON items {definition}; ANALYZE items")
    table.warm()
    timer.time_nearest(f"One of {TENANTS} tenants", filters.tune(table, probe), probe.search.where)
    table.run("DROP INDEX by_tenant")


def time_writes(timer: Timer) -> None:
    """Until the rows are linked, whoever does that."""
    table = timer.table
    tenth = min(len(table.dataset.rows) // 10, NEW_ROWS // 4)
    ids = stage_arrivals(table, 3 * SINGLE_ROWS + 2 * tenth)
    table.run(f"""CREATE FUNCTION add_row(int) RETURNS void LANGUAGE plpgsql
                  AS $$ BEGIN {INSERT.replace(":id", "$1")}; END $$""")

    def one_by_one(turn: int, statement: str, protocol: str) -> float:
        own = ids[turn * SINGLE_ROWS :][:SINGLE_ROWS]
        return len(own) / rows_per_second(table, statement, own, protocol=protocol)

    inserted, updated = ids.stop - 2 * tenth, ids.stop - tenth
    insert = f"INSERT INTO items SELECT * FROM arrivals WHERE id >= {inserted} AND id < {updated}"
    update = f"""UPDATE items SET embedding = arrivals.embedding FROM arrivals
        WHERE arrivals.id >= {updated} AND items.id = 10 * (arrivals.id - {updated})"""
    vectors = new_rows(table.dataset)[-tenth:]
    for name, rows, write in (
        ("One-row INSERT, plain", SINGLE_ROWS, partial(one_by_one, 0, INSERT, "simple")),
        ("One-row INSERT, prepared", SINGLE_ROWS, partial(one_by_one, 1, INSERT, "prepared")),
        ("One-row INSERT, PL/pgSQL", SINGLE_ROWS, partial(one_by_one, 2, ADD_ROW, "prepared")),
        ("INSERT of a tenth", tenth, partial(table.run, insert)),
        ("UPDATE of a tenth", tenth, partial(table.run, update)),
        ("COPY of a tenth", tenth, partial(table.copy_in, "items", vectors, ids.stop)),
    ):
        rate = rows / timed_write(table, write).linked
        timer.trial.record(timer.measure(f"{name}: rows a second"), rate)


def time_table(trial: Trial, dataset: Dataset) -> None:
    own = replace(trial, dataset=dataset)
    timer = Timer(trial, filters.filtered_table(own))
    time_shapes(timer)
    time_filters(timer, own)
    for target in TARGETS:
        timer.time_at_named_recall(f"Recall of {target}", target)
    time_key(timer)
    with own.indexed().scratch_copy() as copy:
        time_writes(Timer(trial, copy))


def time_learning(trial: Trial, dataset: Dataset) -> None:
    with replace(trial, dataset=dataset).indexed().scratch_copy() as table:
        if not trial.engine.is_peer and dataset.sample is not None:
            table.copy_in("arrivals", dataset.sample[: len(dataset.rows) // 10], 0)
            table.run(f"SELECT diskann_learn('{INDEX}', ARRAY(SELECT embedding FROM arrivals))")
        Timer(trial, table).time_at_named_recall(f"{dataset.name}, learned", 0.95)


def run(trial: Trial) -> None:
    for dataset in (sampled(trial.dataset, SMALL_ROWS), trial.dataset):
        time_table(trial, dataset)
    unlike = (
        trial.dataset if trial.dataset.sample is not None else open_dataset("states", trial.rows)
    )
    for dataset in (sampled(unlike, SMALL_ROWS), unlike):
        time_learning(trial, dataset)
