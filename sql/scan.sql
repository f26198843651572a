SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS pgdisk CASCADE;
RESET client_min_messages;

-- Each limit exceeds the rows there are, so that every result is exact.
SET enable_seqscan = off;
CREATE TABLE items (id int, note text, v vector(3), h halfvec(3) GENERATED ALWAYS AS (v::halfvec(3)) STORED);
INSERT INTO items (id, v) VALUES (1, '[1,1,1]'), (2, '[9,1,0]'), (3, '[0,0,0]'), (4, NULL);
CREATE INDEX v_l2 ON items USING diskann (v vector_l2_ops);
CREATE INDEX v_cosine ON items USING diskann (v vector_cosine_ops);
CREATE INDEX v_ip ON items USING diskann (v vector_ip_ops);
CREATE INDEX h_l2 ON items USING diskann (h halfvec_l2_ops);
CREATE INDEX h_cosine ON items USING diskann (h halfvec_cosine_ops);
CREATE INDEX h_ip ON items USING diskann (h halfvec_ip_ops);
INSERT INTO items (id, v) VALUES (5, '[2,3,7]'), (6, '[-1,-2,-2]');

-- Every operator class, with NULLs and zero vectors. Each index is scanned once.
BEGIN;
SELECT format('SELECT ARRAY(SELECT id FROM items ORDER BY %s %s ''[1,2,3]'' LIMIT 9)', col, op)
FROM unnest(ARRAY['v', 'h']) col, unnest(ARRAY['<->', '<=>', '<#>']) op ORDER BY col, op COLLATE "C" \gexec
SELECT array_agg(pg_stat_get_xact_numscans(indexrelid)) AS scans FROM pg_index WHERE indrelid = 'items'::regclass;
COMMIT;

-- Rescans, with NULL, zero and short-header queries among them
SELECT q.id, cardinality(found), CASE WHEN q.v IS NOT NULL THEN found[1] END AS first
FROM items q, LATERAL (SELECT ARRAY(SELECT id FROM items ORDER BY v <-> q.v LIMIT 9)) s (found)
ORDER BY q.id;

-- A cursor keeps its snapshot, and outlives errors in other scans
BEGIN;
DECLARE walk CURSOR FOR SELECT id FROM items ORDER BY v <-> '[1,2,3]';
FETCH 2 FROM walk;
SAVEPOINT attempt;
SELECT id FROM items ORDER BY v <-> '[1]' LIMIT 1;
ROLLBACK TO attempt;
DELETE FROM items WHERE id = 5;
FETCH ALL FROM walk;
ROLLBACK;
DROP TABLE items;

-- With no limit, the order of these toasted rows comes from the table: through HOT chains, past
-- dead rows and through an index expression.
SET enable_sort = off;
CREATE TABLE twins (id int, note text, v vector(2000)) WITH (fillfactor = 20);
INSERT INTO twins
    SELECT id, '', (array_fill(1::real, ARRAY[1999]) || (0.5 + id * 7 % 20 * 1e-6)::real)::vector
    FROM generate_series(1, 20) id;
CREATE INDEX ON twins USING diskann (v vector_l2_ops);
CREATE INDEX ON twins USING diskann ((subvector(v, 2, 1999)::vector(1999)) vector_l2_ops);
UPDATE twins SET note = 'updated' WHERE id % 2 = 0;
DELETE FROM twins WHERE id IN (3, 4);
SELECT ARRAY(SELECT id * 7 % 20 FROM twins
    ORDER BY v <-> (array_fill(1::real, ARRAY[1999]) || 0.49::real)::vector);
SELECT rechecks > 0 AS rechecked FROM diskann_last_scan();
SELECT ARRAY(SELECT id * 7 % 20 FROM twins
    ORDER BY subvector(v, 2, 1999)::vector(1999) <-> (array_fill(1::real, ARRAY[1998]) || 0.51::real)::vector);
SELECT rechecks > 0 AS rechecked FROM diskann_last_scan();
DROP TABLE twins;

-- A complete scan that outgrows work_mem, twice over
CREATE TABLE line AS SELECT id, ARRAY[id, 0]::vector(2) AS v FROM generate_series(1, 8000) id;
CREATE INDEX ON line USING diskann (v vector_l2_ops);
SET work_mem = '64kB';
SELECT x, ARRAY(SELECT id FROM line ORDER BY v <-> ARRAY[x, 0]::vector) =
    ARRAY(SELECT generate_series(x, 8001 - x, step)) AS complete_and_sorted
FROM (VALUES (1, 1), (8000, -1)) ends (x, step);
SELECT sequential_passes FROM diskann_last_scan();
DROP TABLE line;
