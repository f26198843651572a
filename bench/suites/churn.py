"""Rounds of replacing 5% of the rows, each with a VACUUM. Half of the data is live at a time."""

import time

import numpy as np

from bench.recall import Probe
from bench.results import cost, gain
from bench.suites.vacuum import timed_vacuum
from bench.table import Table
from bench.trial import Trial
from bench.truth import Truth
from binary_copy import copy_vectors

ROUNDS = 50
SHARE = 0.05
ROUNDS_PER_PROBE = 10


class Churn:
    """Cuts a scratch table down to a random half of its rows, and builds the index on those."""

    def __init__(self, trial: Trial, table: Table) -> None:
        self.trial, self.table, self.random = trial, table, np.random.default_rng(0)
        self.live, self.absent = np.array_split(self.random.permutation(len(trial.dataset.rows)), 2)
        with table.connect() as connection:
            connection.execute("DELETE FROM items WHERE id = ANY(%s)", [self.absent.tolist()])
            connection.execute("VACUUM (FULL, ANALYZE) items")
        table.build()
        table.warm()

    def probe(self) -> Probe:
        dataset = self.trial.dataset
        return Probe(Truth(dataset, count=len(dataset.queries), among=self.live))

    def run_round(self) -> None:
        dataset, live, absent = self.trial.dataset, self.live, self.absent
        batch = int(SHARE * len(live))
        leaving, coming = (self.random.choice(len(ids), batch, False) for ids in (live, absent))
        live[leaving], absent[coming] = absent[coming], live[leaving]
        new = live[leaving]
        with self.table.connect() as connection:
            connection.execute("DELETE FROM items WHERE id = ANY(%s)", [absent[coming].tolist()])
            copy_vectors(
                connection, "items", {"id": new}, "embedding", dataset.rows[new], dataset.type
            )
        timed_vacuum(self.table, self.trial.peer_seconds)


def run(trial: Trial) -> None:
    with trial.loaded().scratch_copy() as table:
        churn = Churn(trial, table)
        tuned, first_bytes = churn.probe().tune(table), table.index_bytes()
        recalls = {0: churn.probe().recall(table, tuned)}

        deadline, rounds = time.monotonic() + trial.peer_seconds, 0
        while rounds < ROUNDS and (not trial.engine.is_peer or time.monotonic() < deadline):
            churn.run_round()
            rounds += 1
            if rounds % ROUNDS_PER_PROBE == 0:
                recalls[rounds] = churn.probe().recall(table, tuned)
        if rounds not in recalls:
            recalls[rounds] = churn.probe().recall(table, tuned)

        trial.plot(list(recalls.items()))
        trial.record(gain(f"Rounds finished on {len(churn.live):,} rows", at_least=ROUNDS), rounds)
        trial.record(
            cost("Recall lost at fixed settings", at_most=0.01), recalls[0] - recalls[rounds]
        )
        trial.record(cost("Size over the first", at_most=1.15), table.index_bytes() / first_bytes)
