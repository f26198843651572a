SET client_min_messages = warning;
DROP EXTENSION IF EXISTS vector CASCADE;

-- Another extension has taken the access method's name
BEGIN;
CREATE ACCESS METHOD diskann TYPE INDEX HANDLER bthandler;
\set SHOW_CONTEXT never
CREATE EXTENSION pgdisk CASCADE;
\echo :LAST_ERROR_SQLSTATE
ROLLBACK;

-- What Azure's clients send
BEGIN;
CREATE EXTENSION IF NOT EXISTS pg_diskann CASCADE;
SELECT extname FROM pg_extension WHERE extname <> 'plpgsql' ORDER BY extname COLLATE "C";
ROLLBACK;

-- pgvector in a schema off the search path, and both extensions moved afterwards
BEGIN;
CREATE SCHEMA "Vector Types";
CREATE SCHEMA moved;
CREATE EXTENSION vector SCHEMA "Vector Types";
CREATE EXTENSION pgdisk;
CREATE TABLE items (id int, v "Vector Types".vector(2));
INSERT INTO items VALUES (1, '[3,0]'), (2, '[1,0]'), (3, '[2,0]');
CREATE INDEX ann ON items USING diskann (v vector_l2_ops);
ALTER EXTENSION vector SET SCHEMA moved;
ALTER EXTENSION pgdisk SET SCHEMA moved;
SET LOCAL enable_seqscan = off;
SELECT id FROM items ORDER BY v OPERATOR(moved.<->) '[0,0]' LIMIT 3;
SELECT pg_stat_get_xact_numscans('ann'::regclass) AS scans, rows FROM moved.diskann_stats('ann');
ROLLBACK;
