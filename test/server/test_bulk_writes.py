"""Rows that a statement holds back, merges, the backlog and its worker."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from exact import assert_sound, fetch, nearest
from servers import wait_until
from tables import (
    copy_rows,
    create_index,
    create_table,
    health,
    indexed_table,
    scalar,
    stats,
    verify,
)
from vectors import clusters, literal, shuffled
from workload import Workload, workload_table

POINTS = shuffled(clusters(9000, 16))
BUILT = 4000
SEARCH = {"enable_seqscan": "off"}
WORKERS = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'diskann backlog worker'"


@pytest.fixture(autouse=True)
def in_place(update_combining):
    if update_combining:
        pytest.skip("under update_combining every row is inserted directly")


def stage(db):
    """The points, in a table from which statements can take them."""
    create_table(db, POINTS.shape[1], table="source")
    copy_rows(db, POINTS, table="source")


def add(db, first, end):
    db.execute(f"INSERT INTO items SELECT * FROM source WHERE id >= {first} AND id < {end}")


def nearest_id(db, point):
    return fetch(db, nearest(point, 1), SEARCH)[0][0]


def wait_for_lock(db, other):
    waits = "SELECT count(*) FROM pg_locks WHERE pid = %s AND NOT granted"
    wait_until(lambda: scalar(db, waits, [other.info.backend_pid]))


@pytest.fixture
def built(db):
    indexed_table(db, POINTS[:BUILT])
    stage(db)
    return db


def test_load_of_an_empty_index_logs_little_more_than_a_build(db):
    def wal_of(**options):
        start = scalar(db, "SELECT pg_current_wal_insert_lsn()")
        indexed_table(db, POINTS, **options)
        return scalar(db, "SELECT pg_current_wal_insert_lsn() - %s", [start])

    built_wal = wal_of()
    db.execute("DROP TABLE items")
    # On 19, GenericXLogFinish also logs the zeros of each slot that a merge reserves.
    most = 2 if db.info.server_version >= 190000 else 1.3
    assert wal_of(way="loaded") < most * float(built_wal)
    assert health(db)["unlinked_rows"] == 0
    assert_sound(db, POINTS)


def test_a_trickle_waits_in_the_backlog_until_vacuum(built):
    for row in range(BUILT, BUILT + 20):
        add(built, row, row + 1)
        assert nearest_id(built, POINTS[row]) == row
    assert health(built)["unlinked_rows"] == 20
    verify(built)
    built.execute("VACUUM items")
    assert health(built)["unlinked_rows"] == 0

    built.execute("SET diskann.defer_linking = off")
    add(built, BUILT + 20, BUILT + 40)
    assert health(built)["unlinked_rows"] == 0
    assert_sound(built, POINTS[: BUILT + 40])


def test_a_worker_takes_a_burst_and_then_exits(built, connect):
    with built.transaction():
        # It gives way to this lock, and holds none that the next statement would wait for.
        built.execute("LOCK items IN SHARE MODE")
        for first in range(BUILT, BUILT + 1500, 100):
            add(built, first, first + 100)
        watcher = connect()
        wait_until(lambda: scalar(watcher, WORKERS) > 0)
        built.execute("LOCK items NOWAIT")
        assert health(built)["unlinked_rows"] == 1500
    wait_until(lambda: health(built)["unlinked_rows"] == 0)
    wait_until(lambda: scalar(built, WORKERS) == 0)
    assert scalar(built, "SELECT count(*) FROM pg_locks WHERE locktype = 'page'") == 0
    assert_sound(built, POINTS[: BUILT + 1500])


def test_writers_link_the_backlog_where_no_worker_can_start(new_server):
    with new_server({"max_worker_processes": 0}).connect() as db:
        indexed_table(db, POINTS[:BUILT])
        stage(db)
        for first in range(BUILT, BUILT + 1000, 10):
            add(db, first, first + 10)
        assert 0 < health(db)["unlinked_rows"] <= 256
        assert_sound(db, POINTS[: BUILT + 1000])


@pytest.mark.parametrize("parallel", ["off", "on"])
def test_a_trigger_finds_the_rows_of_its_own_statement(built, parallel):
    built.execute(f"""
        CREATE TABLE seen (id int, found int);
        CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql
        SET enable_seqscan = off SET debug_parallel_query = {parallel} AS $$
        DECLARE
            previous vector := (SELECT v FROM source WHERE id = NEW.id - 1);
            found int := (SELECT id FROM items ORDER BY v <-> previous LIMIT 1);
        BEGIN
            INSERT INTO seen VALUES (NEW.id - 1, found);
            RETURN NEW;
        END $$;
        CREATE TRIGGER look BEFORE INSERT ON items
        FOR EACH ROW WHEN (NEW.id % 100 = 99) EXECUTE FUNCTION look()""")
    add(built, BUILT, BUILT + 500)
    assert built.execute("SELECT count(*), bool_and(id = found) FROM seen").fetchone() == (5, True)


def test_rolled_back_rows_are_never_stored(built):
    built.execute(f"""
        DO $$ BEGIN
            INSERT INTO items SELECT * FROM source WHERE id BETWEEN {BUILT} AND {BUILT + 99};
            BEGIN
                INSERT INTO items SELECT id, 1 / (8000 - id), v
                FROM source WHERE id >= {BUILT + 100};
            EXCEPTION WHEN division_by_zero THEN END;
        END $$""")
    assert stats(built)["rows"] == BUILT + 100
    assert_sound(built, POINTS[: BUILT + 100])


def test_a_statement_fails_if_a_trigger_hides_the_error_of_its_merge(db):
    indexed_table(db, POINTS[:0])
    stage(db)
    db.execute("""
        CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
        BEGIN
            PERFORM set_config('temp_file_limit', '0', true);
            PERFORM id FROM items ORDER BY v <-> NEW.v LIMIT 1;
            RETURN NEW;
        EXCEPTION WHEN configuration_limit_exceeded THEN RETURN NEW;
        END $$;
        CREATE TRIGGER look BEFORE INSERT ON items
        FOR EACH ROW WHEN (NEW.id = 50000) EXECUTE FUNCTION look();
        SET maintenance_work_mem = '1MB'""")
    with pytest.raises(psycopg.errors.TransactionRollback, match="could not store"):
        db.execute(f"""
            INSERT INTO items SELECT n, 0, v + array_fill(n / 1e5, ARRAY[16])::vector
            FROM generate_series(0, 50000) n JOIN source ON id = n % {len(POINTS)} ORDER BY n""")
    db.execute("VACUUM items")
    verify(db)
    assert stats(db)["rows"] == 0


def test_rows_of_a_first_copy_survive_what_follows_it(connect):
    """A session's first COPY loads the library too late for its hook."""
    setup = connect()
    indexed_table(setup, POINTS[:0])
    for follows in ("SAVEPOINT s; TRUNCATE items; ROLLBACK TO s", "REINDEX INDEX ann", "SELECT"):
        db = connect()
        with db.transaction():
            copy_rows(db, POINTS[:300])
            db.execute(follows)
        verify(setup)
        assert stats(setup)["rows"] == 300
        setup.execute("TRUNCATE items")


