"""Searches with a WHERE clause, on columns that have a B-tree."""

from dataclasses import replace

import numpy as np

from bench.loading import FILTER_VALUES, filter_columns
from bench.pgbench import statements_per_second
from bench.recall import Probe, RecallNotReached
from bench.results import cost, gain
from bench.table import Search, Table
from bench.trial import Trial
from bench.truth import Truth
from cluster import Settings

SHARES = (0.5, 0.1, 0.01, 0.001)
KINDS = {"shuffled": "Random", "ranked": "Correlated"}
QUERIES = 200
GOAL = 0.95


def speed(table: Table, search: Search, settings: Settings | None = None) -> float:
    return statements_per_second(table, table.statements(search)[:QUERIES], settings, seconds=0.4)


def tune(table: Table, probe: Probe) -> Settings:
    """For the goal, or else for its best recall. The planner may choose any plan."""
    settings = {**table.engine.filter_settings, "enable_seqscan": "on"}
    try:
        return probe.tune(table, settings, GOAL)
    except RecallNotReached:
        curve = probe.curve(table, GOAL, settings)
        return {**settings, table.engine.knob: max(curve, key=curve.__getitem__)}


def run(trial: Trial) -> None:
    probes = {}
    for column, values in filter_columns(trial.dataset).items():
        for share in SHARES:
            bound = round(share * FILTER_VALUES)
            truth = Truth(trial.dataset, count=QUERIES, among=np.flatnonzero(values < bound))
            search = Search(where=f"{column} < {bound}")
            probes[f"{KINDS[column]} {100 * share:g}%"] = Probe(truth, search, seconds=4)

    with trial.indexed().scratch_copy() as table:
        table.run("CREATE INDEX ON items (shuffled); CREATE INDEX ON items (ranked); CHECKPOINT")
        for name, probe in probes.items():
            settings = tune(table, probe)
            trial.record(gain(f"{name}: QPS", advantage=3), speed(table, probe.search, settings))
            trial.record(gain(f"{name}: recall", at_least=GOAL), probe.recall(table, settings))
        if trial.engine.is_peer:
            return

        chosen = {name: speed(table, probe.search) for name, probe in probes.items()}
        for name, probe in probes.items():
            trial.record(gain(f"{name}: QPS with no tuning"), chosen[name])
            trial.record(gain(f"{name}: recall with no tuning", at_least=GOAL), probe.recall(table))

        exact = {name: speed(table, replace(p.search, exact=True)) for name, p in probes.items()}
        table.run("DROP INDEX items_shuffled_idx, items_ranked_idx")
        for name, probe in probes.items():
            by_index = speed(table, probe.search, {"enable_seqscan": "off"})
            trial.record(gain(f"{name}: QPS of an exact sort"), exact[name])
            trial.record(gain(f"{name}: QPS with the index forced"), by_index)
            regret = max(exact[name], by_index) / chosen[name]
            trial.record(cost(f"{name}: best forced plan over the chosen", at_most=2), regret)
