\echo Use "ALTER EXTENSION pgdisk UPDATE" to load this file. \quit

-- Its result gains a column, which CREATE OR REPLACE does not allow.
DROP FUNCTION diskann_recall(regclass, int, int, int[]);
CREATE FUNCTION diskann_recall(
    index regclass,
    k int DEFAULT 10,
    samples int DEFAULT 100,
    l_values int[] DEFAULT '{0,10,20,40,80,160}')
    RETURNS TABLE (
        l_value_is int, recall float8, index_ms float8, exact_ms float8, self_recall float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION diskann_recall(regclass, int, int, int[]) IS
    'measure the recall and latency of a diskann index against exact search';
