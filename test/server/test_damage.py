"""A damaged index gives an error that says where, and what to do: no crash and no hang."""

import contextlib

import numpy as np
import psycopg
import pytest

from exact import FORCE_INDEX, assert_sound, fetch, nearest
from servers import relation_file, start_server
from tables import copy_rows, indexed_table, scalar, stats, verify
from vectors import clusters, shuffled

PAGE_BYTES = 8192
SERVER_HEADER_BYTES = 24
KIND_OFFSET = 28
BODY_OFFSET = 32
ROW_TABLE_KIND = 0x70670001
KEY_COUNT_OFFSET = 10
POINTS = shuffled(clusters(1000))

# (offset in a record, bytes to put there); docs/disk-format.md has the layout.
RECORD_DAMAGE = {
    "kind": (0, b"\xee"),
    "centre": (1, b"\x63"),
    "edge_count": (2, b"\xff\xff"),
    "id": (4, b"\xfe\xff\xff\x7f"),
}


@pytest.fixture(scope="module")
def server():
    """Checksums would catch the damage before the index saw it."""
    with start_server({"ignore_checksum_failure": "on", "statement_timeout": "30s"}) as cluster:
        yield cluster


@contextlib.contextmanager
def index_pages(server, db):
    """The index's pages as a writable array, while the server is down. This closes db."""
    path = relation_file(server, db, "ann")
    server.stop()
    try:
        pages = np.fromfile(path, np.uint8).reshape(-1, PAGE_BYTES)
        yield pages
        pages.tofile(path)
    finally:
        server.start()


def overwrite(page, offset, data):
    page[BODY_OFFSET + offset :][: len(data)] = list(data)


@contextlib.contextmanager
def reports_damage(place):
    with pytest.raises(psycopg.errors.IndexCorrupted, match=place) as raised:
        yield
    assert "REINDEX" in raised.value.diag.message_hint


def search_everything(db):
    return fetch(db, nearest(POINTS[0], 10 * len(POINTS)), FORCE_INDEX)


def search_for_each_row(db):
    for point in POINTS:
        fetch(db, nearest(point), FORCE_INDEX)


@pytest.mark.parametrize("field", RECORD_DAMAGE)
def test_damaged_record(server, connect, db, field):
    indexed_table(db, POINTS, update_combining="off")
    with index_pages(server, db) as pages:
        block = len(pages) // 2
        overwrite(pages[block], *RECORD_DAMAGE[field])

    db = connect()
    db.execute("DELETE FROM items WHERE id % 2 = 0")
    # An exact scan needs only the row table.
    for operation in (verify, search_for_each_row, lambda db: db.execute("VACUUM items")):
        with reports_damage(rf"block {block}\b"):
            operation(db)
    db.execute("REINDEX INDEX ann")
    assert_sound(db, POINTS)


def test_damaged_row_table(server, connect, db):
    indexed_table(db, POINTS)
    with index_pages(server, db) as pages:
        kinds = pages[:, KIND_OFFSET:BODY_OFFSET].copy().view("<u4").ravel()
        block = np.flatnonzero(kinds == ROW_TABLE_KIND)[-1]
        overwrite(pages[block], KEY_COUNT_OFFSET, b"\xff\xff")

    db = connect()
    db.execute("DELETE FROM items WHERE id % 2 = 0")
    for operation in (
        verify,
        search_everything,
        lambda db: db.execute("VACUUM items"),
        lambda db: copy_rows(db, POINTS[:100] + 0.01, first_id=len(POINTS)),
    ):
        with reports_damage(rf"block {block}\b"):
            operation(db)
    db.execute("REINDEX INDEX ann")
    assert_sound(db, POINTS)


@pytest.mark.parametrize("tid", [(1, 0), (2**32 - 1, 1)], ids=["offset", "block"])
def test_invalid_tid_never_reaches_the_table(server, connect, db, tid):
    indexed_table(db, POINTS)
    table_bytes = scalar(db, "SELECT pg_relation_size('items')")
    block, offset = map(int, scalar(db, "SELECT ctid FROM items WHERE id = 555")[1:-1].split(","))
    good, bad = ((b << 16 | o).to_bytes(6, "little") for b, o in ((block, offset), tid))
    with index_pages(server, db) as pages:
        # In its record, where an empty position follows it.
        changed = pages.tobytes().replace(good + bytes(6), bad + bytes(6))
        pages[:] = np.frombuffer(changed, np.uint8).reshape(pages.shape)

    db = connect()
    with reports_damage(r"invalid TID"):
        fetch(db, nearest(POINTS[555]), FORCE_INDEX)
    with reports_damage("ann"):
        verify(db)
    assert scalar(db, "SELECT pg_relation_size('items')") == table_bytes


def test_damaged_metapage(server, connect, db):
    indexed_table(db, POINTS)
    with index_pages(server, db) as pages:
        overwrite(pages[0], 0, b"\xee" * 4)

    db = connect()
    for operation in (verify, stats, search_everything, lambda db: copy_rows(db, POINTS[:1])):
        with reports_damage(r"block 0\b"):
            operation(db)
    db.execute("REINDEX INDEX ann")
    assert_sound(db, POINTS)


def test_verify_notices_a_lost_page(server, connect, db):
    indexed_table(db, POINTS)
    with index_pages(server, db) as pages:
        pages[len(pages) // 2] = 0
    with reports_damage("ann"):
        verify(connect())


def test_verify_names_a_row_that_the_index_lacks(db):
    indexed_table(db, POINTS)
    set_ready = "UPDATE pg_index SET indisready = %s WHERE indexrelid = 'ann'::regclass"
    db.execute(set_ready, [False])
    [(tid,)] = db.execute("INSERT INTO items SELECT -1, 0, v FROM items LIMIT 1 RETURNING ctid")
    db.execute(set_ready, [True])
    with reports_damage(tid.strip("()")):
        verify(db)


@pytest.mark.both_ways
@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(4, 60))]
)
def test_random_damage_never_takes_the_session_down(server, connect, db, seed):
    indexed_table(db, POINTS)
    rng = np.random.default_rng(seed)
    with index_pages(server, db) as pages:
        count = 10 ** (seed % 4 + 1)
        blocks = rng.integers(1, len(pages), size=count)
        offsets = rng.integers(SERVER_HEADER_BYTES, PAGE_BYTES, size=count)
        pages[blocks, offsets] = rng.integers(256, size=count)

    db = connect()
    db.execute("DELETE FROM items WHERE id % 4 = 0")
    operations = [
        *(lambda db, query=query: fetch(db, nearest(query), FORCE_INDEX) for query in POINTS[:20]),
        search_everything,
        verify,
        stats,
        lambda db: copy_rows(db, POINTS[:100] + 0.01, first_id=len(POINTS)),
        lambda db: db.execute("VACUUM items"),
    ]
    table_file = scalar(db, "SELECT pg_relation_filepath('items')")
    for operation in operations:
        try:
            # Class XX: ours, or the heap's complaint about a damaged TID.
            with contextlib.suppress(psycopg.InternalError):
                operation(db)
        except psycopg.errors.UndefinedFile as error:
            # The same complaint, if the TID lies past the table's last segment.
            assert f'"{table_file}.' in str(error)
    db.execute("REINDEX INDEX ann")
    assert_sound(db, POINTS)
