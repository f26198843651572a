SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS pgdisk CASCADE;
RESET client_min_messages;

SET enable_seqscan = off;
CREATE FUNCTION points(first int, last int) RETURNS TABLE (id int, v vector) LANGUAGE sql AS
    $$ SELECT id, ARRAY[sin(id), cos(id * 3), sin(id * 7), cos(id * 11)]::vector FROM generate_series(first, last) id $$;

-- Verifies the index, and counts its rows twice: as stored, and as a scan returns them.
CREATE FUNCTION census(OUT stored bigint, OUT returned bigint) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM diskann_verify('ann'::text::regclass);
    stored := (diskann_stats('ann'::text::regclass)).rows;
    returned := count(*) FROM (SELECT FROM items ORDER BY v <-> '[0,0,0,0]' LIMIT 100000) s;
END $$;

-- A temporary table, larger than its buffers. No other session can keep its dead rows alive.
SET temp_buffers = 100;
CREATE TEMP TABLE items (id int, v vector(4));
CREATE INDEX ann ON items USING diskann (v vector_l2_ops);
SELECT * FROM census();
INSERT INTO items SELECT * FROM points(1, 3000);
INSERT INTO items VALUES (0, NULL);
SELECT * FROM census();

-- VACUUM forgets dead rows, and new rows take their room
SELECT pg_relation_size('ann') AS size_before \gset
DELETE FROM items WHERE id % 2 = 0;
SELECT * FROM census();
VACUUM items;
SELECT * FROM census();
SELECT reltuples FROM pg_class WHERE oid = 'ann'::regclass;
INSERT INTO items SELECT * FROM points(3001, 4400);
SELECT * FROM census();
SELECT pg_relation_size('ann') <= :size_before * 1.02 AS room_reused;

-- With nothing to do, it leaves the statistics alone
ANALYZE items;
VACUUM items;
SELECT reltuples FROM pg_class WHERE oid = 'ann'::regclass;

DELETE FROM items;
VACUUM items;
SELECT * FROM census();
INSERT INTO items SELECT * FROM points(1, 10);
SELECT * FROM census();
DROP TABLE items;

-- Everything that gives an index a new file
CREATE UNLOGGED TABLE items (id int, v vector(4));
INSERT INTO items SELECT * FROM points(1, 500);
CREATE INDEX CONCURRENTLY ann ON items USING diskann (v vector_l2_ops);
SELECT * FROM census();
SELECT pg_relation_size('ann', 'init') > 0 AS has_init_fork;
ALTER TABLE items SET LOGGED;
INSERT INTO items SELECT * FROM points(501, 600);
SELECT * FROM census();
REINDEX INDEX CONCURRENTLY ann;
SELECT * FROM census();
VACUUM FULL items;
SELECT * FROM census();
BEGIN;
TRUNCATE items;
INSERT INTO items SELECT * FROM points(1, 5);
SELECT * FROM census();
TRUNCATE items;
INSERT INTO items SELECT * FROM points(1, 7);
SELECT * FROM census();
ROLLBACK;
INSERT INTO items SELECT * FROM points(601, 700);
SELECT * FROM census();

-- Parallel VACUUM. Aborted rows are dead whatever other sessions do.
CREATE INDEX ON items USING diskann (v vector_cosine_ops);
BEGIN;
INSERT INTO items SELECT * FROM points(701, 1000);
ROLLBACK;
SET min_parallel_index_scan_size = 0;
VACUUM (PARALLEL 2, INDEX_CLEANUP on) items;
SELECT * FROM census();

DROP TABLE items;
DROP FUNCTION points, census;
