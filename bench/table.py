"""A database that holds one data set, as the table `items`, and one engine's index on it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import psycopg
from psycopg import sql

from bench.datasets import OPERATORS, Dataset
from bench.engines import Engine
from bench.loading import FILTER_VALUES, filter_columns
from bench.readers import Array
from bench.server import Server
from binary_copy import copy_vectors
from cluster import Settings

INDEX = "items_embedding_idx"
SCRATCH = "scratch"


@dataclass(frozen=True)
class Search:
    """The shape of a nearest-neighbour statement."""

    k: int = 10
    where: str = ""
    exact: bool = False  # by an expression that no vector index serves


TOP_TEN = Search()


def startup_options(settings: Settings) -> str:
    return " ".join(f"-c {name}={value}" for name, value in settings.items())


def ample_megabytes(dataset: Dataset) -> int:
    """Half as much again as HNSW's graph needs. No more, since it spends time allocating it all."""
    return max(64, len(dataset.rows) * (6 * dataset.dimensions + 1300) >> 20)


class Table:
    """Each engine has its own database: two of them name their access method diskann."""

    def __init__(
        self, server: Server, dataset: Dataset, engine: Engine, database: str = ""
    ) -> None:
        self.server, self.dataset, self.engine = server, dataset, engine
        self.database = database or f"{engine.name}_{dataset.key}_{FILTER_VALUES}"
        self.settings: Settings = {}

    def serve(self, changes: Settings | None = None) -> None:
        """Runs the server as this engine needs it, with these changes."""
        changes = changes or {}
        self.server.use({"shared_preload_libraries": self.engine.preload, **changes})
        # A peer is measured at its best even where its planner would not choose it.
        self.settings = {"enable_seqscan": "off"} if self.engine.is_peer else {}
        if "shared_buffers" not in changes:
            self.settings = {**self.settings, **self.engine.in_memory_settings}

    def options(self, settings: Settings | None) -> str:
        return startup_options({**self.settings, **(settings or {})})

    def connect(self, settings: Settings | None = None) -> psycopg.Connection[Any]:
        return self.server.cluster.connect(self.database, options=self.options(settings))

    def run(self, statement: str | sql.Composed, settings: Settings | None = None) -> float:
        """Returns the seconds that the statement took."""
        with self.connect(settings) as connection:
            start = time.perf_counter()
            connection.execute(statement)
            return time.perf_counter() - start

    def value(self, query: str, *parameters: object) -> Any:
        with self.connect() as connection:
            row = connection.execute(query, parameters or None).fetchone()
        return row[0] if row else None

    def _manage(self, statement: str, *databases: str) -> None:
        with self.server.cluster.connect() as connection:
            connection.execute(sql.SQL(statement).format(*map(sql.Identifier, databases)))

    def drop(self) -> None:
        self._manage("DROP DATABASE IF EXISTS {} (FORCE)", self.database)

    def load(self) -> Self:
        """Loads the rows, unless an earlier run did."""
        self.serve()
        with self.server.cluster.connect() as connection:
            query = "SELECT FROM pg_database WHERE datname = %s"
            exists = connection.execute(query, [self.database]).rowcount
        if exists and self.value("SELECT to_regclass('notes')"):
            return self
        self.drop()
        self._manage("CREATE DATABASE {}", self.database)
        dataset = self.dataset
        column = f"embedding {dataset.type}({dataset.dimensions})"
        self.run(f"""
            CREATE EXTENSION vector;
            CREATE EXTENSION pageinspect;
            CREATE EXTENSION pg_prewarm;
            CREATE TABLE items (id int, shuffled int, ranked int, {column});
            CREATE TABLE queries (id int PRIMARY KEY, {column});
            CREATE TABLE arrivals (LIKE items, PRIMARY KEY (id))""")
        self.copy_in("items", dataset.rows, 0, filter_columns(dataset))
        self.copy_in("queries", dataset.queries, 0)
        self.run("ALTER TABLE items ADD PRIMARY KEY (id)")
        self.run("VACUUM (FREEZE, ANALYZE)")
        self.run("CREATE TABLE notes (name text PRIMARY KEY, value float8)")
        return self

    def copy_in(
        self, table: str, vectors: Array, first_id: int, columns: dict[str, Array] | None = None
    ) -> float:
        """Returns the seconds that it took."""
        columns = {"id": first_id + np.arange(len(vectors)), **(columns or {})}
        with self.connect() as connection:
            start = time.perf_counter()
            copy_vectors(connection, table, columns, "embedding", vectors, self.dataset.type)
            return time.perf_counter() - start

    def note(self, name: str) -> float | None:
        """Something measured on the present index, by this run or an earlier one."""
        value: float | None = self.value("SELECT value FROM notes WHERE name = %s", name)
        return value

    def keep_note(self, name: str, value: float) -> None:
        self.value("INSERT INTO notes VALUES (%s, %s) RETURNING name", name, value)

    def index_definition(self) -> sql.Composed:
        options = self.engine.options(self.dataset)
        pairs = [sql.SQL("{} = {}").format(sql.Identifier(n), v) for n, v in options.items()]
        column = f"embedding {self.dataset.type}_{self.dataset.metric}_ops"
        return sql.SQL(f"CREATE INDEX ON items USING {self.engine.method} ({column})") + (
            sql.SQL(" WITH ({})").format(sql.SQL(", ").join(pairs)) if pairs else sql.SQL("")
        )

    def _build_note(self, settings: Settings | None) -> str:
        code = self.server.library_digest(self.engine)
        return f"{self.index_definition().as_string()} {code} {settings or {}}"

    def build(self, settings: Settings | None = None) -> float:
        """Builds the index anew. Returns the seconds that it took."""
        self.run(f"DROP INDEX IF EXISTS {INDEX}; TRUNCATE notes")
        if (extension := self.engine.extension) != "vector":
            self.run(f"DROP EXTENSION IF EXISTS {extension}; CREATE EXTENSION {extension}")
        self.warm()
        # Workers go by the heap's size, which is small when the vectors are TOASTed.
        workers = self.value("SHOW max_parallel_maintenance_workers")
        self.run(f"ALTER TABLE items SET (parallel_workers = {workers}); CHECKPOINT")
        memory = {"maintenance_work_mem": f"{ample_megabytes(self.dataset)}MB"}
        seconds = self.run(self.index_definition(), {**memory, **(settings or {})})
        self.run("ALTER TABLE items RESET (parallel_workers); CHECKPOINT")
        self.keep_note(self._build_note(settings), seconds)
        return seconds

    def ensure_index(self) -> float:
        """Builds the index unless this very code already has. Returns that build's seconds."""
        return self.note(self._build_note(None)) or self.build()

    def relations(self) -> list[int]:
        """The table, its TOAST table and their indexes."""
        oids: list[int] = self.value("""
            WITH heaps AS (
                SELECT unnest(ARRAY[oid, reltoastrelid]) FROM pg_class WHERE relname = 'items')
            SELECT array_agg(oid) FROM pg_class WHERE oid IN (
                TABLE heaps UNION SELECT indexrelid FROM pg_index WHERE indrelid IN (TABLE heaps))
            """)
        return oids

    def warm(self) -> None:
        self.value("SELECT sum(pg_prewarm(r)) FROM unnest(%s::oid[]) r", self.relations())

    def index_bytes(self) -> int:
        return int(self.value("SELECT pg_relation_size(%s)", INDEX))

    def wal_position(self) -> int:
        return int(self.value("SELECT pg_current_wal_insert_lsn() - '0/0'"))

    @contextmanager
    def scratch_copy(self) -> Iterator[Table]:
        """A copy to change at will, in memory."""
        copy = Table(self.server, self.dataset, self.engine, SCRATCH)
        copy.serve()
        copy.drop()
        self._manage("CREATE DATABASE {} TEMPLATE {} STRATEGY file_copy", SCRATCH, self.database)
        try:
            copy.run("TRUNCATE notes")
            copy.warm()
            yield copy
        finally:
            with suppress(psycopg.OperationalError):  # which would hide the first error
                copy.drop()

    def statement(self, vector: str, search: Search = TOP_TEN) -> str:
        """`vector` is an SQL expression."""
        distance = f"embedding {OPERATORS[self.dataset.metric]} {vector}"
        order = f"greatest({distance}, '-Infinity')" if search.exact else distance
        where = f" WHERE {search.where}" if search.where else ""
        return f"SELECT id FROM items{where} ORDER BY {order} LIMIT {search.k}"

    def statements(self, search: Search = TOP_TEN) -> list[str]:
        """One for each query, with the vector as a constant."""
        return [self.statement(f"'{text}'", search) for text in self.dataset.query_texts]
