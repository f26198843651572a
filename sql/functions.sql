SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS pgdisk CASCADE;
RESET client_min_messages;

SELECT * FROM diskann_last_scan();

CREATE TABLE items WITH (autovacuum_enabled = off) AS
    SELECT id, ARRAY[sin(id), cos(id * 3), sin(id * 7)]::vector(3) AS v FROM generate_series(1, 1000) id;
INSERT INTO items VALUES (1001, NULL), (1002, '[0,0,0]');
CREATE INDEX ann ON items USING diskann (v vector_cosine_ops);

SELECT format_version, dimensions, rows, rows_outside_graph, nodes, tombstones FROM diskann_stats('ann');
SELECT mean_degree BETWEEN 1 AND max_neighbors AS degree_in_range,
    abs(bytes_per_row * rows - pg_relation_size('ann')) < 1 AS bytes_add_up
FROM diskann_stats('ann');

SELECT diskann_prewarm('ann', 0) AS none, diskann_prewarm('ann', 3 * 8192 + 1) AS three,
    diskann_prewarm('ann') BETWEEN 4 AND pg_relation_size('ann') / 8192 AS many,
    diskann_prewarm(NULL) IS NULL AS no_index;
SELECT diskann_prewarm('ann', -1);

-- Each page that a scan reads is one fetch in the statistics, however often the scan is repeated
SET enable_seqscan = off;
CREATE FUNCTION fetches_match() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    before bigint := pg_stat_get_xact_blocks_fetched('ann'::regclass);
BEGIN
    PERFORM id FROM items ORDER BY v <=> '[1,2,3]' LIMIT 5;
    RETURN hops > 0 AND pages_read = pg_stat_get_xact_blocks_fetched('ann'::regclass) - before
        FROM diskann_last_scan();
END $$;
SELECT fetches_match() IS NOT NULL AS planned;
SELECT bool_and(fetches_match()) FROM generate_series(1, 4);

-- EXPLAIN ANALYZE shows the same counts where the server lets it
CREATE FUNCTION explained_hops() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) SELECT id FROM items ORDER BY v <=> ''[1,2,3]'' LIMIT 5' INTO plan;
    RETURN jsonb_path_query_first(plan, '$.**.Hops');
END $$;
SELECT coalesce(explained_hops(), -1) AS explained \gset
SELECT :explained = CASE WHEN current_setting('server_version_num')::int >= 180000 THEN hops ELSE -1 END AS same
FROM diskann_last_scan();

-- diskann_verify finds a row that went into the table behind the index's back
SELECT diskann_verify('ann');
CREATE TEMP TABLE few (id int PRIMARY KEY, v vector(2));
CREATE INDEX few_ann ON few USING diskann (v vector_l2_ops) WHERE id > 0;
INSERT INTO few VALUES (1, '[1,1]'), (0, '[0,0]');
SELECT diskann_verify('few_ann');
UPDATE pg_index SET indisready = false WHERE indexrelid = 'few_ann'::regclass;
INSERT INTO few VALUES (2, '[2,2]');
SELECT diskann_verify('few_ann');
\echo :LAST_ERROR_SQLSTATE

-- and one that left it so, once its TID is used again
DELETE FROM few;
VACUUM few;
UPDATE pg_index SET indisready = true WHERE indexrelid = 'few_ann'::regclass;
INSERT INTO few VALUES (3, '[3,3]');
SELECT diskann_verify('few_ann');
REINDEX INDEX few_ann;
SELECT diskann_verify('few_ann');

-- Relations that are no usable diskann index
CREATE INDEX by_id ON items (id);
CREATE TABLE parted (id int, v vector(2)) PARTITION BY HASH (id);
CREATE INDEX parted_ann ON parted USING diskann (v vector_l2_ops);
UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'few_ann'::regclass;
SELECT diskann_stats('items');
SELECT diskann_stats(0);
SELECT diskann_prewarm('by_id');
SELECT diskann_verify('parted_ann');
SELECT diskann_verify('few_ann');

DROP TABLE items, few, parted;
DROP FUNCTION fetches_match, explained_hops;
