"""Recall through SQL, and the setting or cost at which an index reaches a given recall."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from bench.table import TOP_TEN, Search, Table
from bench.truth import Truth
from cluster import Settings

MIN_QUERIES = 20
KNOB_PRECISION = 0.05
PASSES_TO_WARM = 3
LAST_READS = "SELECT pages_read FROM diskann_last_scan()"

Curve = dict[int, float]  # recall at rising values of an engine's knob


class RecallNotReached(Exception):
    pass


@dataclass(frozen=True)
class Probe:
    """Queries with known answers. A slow index answers as many as it can in `seconds`."""

    truth: Truth
    search: Search = TOP_TEN
    seconds: float = 10
    passes: int = 1  # for a noted recall; those before the last only bring pages into memory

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

    def noted_recall(self, table: Table, settings: Settings | None, knob: int) -> float:
        """Measured once for each index."""
        settings = {**(settings or {}), table.engine.knob: knob}
        state = f"{table.server.buffers} {self.passes}"
        note = f"recall {self.search} {self.truth.count} {settings} {state}"
        recall = table.note(note)
        if recall is None:
            *_, recall = (self.recall(table, settings) for _ in range(self.passes))
            table.keep_note(note, recall)
        return recall

    def curve(self, table: Table, goal: float, settings: Settings | None = None) -> Curve:
        """Climbs the engine's ladder until recall reaches the goal."""
        curve = {}
        for knob in table.engine.ladder:
            curve[knob] = self.noted_recall(table, settings, knob)
            if curve[knob] >= goal:
                break
        return curve

    def tune(self, table: Table, settings: Settings | None = None, goal: float = 0.95) -> Settings:
        """The settings, and the least knob that was seen to reach the goal with them."""
        curve = self.curve(table, goal, settings)
        *lower, high = curve
        if curve[high] < goal:
            raise RecallNotReached(f"{table.engine.name} does not reach recall {goal}")
        low = max(lower, default=high)
        while high - low > max(1, high * KNOB_PRECISION):
            middle = (low + high) // 2
            if self.noted_recall(table, settings, middle) >= goal:
                high = middle
            else:
                low = middle
        return {**(settings or {}), table.engine.knob: high}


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


def mean_reads(table: Table, knob: int, queries: int) -> float:
    counts = []
    with table.connect({table.engine.knob: knob}) as connection:
        for statement in table.statements()[:queries]:
            connection.execute(statement)
            counts.append(connection.execute(LAST_READS).fetchall()[0][0])
    return fmean(counts)


def reads_per_query(table: Table, goal: float = 0.95) -> float | None:
    """The pages that a search of pgdisk's locks, at this recall@10, when none has to be read."""
    probe = Probe(Truth(table.dataset), passes=PASSES_TO_WARM)
    count = probe.truth.count
    return interpolate(probe.curve(table, goal), goal, lambda knob: mean_reads(table, knob, count))
