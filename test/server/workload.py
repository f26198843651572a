"""Concurrent load on the table items: writers, readers that check their answers, and VACUUM."""

import itertools
import threading
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psycopg

from exact import nearest, recall
from servers import wait_until
from tables import copy_rows, indexed_table, scalar
from vectors import as_text, queries_near

ACTION_SHARES = {"replace": 0.7, "copies": 0.08, "null": 0.02, "update": 0.1, "abort": 0.1}

# For the backlog, for a merge beside more old rows, and for one that outnumbers them.
LOAD_SIZES = [100, 300, 1500, 6000]

# (LIMIT, WHERE): a short search, a long one, a resumed one, and one that needs every row.
SEARCH_SHAPES = [(10, "true"), (100, "true"), (10, "id % 20 = 0"), (1_000_000, "true")]


def workload_table(db, points, **options):
    indexed_table(db, points, **options)
    db.execute("CREATE UNIQUE INDEX by_id ON items (id)")


class Workload:
    """Runs until its `with` block ends, and then raises the first error of any of its sessions.

    The table keeps about its size and the distribution of `points`. Each writer changes only its
    own rows, so any wait or deadlock between writers is the index's doing.
    """

    def __init__(self, server, points, *, database="postgres", seed=0, **sessions):
        """`sessions` counts those of each role: writers, loaders, readers, vacuums, checkpoints."""
        self.server = server
        self.database = database
        self.points = points
        self.seed = seed
        self.sessions = Counter(sessions)
        self.steps_done = Counter()
        self.recalls = []
        self.counting = threading.Lock()
        self.stopping = threading.Event()
        self.crashing = False

    def __enter__(self):
        with self.server.connect(self.database) as db:
            self.first_ids = scalar(db, "SELECT array_agg(id ORDER BY id) FROM items")
        # Every step of a writer has a range of new ids to itself.
        self.id_ranges = itertools.count(self.first_ids[-1] + 1, 100)
        self.threads = ThreadPoolExecutor(self.sessions.total())
        self.runs = [
            self.threads.submit(self._run, role, number)
            for role, count in self.sessions.items()
            for number in range(count)
        ]
        return self

    def __exit__(self, *exception):
        self.stopping.set()
        self.threads.shutdown()
        for run in self.runs:
            run.result()

    def wait_for(self, **steps):
        """Waits until the sessions of each named role have made that many more steps in all."""
        with self.counting:
            goal = self.steps_done + Counter(steps)
        wait_until(
            lambda: self.stopping.is_set() or all(self.steps_done[r] >= goal[r] for r in steps)
        )

    def crash_server(self):
        self.crashing = True
        self.server.kill()

    def mean_recall(self):
        return sum(self.recalls) / len(self.recalls)

    def _run(self, role, number):
        rng = np.random.default_rng([self.seed, number])
        session = {
            "writers": self._write,
            "loaders": self._load,
            "readers": self._read,
            "vacuums": self._vacuum,
            "checkpoints": self._checkpoint,
        }[role]
        try:
            with self.server.connect(self.database, prepare_threshold=None) as db:
                for _ in session(db, number, rng):
                    with self.counting:
                        self.steps_done[role] += 1
                    if self.stopping.is_set():
                        break
        except psycopg.OperationalError as error:
            connection_lost = error.sqlstate is None
            if not (self.crashing and connection_lost):
                raise
        finally:
            self.stopping.set()

    def _write(self, db, number, rng):
        own_ids = deque(self.first_ids[number :: self.sessions["writers"]])
        while True:
            count = int(rng.integers(1, 12))
            points = queries_near(self.points, count, seed=rng)
            first_id = next(self.id_ranges)
            action = rng.choice(list(ACTION_SHARES), p=list(ACTION_SHARES.values()))
            if action == "update":
                db.execute(
                    "UPDATE items SET v = %s WHERE id = %s", [as_text(points[0]), own_ids[-1]]
                )
            elif action == "abort":
                with db.transaction(force_rollback=True):
                    copy_rows(db, points, first_id=first_id)
            else:
                new_ids = list(range(first_id, first_id + count))
                own_ids.extend(new_ids)
                old_ids = [own_ids.popleft() for _ in new_ids]
                with db.transaction():
                    if action == "null":
                        db.execute("INSERT INTO items (id) SELECT unnest(%s::int[])", [new_ids])
                    elif action == "copies":
                        # Few enough vectors that writers meet at the same nodes.
                        copy_rows(db, self.points[rng.integers(3, size=count)], first_id=first_id)
                    else:
                        copy_rows(db, points, first_id=first_id)
                    db.execute("DELETE FROM items WHERE id = ANY (%s::int[])", [old_ids])
            yield

    def _load(self, db, number, rng):
        """Large statements, of rows with negative ids that its next step deletes."""
        first_id = -(number + 1) * max(LOAD_SIZES)
        while True:
            points = queries_near(self.points, rng.choice(LOAD_SIZES), seed=rng)
            with db.transaction(force_rollback=rng.random() < 0.2):
                db.execute(
                    "DELETE FROM items WHERE id >= %s AND id < %s",
                    [first_id, first_id + max(LOAD_SIZES)],
                )
                copy_rows(db, points, first_id=first_id)
            yield

    def _read(self, db, number, rng):
        db.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        while True:
            [query] = queries_near(self.points, 1, seed=rng)
            k, where = SEARCH_SHAPES[rng.integers(len(SEARCH_SHAPES))]
            with db.transaction():
                self.recalls.append(recall(db, [nearest(query, k, where=where)]))
            yield

    def _vacuum(self, db, number, rng):
        # Truncation would stop the writers, and cancel queries on a standby.
        while True:
            yield db.execute("VACUUM (INDEX_CLEANUP on, TRUNCATE off) items")
            self.stopping.wait(0.02)

    def _checkpoint(self, db, number, rng):
        while True:
            yield db.execute("CHECKPOINT")
            self.stopping.wait(rng.uniform(0.1, 1))
