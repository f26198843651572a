"""The queries that applications send, each against the form that an expert would give it."""

from statistics import median

from bench.datasets import OPERATORS
from bench.pgbench import statements_per_second
from bench.results import cost
from bench.table import Table
from bench.trial import Trial

QUERIES = 300
ROUNDS = 3

# {d} is the distance from the query, {n} a row's id, and {r} a distance that most rows exceed.
TOP = "SELECT id, {d} AS d FROM items ORDER BY 2 LIMIT 10"
TOP_FORTY = TOP.replace("10", "40")
BEST_OF_GROUPS = f"SELECT id / 4, min(d) FROM ({TOP_FORTY}) s GROUP BY 1 ORDER BY 2 LIMIT 10"
LIKE_A_ROW = (
    "SELECT id FROM items ORDER BY embedding {op} (SELECT embedding FROM items WHERE id = {n})"
    " LIMIT 10"
)
SHAPES = {
    "Cutoff": (
        "SELECT id FROM items WHERE {d} < {r} ORDER BY {d} LIMIT 10",
        f"SELECT id FROM ({TOP}) s WHERE d < {{r}}",
    ),
    "Cutoff on a similarity": (
        "SELECT id FROM items WHERE 1 - {d} > 1 - {r} ORDER BY {d} LIMIT 10",
        f"SELECT id FROM ({TOP}) s WHERE 1 - d > 1 - {{r}}",
    ),
    "Order by similarity": ("SELECT id, 1 - {d} FROM items ORDER BY 2 DESC LIMIT 10", TOP),
    "Tie-break": (TOP.replace("BY 2", "BY 2, 1"), f"SELECT * FROM ({TOP}) s ORDER BY 2, 1"),
    "Rank": (
        "SELECT id, row_number() OVER (ORDER BY {d}) FROM items ORDER BY 2 LIMIT 10",
        f"SELECT id, row_number() OVER (ORDER BY d) FROM ({TOP}) s",
    ),
    "GROUP BY": (
        "SELECT id / 4, min({d}) FROM items GROUP BY 1 ORDER BY 2 LIMIT 10",
        BEST_OF_GROUPS,
    ),
    "DISTINCT ON": (
        "SELECT * FROM (SELECT DISTINCT ON (id / 4) id, {d} AS d FROM items ORDER BY id / 4, d) s"
        " ORDER BY d LIMIT 10",
        BEST_OF_GROUPS,
    ),
    "Joined vector": (
        "SELECT a.id FROM items a, items b WHERE b.id = {n} ORDER BY a.embedding {op} b.embedding"
        " LIMIT 10",
        LIKE_A_ROW,
    ),
    "Vector from a CTE": (
        "WITH q AS MATERIALIZED (SELECT embedding AS e FROM items WHERE id = {n})"
        " SELECT id FROM items, q ORDER BY embedding {op} e LIMIT 10",
        LIKE_A_ROW,
    ),
}


def statements(table: Table, shape: str, radius: float) -> list[str]:
    operator, step = OPERATORS[table.dataset.metric], len(table.dataset.rows) // QUERIES
    return [
        shape.format(d=f"(embedding {operator} '{text}')", op=operator, n=i * step, r=radius)
        for i, text in enumerate(table.dataset.query_texts[:QUERIES])
    ]


def run(trial: Trial) -> None:
    table = trial.indexed()
    with table.connect() as connection:
        # Half of the queries then have fewer than five rows within it.
        radius = median(connection.execute(s).fetchall()[4][1] for s in statements(table, TOP, 0))
    for name, forms in SHAPES.items():
        natural, by_hand = (statements(table, form, radius) for form in forms)
        ratio = median(
            statements_per_second(table, by_hand, seconds=0.2)
            / statements_per_second(table, natural, seconds=0.2)
            for _ in range(ROUNDS)
        )
        trial.record(cost(f"{name}: time over its form by hand", at_most=1.5), ratio)
