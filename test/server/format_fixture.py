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
from vectors import clusters, queries_near, shuffled

FOLDER = Path(__file__).parents[1] / "fixtures"
DIMENSIONS = 8

# Between them: both codebooks, both placements of records, and every metric.
INDEXES = {
    "by_l2": ("l2", {"product_quantized": "on", "update_combining": "off"}),
    "by_cosine": ("cosine", {"product_quantized": "off", "update_combining": "on"}),
    "by_ip": ("ip", {"product_quantized": "off", "update_combining": "off"}),
}
RELATIONS = ["items", *INDEXES]


def create_indexes(db):
    for index, (metric, options) in INDEXES.items():
        create_index(
            db, f"v vector_{metric}_ops", index=index, max_neighbors=20, alpha=1, **options
        )


def live_a_little(db):
    """Leaves built and inserted rows, equal vectors, NULLs, free slots and tombstones.

    From format 2 on, also later centres, a split leaf, an empty one and a vacant region.
    """
    points = shuffled(clusters(1200, DIMENSIONS, count=5))
    points = np.round(points * 16) / 16  # so that they compress
    points[::40] = points[1]
    points[7] = 0
    points[1100:, 0] += 100
    create_table(db, DIMENSIONS)
    copy_rows(db, points[:1100])
    create_indexes(db)
    copy_rows(db, points[1100:], first_id=1100)
    db.execute("INSERT INTO items (id) SELECT generate_series(1200, 1204)")
    db.execute("INSERT INTO items (id) SELECT generate_series(2000, 62000)")
    for deleted in ("id % 20 = 3 OR id >= 2000", "id % 200 = 5"):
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
    with server.connect() as db:
        create_table(db, DIMENSIONS)
        create_indexes(db)
        paths = {relation: relation_file(server, db, relation) for relation in RELATIONS}
    server.stop()
    with tarfile.open(archive) as files:
        for relation, path in paths.items():
            path.write_bytes(files.extractfile(relation).read())
    # Clearing the LSNs spoilt the checksums.
    server.run("pg_checksums", "--disable", "--no-sync", server.data)
    server.start()


def main():
    with start_server() as server, server.connect() as db:
        live_a_little(db)
        db.execute("CHECKPOINT")
        archive = FOLDER / f"format-{stats(db, 'by_l2')['format_version']}.tar.xz"
        with tarfile.open(archive, "w:xz") as files:
            for relation in RELATIONS:
                pages = portable_pages(relation_file(server, db, relation))
                member = tarfile.TarInfo(relation)
                member.size = len(pages)
                files.addfile(member, io.BytesIO(pages))
    print(f"Wrote {archive}")


if __name__ == "__main__":
    main()
