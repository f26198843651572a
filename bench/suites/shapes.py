"""The queries that applications send, each against the form that an expert would give it."""

from statistics import median

from bench.pgbench import statements_per_second
from bench.results import cost
from bench.table import Table
from bench.trial import Trial
from bench.ways import Statement, arguments
from cluster import Settings

ROUNDS = 3

# The text of a Statement, in which {r} is a distance that most rows exceed.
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


def statements(table: Table, shape: str) -> list[str]:
    return [Statement(shape).filled(table, *each) for each in arguments(table)]


def usual_radius(table: Table, settings: Settings | None = None) -> str:
    """Half of the queries have fewer than five rows within it."""
    with table.connect(settings) as connection:
        return str(median(connection.execute(s).fetchall()[4][1] for s in statements(table, TOP)))


def run(trial: Trial) -> None:
    table = trial.indexed()
    radius = usual_radius(table)
    for name, forms in SHAPES.items():
        natural, by_hand = (statements(table, form.replace("{r}", radius)) for form in forms)
        ratio = median(
            statements_per_second(table, by_hand, seconds=0.2)
            / statements_per_second(table, natural, seconds=0.2)
            for _ in range(ROUNDS)
        )
        trial.record(cost(f"{name}: time over its form by hand", at_most=1.5), ratio)
