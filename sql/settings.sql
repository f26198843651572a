SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS pgdisk CASCADE;
RESET client_min_messages;

LOAD 'pgdisk';
SELECT name, setting FROM pg_settings WHERE name LIKE 'diskann.%' ORDER BY name COLLATE "C";

SET diskann.l_value_is = '100.0';
SHOW diskann.l_value_is;
SET diskann.l_value_is = 10;
SET diskann.l_value_is = 10000;
SET diskann.l_value_is = 0;
SET diskann.l_value_is = 9;
SET diskann.l_value_is = 10001;
SET diskann.beam_width = 0;
SET diskann.beam_width = 65;
SET diskann.iterative_search = 'Strict_Order';
SHOW diskann.iterative_search;
SET diskann.iterative_search = 'sometimes';
SET diskann.io_method = 'mmap';
SET diskann.l_value = 10;

CREATE TABLE items AS
    SELECT id, ARRAY[sin(id), cos(id * 3), sin(id * 7)]::vector(3) AS v FROM generate_series(1, 5000) id;
CREATE INDEX ann ON items USING diskann (v vector_l2_ops);
CREATE VIEW nearest AS SELECT id FROM items WHERE id % 5 = 0 ORDER BY v <-> '[0.1,0.2,0.3]' LIMIT 100;
SET enable_seqscan = off;
SET diskann.l_value_is = 10;

-- Only "off" cuts a result short
SET diskann.iterative_search = off;
SELECT count(*) < 100 AS is_short FROM nearest;
SET diskann.iterative_search = strict_order;
SELECT count(*) FROM nearest;
RESET diskann.iterative_search;
SELECT count(*) FROM nearest;

-- Every way to read gives whole results. From version 17 on, a new index starts out of memory.
SET diskann.beam_width = 64;
SELECT format('SET diskann.io_method = %s', method), 'REINDEX INDEX ann',
    'SELECT count(DISTINCT id) FROM nearest'
FROM unnest(ARRAY['aio', 'io_uring', 'fadvise']) method \gexec

DROP VIEW nearest;
DROP TABLE items;
