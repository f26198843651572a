# A scan holds no lock between rows. While it waits, VACUUM frees the slots and TIDs of the nodes
# that it has queued, and inserts reuse both. It must still return its snapshot's rows, in order.

setup
{
  SET client_min_messages = warning;
  CREATE EXTENSION IF NOT EXISTS pgdisk CASCADE;
  CREATE TABLE items (id int, v vector(2)) WITH (autovacuum_enabled = off);
  INSERT INTO items SELECT i, ARRAY[i, 0] FROM generate_series(1, 600) i;
  CREATE INDEX ann ON items USING diskann (v vector_l2_ops);
}

teardown { DROP TABLE items; }

session reader
setup { SET enable_seqscan = off; }
step open
{
  BEGIN;
  DECLARE nearest CURSOR FOR SELECT id FROM items ORDER BY v <-> '[0,0]';
}
step fetch { FETCH 3 FROM nearest; }
step skip { MOVE 100 IN nearest; }
step close { COMMIT; }
step search { SELECT id FROM items ORDER BY v <-> '[0,0]' LIMIT 3; }

session writer
step combine { ALTER INDEX ann SET (update_combining = on); REINDEX INDEX ann; }
step delete { DELETE FROM items WHERE id % 2 = 0; }
step vacuum { VACUUM (TRUNCATE off) items; }
step insert { INSERT INTO items SELECT -i, ARRAY[i / 10.0, 0.5] FROM generate_series(1, 300) i; }
step verify { SELECT rows, tombstones FROM diskann_verify('ann'), diskann_stats('ann'); }

# The second VACUUM is for any page of the table that the cursor had pinned during the first.
permutation delete open fetch vacuum fetch insert fetch skip fetch close vacuum search verify
permutation combine delete open fetch vacuum fetch insert fetch skip fetch close vacuum search verify

# Rows deleted after the snapshot was taken stay in the scan.
permutation open fetch delete vacuum insert fetch skip fetch close vacuum search verify
permutation combine open fetch delete vacuum insert fetch skip fetch close vacuum search verify
