"""Searches under the plan node of another extension."""

import os
import subprocess
from pathlib import Path

import pytest

from exact import buffers, nearest, plan_nodes, recall
from tables import copy_rows, create_index
from vectors import clusters, queries_near, shuffled

POINTS = shuffled(clusters(20_000))


@pytest.fixture
def wrapping_node(db, tmp_path):
    """Builds wrapping_node.c where the server can read it. Returns the SQL that loads it."""
    pg_config = os.environ.get("PG_CONFIG", "pg_config")
    headers = subprocess.check_output([pg_config, "--includedir-server"], text=True).strip()
    library = Path(db.info.host) / "wrapping_node.so"
    source = Path(__file__).with_name("wrapping_node.c")

    # As in the Makefile, for a server that was built against an old glibc.
    (tmp_path / "xlocale.h").touch()
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", "-I", headers, "-I", tmp_path]
    subprocess.run(["cc", *flags, "-o", library, source], check=True)
    library.chmod(0o755)
    return f"LOAD '{library}'"


def test_a_wrapped_merge_is_a_search_and_no_pass(db, connect, wrapping_node):
    db.execute("CREATE TABLE items (id int, tag int, v vector(32)) PARTITION BY HASH (id)")
    for part in range(2):
        db.execute(f"""CREATE TABLE part_{part} PARTITION OF items
                       FOR VALUES WITH (MODULUS 2, REMAINDER {part})""")
    copy_rows(db, POINTS)
    create_index(db)
    db.execute("ANALYZE items")
    searches = [nearest(query) for query in queries_near(POINTS, 20)]

    wrapped = connect()
    wrapped.execute(wrapping_node)
    providers = [node.get("Custom Plan Provider") for node in plan_nodes(wrapped, searches[0])]
    assert providers.index("DiskANN Search") < providers.index("Wrapper")
    assert recall(wrapped, searches, settings={}) >= 0.95
    assert sum(buffers(wrapped, sql) for sql in searches) < 2 * sum(
        buffers(db, sql) for sql in searches
    )
