\echo Use "CREATE EXTENSION pgdisk CASCADE" to load this file. \quit

DO $$
BEGIN
    IF EXISTS (SELECT FROM pg_catalog.pg_am WHERE amname OPERATOR(pg_catalog.=) 'diskann') THEN
        RAISE EXCEPTION 'an access method named "diskann" already exists in this database'
            USING ERRCODE = 'duplicate_object',
                DETAIL = 'Another extension, such as pgvectorscale, uses the same name.',
                HINT = 'Install pgdisk in another database, or drop that extension and its '
                    'indexes first (DROP EXTENSION vectorscale CASCADE).';
    END IF;
END
$$;

CREATE FUNCTION diskann_handler(internal) RETURNS index_am_handler
    AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE ACCESS METHOD diskann TYPE INDEX HANDLER diskann_handler;
COMMENT ON ACCESS METHOD diskann IS 'DiskANN graph index access method';

-- The strategy number names the metric: 1 is L2, 2 is cosine and 3 is inner product.

CREATE OPERATOR CLASS vector_l2_ops FOR TYPE @extschema:vector@.vector USING diskann AS
    OPERATOR 1 @extschema:vector@.<-> FOR ORDER BY pg_catalog.float_ops;

CREATE OPERATOR CLASS vector_cosine_ops FOR TYPE @extschema:vector@.vector USING diskann AS
    OPERATOR 2 @extschema:vector@.<=> FOR ORDER BY pg_catalog.float_ops;

CREATE OPERATOR CLASS vector_ip_ops FOR TYPE @extschema:vector@.vector USING diskann AS
    OPERATOR 3 @extschema:vector@.<#> FOR ORDER BY pg_catalog.float_ops;

CREATE OPERATOR CLASS halfvec_l2_ops FOR TYPE @extschema:vector@.halfvec USING diskann AS
    OPERATOR 1 @extschema:vector@.<-> FOR ORDER BY pg_catalog.float_ops;

CREATE OPERATOR CLASS halfvec_cosine_ops FOR TYPE @extschema:vector@.halfvec USING diskann AS
    OPERATOR 2 @extschema:vector@.<=> FOR ORDER BY pg_catalog.float_ops;

CREATE OPERATOR CLASS halfvec_ip_ops FOR TYPE @extschema:vector@.halfvec USING diskann AS
    OPERATOR 3 @extschema:vector@.<#> FOR ORDER BY pg_catalog.float_ops;

-- It runs index expressions as the table's owner, so the caller's search_path must not reach them.
CREATE FUNCTION diskann_verify(index regclass) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT SET search_path = pg_catalog, pg_temp;
COMMENT ON FUNCTION diskann_verify(regclass) IS 'check a diskann index against itself and its table';

-- It blocks writes to the table, which SELECT alone should not allow.
REVOKE ALL ON FUNCTION diskann_verify(regclass) FROM PUBLIC;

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
    OUT update_combining boolean)
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION diskann_stats(regclass) IS 'contents and parameters of a diskann index';

CREATE FUNCTION diskann_prewarm(index regclass, max_bytes bigint DEFAULT NULL) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION diskann_prewarm(regclass, bigint) IS
    'load the pages of a diskann index that searches touch most';

CREATE FUNCTION diskann_last_scan(
    OUT hops bigint,
    OUT pages_read bigint,
    OUT pages_missed bigint,
    OUT rechecks bigint,
    OUT sequential_passes bigint)
    AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL RESTRICTED;
COMMENT ON FUNCTION diskann_last_scan() IS 'work done by the latest diskann scan of this session';

CREATE FUNCTION diskann_recall(
    index regclass,
    k int DEFAULT 10,
    samples int DEFAULT 100,
    l_values int[] DEFAULT '{0,10,20,40,80,160}')
    RETURNS TABLE (l_value_is int, recall float8, index_ms float8, exact_ms float8)
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION diskann_recall(regclass, int, int, int[]) IS
    'measure the recall and latency of a diskann index against exact search';