def test_partitions_share_a_statement(db):
    db.execute("CREATE TABLE items (id int, tag int, v vector(16)) PARTITION BY HASH (id)")
    for n in range(12):
        db.execute(
            f"CREATE TABLE p{n} PARTITION OF items FOR VALUES WITH (MODULUS 12, REMAINDER {n})"
        )
    create_index(db)
    db.execute("SET work_mem = '64kB'")
    copy_rows(db, POINTS)
    db.execute("SELECT diskann_verify(relid) FROM pg_partition_tree('ann') WHERE isleaf")
    assert nearest_id(db, POINTS[-1]) == len(POINTS) - 1


def test_a_load_keeps_within_temp_file_limit(db):
    db.execute("SET temp_file_limit = 0; SET work_mem = '64kB'")
    indexed_table(db, POINTS[:3000], way="loaded")
    db.execute("RESET ALL")
    assert_sound(db, POINTS[:3000])


def test_loads_at_once_make_one_graph(db, connect):
    indexed_table(db, POINTS[:0])
    with ThreadPoolExecutor() as pool:
        loads = [
            pool.submit(copy_rows, connect(), POINTS[first : first + 3000], first_id=first)
            for first in (0, 3000, 6000)
        ]
        for load in loads:
            load.result()
    db.execute("ANALYZE items")
    assert_sound(db, POINTS)


def test_a_cancelled_merge_leaves_nothing_behind(built, connect):
    other = connect()
    reserved = lambda: health(built)["dead_rows"] > 0  # noqa: E731
    with ThreadPoolExecutor() as pool:
        load = pool.submit(copy_rows, other, clusters(150_000, 16, seed=1), first_id=BUILT)
        wait_until(reserved)
        # One row waits for neither the merge nor a VACUUM that waits for it.
        vacuum = pool.submit((vacuumer := connect()).execute, "VACUUM items")
        wait_for_lock(built, vacuumer)
        add(built, BUILT, BUILT + 1)
        other.cancel()
        with pytest.raises(psycopg.errors.QueryCanceled):
            load.result()
        vacuum.result()
    built.execute("VACUUM (INDEX_CLEANUP on) items")
    # The merge's first row may die after the others, and is then not worth a consolidation.
    assert stats(built)["rows"] == BUILT + 1
    assert stats(built)["tombstones"] <= 1
    assert_sound(built, POINTS[: BUILT + 1])


