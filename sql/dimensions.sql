SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS pgdisk CASCADE;
RESET client_min_messages;

CREATE DOMAIN any_vector AS vector;
CREATE DOMAIN triple AS vector(3);
CREATE DOMAIN nested_triple AS triple;
CREATE TABLE items (id int, bare vector, half halfvec, loose any_vector, fixed nested_triple);
INSERT INTO items VALUES (1, '[1,2,3]', '[1,2,3]', '[1,2,3]', '[1,2,3]'), (2, '[1,2]', NULL, NULL, '[0,0,1]');

-- No declared dimension
CREATE INDEX ON items USING diskann (bare vector_l2_ops);
\echo :LAST_ERROR_SQLSTATE
CREATE INDEX ON items USING diskann (half halfvec_l2_ops);
CREATE INDEX ON items USING diskann (loose vector_l2_ops);
CREATE INDEX ON items USING diskann (l2_normalize(fixed) vector_l2_ops);

-- Declared by a domain or a cast
CREATE INDEX by_domain ON items USING diskann (fixed vector_l2_ops);
CREATE INDEX by_cast ON items USING diskann ((bare::halfvec(3)) halfvec_l2_ops) WHERE vector_dims(bare) = 3;
SELECT dimensions, rows FROM diskann_stats('by_domain');
SELECT dimensions, rows FROM diskann_stats('by_cast');

-- A query of another dimension
SET enable_seqscan = off;
SELECT id FROM items ORDER BY fixed <-> '[0,0,0]' LIMIT 2;
SELECT id FROM items ORDER BY fixed <-> '[0,0]' LIMIT 2;
\echo :LAST_ERROR_SQLSTATE
SELECT id FROM items WHERE vector_dims(bare) = 3 ORDER BY bare::halfvec(3) <-> '[0,0,0,0]' LIMIT 2;

-- A row of another dimension, behind a declaration that nothing enforced
CREATE TABLE mixed (v vector);
INSERT INTO mixed VALUES ('[1,2]');
UPDATE pg_attribute SET atttypmod = 3 WHERE attrelid = 'mixed'::regclass AND attname = 'v';
CREATE INDEX ON mixed USING diskann (v vector_l2_ops);
CREATE TABLE declared (v vector(3));
CREATE INDEX ON declared USING diskann (v vector_l2_ops);
INSERT INTO declared TABLE mixed;

-- The server keeps the index when a column loses its dimension
ALTER TABLE declared ALTER v TYPE vector;
SELECT count(*) FROM declared;
INSERT INTO declared VALUES ('[1,2]');
INSERT INTO declared VALUES ('[1,2,3]');
REINDEX TABLE declared;
DELETE FROM declared;
ALTER TABLE declared ALTER v TYPE vector(2);
INSERT INTO declared VALUES ('[1,2]');
SELECT dimensions, rows FROM diskann_stats('declared_v_idx');

-- The smallest and the largest dimension, built and inserted
CREATE TABLE extremes (id int, narrow vector(1), wide vector(16000));
CREATE VIEW source AS
    SELECT id, ARRAY[id]::vector AS narrow, array_fill(id, ARRAY[16000])::vector AS wide
    FROM generate_series(1, 6) id;
INSERT INTO extremes SELECT * FROM source WHERE id % 2 = 0;
CREATE INDEX ON extremes USING diskann (narrow vector_l2_ops);
CREATE INDEX ON extremes USING diskann (wide vector_l2_ops);
INSERT INTO extremes SELECT * FROM source WHERE id % 2 = 1;
SELECT ARRAY(SELECT id FROM extremes ORDER BY narrow <-> '[9]' LIMIT 9);
SELECT ARRAY(SELECT id FROM extremes ORDER BY wide <-> (SELECT wide FROM extremes WHERE id = 1) LIMIT 9);

DROP VIEW source;
DROP TABLE items, mixed, declared, extremes;
DROP DOMAIN any_vector, nested_triple, triple;
