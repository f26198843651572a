"""The tests' usual table, items (id int, tag int, v vector), and its index, ann.

Names and keys are pieces of SQL, so a test may pass quoted or qualified ones.
"""

import numpy as np

from binary_copy import copy_vectors

OPERATORS = {"l2": "<->", "cosine": "<=>", "ip": "<#>"}

# How an index gets its rows: by CREATE INDEX, by a merge, or by direct inserts.
WAYS = ["built", "loaded", "grown"]

# Given to every index that create_index makes. conftest.py sets them for each test.
default_options = {}


def create_table(db, dimensions, *, table="items", kind="vector", persistence=""):
    db.execute(
        f"CREATE {persistence} TABLE {table} (id int, tag int DEFAULT 0, v {kind}({dimensions}))"
    )


def copy_rows(db, points, *, first_id=0, table="items", kind="vector"):
    """Appends the points, with consecutive ids, by binary COPY."""
    copy_vectors(db, table, {"id": first_id + np.arange(len(points))}, "v", points, kind)


def with_clause(**options):
    """For tests that write their own CREATE INDEX."""
    pairs = [f"{name} = {value}" for name, value in (default_options | options).items()]
    return f"WITH ({', '.join(pairs)})" if pairs else ""


def create_index(
    db,
    key="v vector_l2_ops",
    *,
    index="ann",
    table="items",
    where=None,
    concurrently=False,
    **options,
):
    db.execute(
        f"CREATE INDEX {'CONCURRENTLY' if concurrently else ''} {index} ON {table}"
        f" USING diskann ({key}) {with_clause(**options)} {f'WHERE {where}' if where else ''}"
    )


def fill_and_index(db, way, fill, index):
    """Calls both, in the order and with the settings that one of the WAYS needs."""
    if way == "built":
        fill()
    index()
    if way != "built":
        db.execute(f"SET diskann.defer_linking = {way == 'loaded'}")
        fill()
        db.execute("RESET diskann.defer_linking")
    db.execute("ANALYZE items")


def indexed_table(
    db, points, *, metric="l2", kind="vector", way="built", persistence="", **options
):
    """Makes items and ann."""
    create_table(db, points.shape[1], kind=kind, persistence=persistence)
    fill_and_index(
        db,
        way,
        lambda: copy_rows(db, points, kind=kind),
        lambda: create_index(db, f"v {kind}_{metric}_ops", **options),
    )


def scalar(db, sql, parameters=None):
    """The only value of a query's only row."""
    [(value,)] = db.execute(sql, parameters).fetchall()
    return value


def last_scan(db):
    return scalar(db, "SELECT to_jsonb(s) FROM diskann_last_scan() s")


def create_reader(db):
    """Makes a role that may read every table, and to which policies apply. Returns its name."""
    reader = f"{db.info.dbname}_reader"
    db.execute(f"CREATE ROLE {reader}; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {reader}")
    return reader


def verify(db, index="ann"):
    db.execute("SELECT diskann_verify(%s::regclass)", [index])


def stats(db, index="ann"):
    return scalar(db, "SELECT to_jsonb(s) FROM diskann_stats(%s::regclass) s", [index])


def health(db, index="ann"):
    return scalar(db, "SELECT to_jsonb(h) FROM diskann_health(%s::regclass) h", [index])