def test_vacuum_waits_for_the_held_rows_of_an_upsert(built, connect):
    """One that loses a race for its key is dead at once, and its TID could be used again."""
    built.execute("ALTER TABLE items ADD PRIMARY KEY (id); DELETE FROM items WHERE id < 100")
    built.execute("SELECT pg_advisory_lock(1)")
    upserter, vacuumer = connect(), connect()
    with ThreadPoolExecutor() as pool:
        upsert = pool.submit(
            upserter.execute,
            f"""INSERT INTO items
                SELECT id, CASE WHEN id > {BUILT} THEN length(pg_advisory_xact_lock(1)::text) END, v
                FROM source WHERE id IN ({BUILT}, {BUILT + 1}) ON CONFLICT DO NOTHING""",
        )
        wait_for_lock(built, upserter)
        vacuum = pool.submit(vacuumer.execute, "VACUUM (INDEX_CLEANUP on) items")
        wait_for_lock(built, vacuumer)
        built.execute(
            f"INSERT INTO items VALUES (0, 0, {literal(POINTS[0])}) ON CONFLICT DO NOTHING"
        )
        assert nearest_id(built, POINTS[0]) == 0
        built.execute("SELECT pg_advisory_unlock(1)")
        upsert.result()
        vacuum.result()
    verify(built)


def test_a_serializable_reader_conflicts_with_rows_that_were_held(built, connect):
    """The reader searches after the writer's row has reached the index, but before it is stored."""
    built.execute("CREATE TABLE notes (n int); SELECT pg_advisory_lock(1)")
    writer, reader = connect(), connect()
    writer.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM notes")
    with ThreadPoolExecutor() as pool:
        write = pool.submit(
            writer.execute,
            f"""INSERT INTO items SELECT * FROM source WHERE id >= {BUILT}
                AND CASE WHEN id > {BUILT} THEN pg_advisory_xact_lock(1) IS NULL ELSE true END""",
        )
        wait_for_lock(built, writer)
        reader.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL enable_seqscan = off")
        reader.execute(nearest(POINTS[BUILT], 1))
        reader.execute("INSERT INTO notes VALUES (1); COMMIT")
        built.execute("SELECT pg_advisory_unlock(1)")
        with pytest.raises(psycopg.errors.SerializationFailure):
            write.result()
            writer.execute("COMMIT")


def test_merges_and_the_backlog_survive_a_crash_and_reach_a_standby(new_server):
    server = new_server()
    with server.standby() as standby:
        with server.connect() as db:
            indexed_table(db, POINTS[:BUILT], way="loaded")
            stage(db)
            add(db, BUILT, len(POINTS) - 100)
            add(db, len(POINTS) - 100, len(POINTS))
            position = scalar(db, "SELECT pg_current_wal_lsn()")
        with standby.connect() as db:
            wait_until(lambda: scalar(db, "SELECT pg_last_wal_replay_lsn() >= %s", [position]))
            assert health(db)["unlinked_rows"] == 100
            assert nearest_id(db, POINTS[-1]) == len(POINTS) - 1
            assert_sound(db, POINTS)
    server.kill()
    server.start()
    with server.connect() as db:
        assert health(db)["unlinked_rows"] == 100
        assert_sound(db, POINTS)


@pytest.mark.parametrize("crashes", [2, pytest.param(30, marks=pytest.mark.soak)])
def test_loads_beside_writers_readers_vacuum_and_crashes(new_server, crashes):
    server = new_server({"shared_buffers": "4MB", "wal_writer_delay": "1ms", "wal_buffers": "64kB"})
    points = POINTS[:BUILT]
    with server.connect() as db:
        workload_table(db, points)
        db.execute("CREATE INDEX by_tag ON items USING diskann ((abs(id) % 2), v vector_l2_ops)")

    sessions = {"loaders": 2, "writers": 2, "readers": 1, "vacuums": 1, "checkpoints": 1}
    for crash in range(crashes):
        with Workload(server, points, seed=crash, **sessions) as load:
            load.wait_for(loaders=3, writers=20 + crash * 37 % 100, readers=4)
            load.crash_server()
        assert load.mean_recall() >= 0.9
        server.start()
        with server.connect() as db:
            verify(db)
            verify(db, "by_tag")
            db.execute("DELETE FROM items WHERE id < 0")

    with server.connect() as db:
        db.execute("VACUUM (INDEX_CLEANUP on) items")
        assert stats(db)["rows"] == stats(db, "by_tag")["rows"] == len(points)
        assert_sound(db, points)
