SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS pgdisk CASCADE;
RESET client_min_messages;

CREATE ROLE regress_diskann_owner;
CREATE ROLE regress_diskann_reader;
CREATE TABLE items (id int, v vector(2));
INSERT INTO items VALUES (1, '[1,1]'), (2, '[2,2]');
ALTER TABLE items OWNER TO regress_diskann_owner;
CREATE INDEX ann ON items USING diskann (v vector_l2_ops);

-- The functions need SELECT on the whole table
GRANT SELECT (id) ON items TO regress_diskann_reader;
SET ROLE regress_diskann_reader;
SELECT rows FROM diskann_stats('ann');
SELECT diskann_prewarm('ann');
RESET ROLE;
GRANT SELECT ON items TO regress_diskann_reader;
SET ROLE regress_diskann_reader;
SELECT rows FROM diskann_stats('ann');
SELECT diskann_prewarm('ann') > 0 AS loaded;

-- diskann_verify must be granted as well
SELECT diskann_verify('ann');
RESET ROLE;
GRANT EXECUTE ON FUNCTION diskann_verify TO regress_diskann_reader;
SET ROLE regress_diskann_reader;
SELECT diskann_verify('ann');
RESET ROLE;

-- Row-level security shuts out those to whom it applies
ALTER TABLE items ENABLE ROW LEVEL SECURITY;
CREATE POLICY only_two ON items USING (id = 2);
SET ROLE regress_diskann_reader;
SELECT rows FROM diskann_stats('ann');
SELECT diskann_prewarm('ann');
SELECT diskann_verify('ann');
SET enable_seqscan = off;
SELECT id FROM items ORDER BY v <-> '[0,0]' LIMIT 5;
SET ROLE regress_diskann_owner;
SELECT rows FROM diskann_stats('ann');
RESET ROLE;

-- diskann_verify runs index expressions as the table's owner, on a safe search_path
CREATE FUNCTION telltale(v vector) RETURNS vector IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE 'run by % on %', current_user, current_setting('search_path');
    RETURN v;
END $$;
SET client_min_messages = warning;
CREATE INDEX telling ON items USING diskann ((telltale(v)::vector(2)) vector_l2_ops);
RESET client_min_messages;
SELECT diskann_verify('telling');
SELECT current_user = session_user AS restored;

DROP FUNCTION telltale CASCADE;
DROP OWNED BY regress_diskann_owner, regress_diskann_reader;
DROP ROLE regress_diskann_owner, regress_diskann_reader;
