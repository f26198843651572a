SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS pgdisk CASCADE;
RESET client_min_messages;

SELECT opcname, amvalidate(c.oid)
FROM pg_opclass c JOIN pg_am a ON a.oid = opcmethod WHERE amname = 'diskann' ORDER BY opcname;

-- Faulty operator classes
BEGIN;
CREATE OPERATOR CLASS wrong_strategy FOR TYPE vector USING diskann AS
    OPERATOR 1 <=> FOR ORDER BY float_ops;
CREATE OPERATOR CLASS wrong_sort FOR TYPE vector USING diskann AS
    OPERATOR 1 <-> FOR ORDER BY integer_ops;
CREATE OPERATOR CLASS wrong_operands FOR TYPE vector USING diskann AS
    OPERATOR 1 <-> (halfvec, halfvec) FOR ORDER BY float_ops;
CREATE OPERATOR CLASS wrong_count FOR TYPE vector USING diskann AS
    OPERATOR 1 <-> FOR ORDER BY float_ops, OPERATOR 2 <=> FOR ORDER BY float_ops;
CREATE OPERATOR CLASS wrong_type FOR TYPE sparsevec USING diskann AS
    OPERATOR 1 <-> FOR ORDER BY float_ops;
SELECT opcname, amvalidate(oid) FROM pg_opclass WHERE opcname ~ '^wrong_' ORDER BY opcname;
CREATE TABLE sparse (v sparsevec(3));
CREATE INDEX ON sparse USING diskann (v wrong_type);
ROLLBACK;

-- What the access method does not offer
CREATE TABLE items (id int, v vector(3), w vector(3));
CREATE UNIQUE INDEX ON items USING diskann (v vector_l2_ops);
CREATE INDEX ON items USING diskann (v vector_l2_ops, w vector_l2_ops);
CREATE INDEX ON items USING diskann (v vector_l2_ops) INCLUDE (id);
CREATE INDEX ON items USING diskann (v);

SELECT phase, pg_indexam_progress_phasename(oid, phase)
FROM pg_am, generate_series(1, 6) phase WHERE amname = 'diskann' ORDER BY phase;

DROP TABLE items;
