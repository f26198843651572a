SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS pgdisk CASCADE;
RESET client_min_messages;

CREATE TABLE items (v vector(8));
CREATE INDEX ann ON items USING diskann (v vector_l2_ops);
CREATE VIEW in_force AS
    SELECT max_neighbors, l_value_ib, alpha, update_combining FROM diskann_stats('ann'::text::regclass);
TABLE in_force;

-- Options take effect at the next build
ALTER INDEX ann SET (max_neighbors = 20, l_value_ib = 500, alpha = 1.5);
TABLE in_force;
REINDEX INDEX ann;
TABLE in_force;

-- The ends of each range
ALTER INDEX ann SET (max_neighbors = 1538, l_value_ib = 10, alpha = 1, product_quantized = 'True',
    pq_param_num_chunks = 8000, pq_param_training_samples = 1000000);
ALTER INDEX ann SET (max_neighbors = 0);
ALTER INDEX ann SET (max_neighbors = 19);
ALTER INDEX ann SET (max_neighbors = 1539);
ALTER INDEX ann SET (l_value_ib = 9);
ALTER INDEX ann SET (l_value_ib = 501);
ALTER INDEX ann SET (alpha = 0.9);
ALTER INDEX ann SET (alpha = 2.1);
ALTER INDEX ann SET (pq_param_num_chunks = 8001);
ALTER INDEX ann SET (pq_param_training_samples = 1000001);
ALTER INDEX ann SET (product_quantized = 'perhaps');

-- pgvector's names get a hint
ALTER INDEX ann SET (m = 16);
CREATE INDEX ON items USING diskann (v vector_l2_ops) WITH (alpha = 1, ef_construction = 64);
CREATE INDEX ON items USING diskann (v vector_l2_ops) WITH (lists = 100);

-- Upper bounds that cannot fit a page are reduced, and defaults silently so
CREATE TABLE wide (v vector(16000));
CREATE INDEX ON wide USING diskann (v vector_l2_ops);
CREATE INDEX ON wide USING diskann (v vector_l2_ops) WITH (update_combining = on);
\set VERBOSITY sqlstate
CREATE INDEX many_edges ON wide USING diskann (v vector_l2_ops) WITH (max_neighbors = 1538);
CREATE INDEX long_codes ON wide USING diskann (v vector_l2_ops) WITH (pq_param_num_chunks = 8000);
\set VERBOSITY default
SELECT max_neighbors < 1538 AS reduced FROM diskann_stats('many_edges');
SELECT pq_chunks < 8000 AS reduced FROM diskann_stats('long_codes');
SELECT reloptions FROM pg_class WHERE oid = 'many_edges'::regclass;

DROP VIEW in_force;
DROP TABLE items, wide;
