"""Searches under the plan node of another extension."""

from exact import buffers, nearest, plan_nodes, recall
from servers import build_module
from tables import copy_rows, create_index
from vectors import clusters, queries_near, shuffled

POINTS = shuffled(clusters(20_000))


def test_a_wrapped_merge_is_a_search_and_no_pass(db, connect, tmp_path):
    db.execute("CREATE TABLE items (id int, tag int, v vector(32)) PARTITION BY HASH (id)")
    for part in range(2):
        db.execute(f"""CREATE TABLE part_{part} PARTITION OF items
                       FOR VALUES WITH (MODULUS 2, REMAINDER {part})""")
    copy_rows(db, POINTS)
    create_index(db)
    db.execute("ANALYZE items")
    searches = [nearest(query) for query in queries_near(POINTS, 20)]

    wrapped = connect()
    wrapped.execute(f"LOAD '{build_module(db, 'wrapping_node', tmp_path)}'")
    providers = [node.get("Custom Plan Provider") for node in plan_nodes(wrapped, searches[0])]
    assert providers.index("DiskANN Search") < providers.index("Wrapper")
    assert recall(wrapped, searches, settings={}) >= 0.95
    assert sum(buffers(wrapped, sql) for sql in searches) < 2 * sum(
        buffers(db, sql) for sql in searches
    )
