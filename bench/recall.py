"""Recall through SQL, and the setting or cost at which an index reaches a given recall."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from bench.table import TOP_TEN, Search, Table
from bench.truth import Truth
from cluster import Settings

MIN_QUERIES = 20

Curve = dict[int, float]  # recall at rising values of an engine's knob


class RecallNotReached(Exception):
    pass


@dataclass(frozen=True)
class Probe:
    """Queries with known answers. A slow index answers as many as it can in `seconds`."""

    truth: Truth
    search: Search = TOP_TEN
    seconds: float = 10

    def recall(self, table: Table, settings: Settings | None = None) -> float:
        deadline = time.monotonic() + self.seconds
        recalls = []
        with table.connect(settings) as connection:
            for i, text in enumerate(table.dataset.query_texts[: self.truth.count]):
                rows = connection.execute(table.statement("%s", self.search), [text], prepare=False)
                recalls.append(self.truth.recall(i, [row[0] for row in rows]))
                if i >= MIN_QUERIES and time.monotonic() > deadline:
                    break
        return fmean(recalls)

    def curve(
        self,
        table: Table,
        goal: float,
        settings: Settings | None = None,
        ladder: Iterable[int] | None = None,
    ) -> Curve:
        """Climbs the ladder until recall reaches the goal."""
        curve = {}
        for value in ladder or table.engine.ladder:
            knob = {**(settings or {}), table.engine.knob: value}
            note = f"recall {self.search} {self.truth.count} {knob} {table.server.buffers}"
            recall = table.note(note)
            if recall is None:
                table.keep_note(note, recall := self.recall(table, knob))
            curve[value] = recall
            if recall >= goal:
                break
        return curve

    def tune(self, table: Table, settings: Settings | None = None, goal: float = 0.95) -> Settings:
        """The settings, and the knob that reaches the goal with them."""
        knob = knob_at(self.curve(table, goal, settings), goal)
        if knob is None:
            raise RecallNotReached(f"{table.engine.name} does not reach recall {goal}")
        return {**(settings or {}), table.engine.knob: knob}


def interpolate(curve: Curve, goal: float, cost: Callable[[int], float]) -> float | None:
    """The cost at a recall, or None if it is never reached. Nothing is extrapolated.

    Between neighbouring points, the logarithm of the cost is close to linear in that of the misses.
    """
    first = next(iter(curve))
    if curve[first] >= goal:
        return cost(first)
    for low, high in pairwise(curve):
        if curve[high] >= goal:
            a, b, x = (math.log(1.0001 - recall) for recall in (curve[low], curve[high], goal))
            share = (x - a) / (b - a)
            return float(cost(low) ** (1 - share) * cost(high) ** share)
    return None


def knob_at(curve: Curve, goal: float) -> int | None:
    knob = interpolate(curve, goal, float)
    return None if knob is None else math.ceil(knob)


def reads_per_query(table: Table, goal: float = 0.95) -> float | None:
    """The pages that a search of pgdisk's locks, at this recall@10."""

    def reads(knob: int) -> float:
        with table.connect({table.engine.knob: knob}) as connection:
            total = 0
            for statement in (statements := table.statements()[:500]):
                connection.execute(statement)
                total += connection.execute(
                    "SELECT pages_read FROM diskann_last_scan()"
                ).fetchall()[0][0]
        return total / len(statements)

    return interpolate(Probe(Truth(table.dataset)).curve(table, goal), goal, reads)
