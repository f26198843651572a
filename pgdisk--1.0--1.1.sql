\echo Use "ALTER EXTENSION pgdisk UPDATE" to load this file. \quit

-- It gains arguments and a column, which CREATE OR REPLACE does not allow.
DROP FUNCTION diskann_recall(regclass, int, int, int[]);
CREATE FUNCTION diskann_recall(
    index regclass,
    k int DEFAULT 10,
    samples int DEFAULT 100,
    l_values int[] DEFAULT '{0,10,20,40,80,160}',
    queries anyarray DEFAULT NULL::pg_catalog.text[],
    filter text DEFAULT NULL)
    RETURNS TABLE (
        l_value_is int, recall float8, index_ms float8, exact_ms float8, self_recall float8)
    AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION diskann_recall(regclass, int, int, int[], anyarray, text) IS
    'measure the recall and latency of a diskann index against exact search';

-- So does this one's.
DROP FUNCTION diskann_stats(regclass);
CREATE FUNCTION diskann_stats(
    index regclass,
    OUT format_version int,
    OUT dimensions int,
    OUT rows bigint,
    OUT rows_outside_graph bigint,
    OUT nodes bigint,
    OUT tombstones bigint,
    OUT free_slots bigint,
    OUT mean_degree float8,
    OUT bytes_per_row float8,
    OUT max_neighbors int,
    OUT l_value_ib int,
    OUT alpha float4,
    OUT product_quantized boolean,
    OUT pq_chunks int,
    OUT vector_bits int,
    OUT slots_per_page int,
    OUT update_combining boolean,
    OUT keys bigint,
    OUT learned_edges bigint,
    OUT sample_queries bigint,
    OUT unlinked_rows bigint)
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION diskann_stats(regclass) IS 'contents and parameters of a diskann index';

-- A type can be a key if its equality is here. The class takes any, so that the index itself can
-- say what to write in place of another.
CREATE OPERATOR CLASS key_ops DEFAULT FOR TYPE pg_catalog.anyelement USING diskann AS
    OPERATOR 4 pg_catalog.= (pg_catalog.int2, pg_catalog.int2),
    OPERATOR 4 pg_catalog.= (pg_catalog.int2, pg_catalog.int4),
    OPERATOR 4 pg_catalog.= (pg_catalog.int2, pg_catalog.int8),
    OPERATOR 4 pg_catalog.= (pg_catalog.int4, pg_catalog.int2),
    OPERATOR 4 pg_catalog.= (pg_catalog.int4, pg_catalog.int4),
    OPERATOR 4 pg_catalog.= (pg_catalog.int4, pg_catalog.int8),
    OPERATOR 4 pg_catalog.= (pg_catalog.int8, pg_catalog.int2),
    OPERATOR 4 pg_catalog.= (pg_catalog.int8, pg_catalog.int4),
    OPERATOR 4 pg_catalog.= (pg_catalog.int8, pg_catalog.int8),
    OPERATOR 4 pg_catalog.= (pg_catalog.text, pg_catalog.text),
    OPERATOR 4 pg_catalog.= (pg_catalog.bpchar, pg_catalog.bpchar),
    OPERATOR 4 pg_catalog.= (pg_catalog.bytea, pg_catalog.bytea),
    OPERATOR 4 pg_catalog.= (pg_catalog.uuid, pg_catalog.uuid),
    OPERATOR 4 pg_catalog.= (pg_catalog.bool, pg_catalog.bool),
    OPERATOR 4 pg_catalog.= (pg_catalog.date, pg_catalog.date),
    OPERATOR 4 pg_catalog.= (pg_catalog.timestamp, pg_catalog.timestamp),
    OPERATOR 4 pg_catalog.= (pg_catalog.timestamptz, pg_catalog.timestamptz),
    OPERATOR 4 pg_catalog.= (pg_catalog.numeric, pg_catalog.numeric),
    OPERATOR 4 pg_catalog.= (pg_catalog.oid, pg_catalog.oid),
    OPERATOR 4 pg_catalog.= (pg_catalog.anyenum, pg_catalog.anyenum);

CREATE FUNCTION diskann_health(of_index regclass DEFAULT NULL)
    RETURNS TABLE (
        index regclass,
        format_version int,
        size_bytes bigint,
        live_records bigint,
        dead_rows bigint,
        unlinked_rows bigint,
        searches bigint,
        hops bigint,
        pages_missed bigint,
        passes bigint,
        plan_changes bigint,
        counted_since timestamptz)
    AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL RESTRICTED ROWS 10;
COMMENT ON FUNCTION diskann_health(regclass) IS
    'size, backlog and running totals of one diskann index or of all, in constant time';

CREATE FUNCTION diskann_learn(index regclass, queries @extschema:vector@.vector[])
    RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION diskann_learn(regclass, @extschema:vector@.vector[]) IS
    'fit a diskann index to a sample of the queries that it serves';

CREATE FUNCTION diskann_learn(index regclass, queries @extschema:vector@.halfvec[])
    RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION diskann_learn(regclass, @extschema:vector@.halfvec[]) IS
    'fit a diskann index to a sample of the queries that it serves';
