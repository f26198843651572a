"""Rounds of replacing 5% of the rows, each with a VACUUM. Half of the data is live at a time."""

import time

import numpy as np

from bench.loading import copy_rows
from bench.recall import Probe
from bench.results import cost, gain
from bench.suites.vacuum import timed_vacuum
from bench.trial import Trial
from bench.truth import Truth

ROUNDS = 50
SHARE = 0.05
ROUNDS_PER_PROBE = 10


def run(trial: Trial) -> None:
    dataset, random = trial.dataset, np.random.default_rng(0)
    live, absent = np.array_split(random.permutation(len(dataset.rows)), 2)
    batch = int(SHARE * len(live))

    def probe() -> Probe:
        return Probe(Truth(dataset, count=len(dataset.queries), among=live))

    with trial.loaded().scratch_copy() as table, table.connect() as connection:
        connection.execute("DELETE FROM items WHERE id = ANY(%s)", [absent.tolist()])
        connection.execute("VACUUM (FULL, ANALYZE) items")
        table.build()
        table.warm()
        tuned, first_bytes = probe().tune(table), table.index_bytes()
        recalls = {0: probe().recall(table, tuned)}

        deadline, rounds = time.monotonic() + trial.peer_seconds, 0
        while rounds < ROUNDS and (not trial.engine.is_peer or time.monotonic() < deadline):
            leaving, coming = (random.choice(len(ids), batch, False) for ids in (live, absent))
            live[leaving], absent[coming] = absent[coming], live[leaving]
            connection.execute("DELETE FROM items WHERE id = ANY(%s)", [absent[coming].tolist()])
            copy_rows(
                connection,
                "items",
                dataset.type,
                dataset.rows[live[leaving]],
                {"id": live[leaving]},
            )
            timed_vacuum(table, trial.peer_seconds)
            rounds += 1
            if rounds % ROUNDS_PER_PROBE == 0:
                recalls[rounds] = probe().recall(table, tuned)
        if rounds not in recalls:
            recalls[rounds] = probe().recall(table, tuned)

        trial.plot(list(recalls.items()))
        trial.record(gain(f"Rounds finished on {len(live):,} rows", at_least=ROUNDS), rounds)
        trial.record(
            cost("Recall lost at fixed settings", at_most=0.01), recalls[0] - recalls[rounds]
        )
        trial.record(cost("Size over the first", at_most=1.15), table.index_bytes() / first_bytes)
