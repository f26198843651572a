"""The three ways in which applications send a statement."""

from dataclasses import dataclass

from bench.datasets import OPERATORS
from bench.pgbench import statements_per_second
from bench.table import Table
from cluster import Settings

QUERIES = 200
WINDOW_SECONDS = 0.08


@dataclass(frozen=True)
class Statement:
    """In `text`, {d} is the distance from the query, {op} its operator, and {n} some row's id."""

    text: str
    settings: Settings | None = None

    def filled(self, table: Table, vector: str, row: object) -> str:
        operator = OPERATORS[table.dataset.metric]
        return self.text.format(d=f"(embedding {operator} {vector})", op=operator, n=row)


def arguments(table: Table) -> list[tuple[str, int]]:
    """A vector and a row's id for each query."""
    dataset = table.dataset
    return [
        (f"'{text}'::{dataset.type}", i * (len(dataset.rows) // QUERIES))
        for i, text in enumerate(dataset.query_texts[:QUERIES])
    ]


def define_function(table: Table, statement: Statement, example: str) -> None:
    """It takes parameters, so the server also chooses between a custom and a generic plan."""
    with table.connect(statement.settings) as connection:
        types = [column.type_display for column in connection.execute(example).description or ()]
        columns = ", ".join(f"column_{i} {name}" for i, name in enumerate(types))
        connection.execute(f"""
            DROP FUNCTION IF EXISTS search;
            CREATE FUNCTION search({table.dataset.type}, int) RETURNS TABLE ({columns})
            LANGUAGE plpgsql AS $$
            BEGIN
                RETURN QUERY {statement.filled(table, "$1", "$2")};
            END $$""")


def speeds(table: Table, statement: Statement) -> dict[str, float]:
    """Statements a second, by way."""
    whole = [statement.filled(table, *each) for each in arguments(table)]
    calls = [f"SELECT * FROM search({vector}, {row})" for vector, row in arguments(table)]
    define_function(table, statement, whole[0])
    ways = {
        "plain": (whole, "simple"),
        "prepared": (whole, "prepared"),
        "PL/pgSQL": (calls, "prepared"),
    }
    return {
        way: statements_per_second(
            table, statements, statement.settings, seconds=WINDOW_SECONDS, protocol=protocol
        )
        for way, (statements, protocol) in ways.items()
    }
