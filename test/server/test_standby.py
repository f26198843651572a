"""A hot standby, which checks every replayed page against the primary's image of it."""

import psycopg
import pytest

from exact import assert_sound
from servers import wait_until
from tables import copy_rows, indexed_table, scalar, stats, verify
from vectors import clusters, shuffled
from workload import Workload, workload_table

pytestmark = pytest.mark.both_ways

POINTS = shuffled(clusters(2000))

# Of the header, replay may set the LSN and the checksum differently.
PAGE_DIGESTS = """
    SELECT array_agg(md5(substr(get_raw_page('ann', block), 25)) ORDER BY block)
    FROM generate_series(0, pg_relation_size('ann') / 8192 - 1) block
    WHERE get_raw_page('ann', block) <> ('\\x' || repeat('00', 8192))::bytea
"""


@pytest.fixture
def primary(new_server):
    return new_server({"wal_consistency_checking": "generic", "wal_keep_size": "1GB"})


@pytest.fixture
def standby(primary):
    # With no feedback, the primary reuses slots as soon as it can; replay waits for queries.
    with primary.standby({"max_standby_streaming_delay": -1}) as cluster:
        yield cluster


def catch_up(writer, reader):
    writer.execute("CHECKPOINT")  # flushes VACUUM's records, which no commit does
    position = scalar(writer, "SELECT pg_current_wal_flush_lsn()")
    wait_until(lambda: scalar(reader, "SELECT pg_last_wal_replay_lsn() >= %s", [position]))


def assert_same_and_sound(writer, reader):
    catch_up(writer, reader)
    reader.execute("SELECT pg_wal_replay_pause()")
    wait_until(lambda: scalar(reader, "SELECT pg_get_wal_replay_pause_state()") == "paused")
    assert scalar(reader, PAGE_DIGESTS) == scalar(writer, PAGE_DIGESTS)
    assert_sound(reader, POINTS)
    reader.execute("SELECT pg_wal_replay_resume()")


def test_standby_answers_while_it_replays(primary, standby):
    with primary.connect() as writer, standby.connect() as reader:
        writer.execute("CREATE EXTENSION pageinspect")
        workload_table(writer, POINTS)
        assert_same_and_sound(writer, reader)

        with (
            Workload(standby, POINTS, readers=2) as reads,
            Workload(primary, POINTS, writers=2, vacuums=1) as writes,
        ):
            for _ in range(3):
                writes.wait_for(writers=100, vacuums=2)
                reads.wait_for(readers=20)
                verify(reader)
        assert reads.mean_recall() >= 0.95
        assert_same_and_sound(writer, reader)

        writer.execute("REINDEX INDEX CONCURRENTLY ann")
        assert_same_and_sound(writer, reader)

        # This adds a centre, splits leaves of the row table, and then empties leaves and regions.
        copy_rows(writer, POINTS + 1000, first_id=10**8)
        assert_same_and_sound(writer, reader)
        writer.execute("DELETE FROM items WHERE id >= 10^8")
        writer.execute("VACUUM items")
        assert_same_and_sound(writer, reader)

        writer.execute("TRUNCATE items")
        copy_rows(writer, POINTS[:300])
        assert_same_and_sound(writer, reader)


def test_standby_promoted_in_mid_stream_takes_writes(primary, standby):
    with primary.connect() as writer, standby.connect() as reader:
        workload_table(writer, POINTS)
        catch_up(writer, reader)
        with Workload(primary, POINTS, writers=4, vacuums=1) as load:
            load.wait_for(writers=100, vacuums=2)
            # Not pg_promote(), whose snapshot would conflict with the replay of VACUUM.
            standby.run("pg_ctl", "promote", "--wait", "--pgdata", standby.data)
        assert not scalar(reader, "SELECT pg_is_in_recovery()")
        assert_sound(reader, POINTS)

        with Workload(standby, POINTS, seed=1, writers=2, vacuums=1) as load:
            load.wait_for(writers=50, vacuums=2)
        assert_sound(reader, POINTS)


def test_what_the_primary_learns_is_replayed(primary, standby):
    learn = "SELECT diskann_learn('ann', ARRAY(SELECT v FROM items LIMIT 50))"
    with primary.connect() as writer, standby.connect() as reader:
        writer.execute("CREATE EXTENSION pageinspect")
        indexed_table(writer, clusters(2500), metric="ip")
        writer.execute(learn)
        catch_up(writer, reader)
        assert scalar(reader, PAGE_DIGESTS) == scalar(writer, PAGE_DIGESTS)
        assert stats(reader)["learned_edges"] > 0
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction, match="during recovery"):
            reader.execute(learn)
