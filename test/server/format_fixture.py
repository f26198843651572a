"""Saves a table and its indexes as test/fixtures/format-N.tar.xz, for the installed format N.

    make stage BUILD=folder
    PG_CONFIG=folder/pg18/server/bin/pg_config PYTHONPATH=scripts \\
        scripts/with-tools python test/server/format_fixture.py

Never regenerate the file of a released format: it stands for the indexes that users have.
"""

import io
import tarfile
from pathlib import Path

import numpy as np

from exact import assert_good_answers
from servers import relation_file, start_server
from tables import copy_rows, create_index, create_table, scalar, stats, verify
from vectors import as_text, clusters, gaussian, queries_near, shuffled

FOLDER = Path(__file__).parents[1] / "fixtures"
DIMENSIONS = 8
FIRST_MERGED_ID = -1800

# Between them: both codebooks, both placements of records, and every metric.
INDEXES = {
    "by_l2": ("l2", {"product_quantized": "on", "update_combining": "off"}),
    "by_cosine": ("cosine", {"product_quantized": "off", "update_combining": "on"}),
    "by_ip": ("ip", {"product_quantized": "off", "update_combining": "off"}),
}
# From format 2 on. It has one large key, and ten small ones.
KEYED_INDEX, KEY = "by_key", "least(abs(id) % 100, 10)"


def create_indexes(db):
    for index, (metric, options) in INDEXES.items():
        create_index(
            db, f"v vector_{metric}_ops", index=index, max_neighbors=20, alpha=1, **options
        )


def create_keyed_index(db):
    create_index(db, f"({KEY}), v vector_l2_ops", index=KEYED_INDEX, max_neighbors=20, alpha=1)


def rounded(points):
    """So that they compress."""
    return np.round(points * 16) / 16


def merge_and_learn(db):
    """Format 2 only: keys, a merge, learned edges, a sample of queries and a calibration."""
    create_keyed_index(db)
    points = rounded(shuffled(clusters(1800, DIMENSIONS, seed=2, count=5)))
    copy_rows(db, points, first_id=FIRST_MERGED_ID)
    queries = [as_text(query) for query in rounded(gaussian(200, DIMENSIONS))]
    for index in (*INDEXES, KEYED_INDEX):
        db.execute("SELECT diskann_learn(%s::regclass, %s::vector[])", [index, queries])


def leave_rows_unlinked(db):
    copy_rows(db, rounded(gaussian(20, DIMENSIONS, seed=3)), first_id=1500)
    # Cleaning up the indexes would link them.
    db.execute("VACUUM (FREEZE, INDEX_CLEANUP off) items")


def live_a_little(db, *further_steps):
    """Leaves built and inserted rows, equal vectors, NULLs, free slots and tombstones.

    From format 2 on, also later centres, a split leaf, an empty one and a vacant region.
    """
    points = rounded(shuffled(clusters(1200, DIMENSIONS, count=5)))
    points[::40] = points[1]
    points[7] = 0
    points[1100:, 0] += 100
    create_table(db, DIMENSIONS)
    copy_rows(db, points[:1100])
    create_indexes(db)
    copy_rows(db, points[1100:], first_id=1100)
    for step in further_steps:
        step(db)
    db.execute("INSERT INTO items (id) SELECT generate_series(1200, 1204)")
    db.execute("INSERT INTO items (id) SELECT generate_series(2000, 62000)")
    for deleted in ("abs(id) % 20 = 3 OR id >= 2000", "id % 200 = 5"):
        db.execute(f"DELETE FROM items WHERE {deleted}")
        db.execute("VACUUM (FREEZE, INDEX_CLEANUP on) items")


def assert_indexes_sound(db, points):
    for index, (metric, _) in INDEXES.items():
        verify(db, index)
        assert stats(db, index)["rows"] == scalar(db, "SELECT count(*) FROM items")
        assert_good_answers(db, queries_near(points), metric=metric)


def portable_pages(path):
    """Without LSNs, which would lie in the future of the cluster that loads the file."""
    pages = np.fromfile(path, np.uint8).reshape(-1, 8192)
    pages[:, :8] = 0
    return pages.tobytes()


def install_files(server, archive):
    """Creates the fixture's relations empty, and puts the saved files in their place."""
    with tarfile.open(archive) as files:
        with server.connect() as db:
            create_table(db, DIMENSIONS)
            create_indexes(db)
            if KEYED_INDEX in files.getnames():
                create_keyed_index(db)
            paths = {name: relation_file(server, db, name) for name in files.getnames()}
        server.stop()
        for relation, path in paths.items():
            path.write_bytes(files.extractfile(relation).read())
    # Clearing the LSNs spoilt the checksums.
    server.run("pg_checksums", "--disable", "--no-sync", server.data)
    server.start()


def main():
    with start_server() as server, server.connect() as db:
        live_a_little(db, merge_and_learn)
        leave_rows_unlinked(db)
        db.execute("CHECKPOINT")
        archive = FOLDER / f"format-{stats(db, 'by_l2')['format_version']}.tar.xz"
        with tarfile.open(archive, "w:xz") as files:
            for relation in ("items", *INDEXES, KEYED_INDEX):
                pages = portable_pages(relation_file(server, db, relation))
                member = tarfile.TarInfo(relation)
                member.size = len(pages)
                files.addfile(member, io.BytesIO(pages))
    print(f"Wrote {archive}")


if __name__ == "__main__":
    main()
