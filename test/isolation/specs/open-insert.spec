# An uncommitted insert keeps no writer, VACUUM or search waiting, not even on an empty index or
# with the same vector. Only diskann_verify and concurrent builds wait for it, and they see its row.

setup
{
  SET client_min_messages = warning;
  CREATE EXTENSION IF NOT EXISTS pgdisk CASCADE;
  CREATE TABLE items (id int, v vector(2)) WITH (autovacuum_enabled = off);
  CREATE INDEX ann ON items USING diskann (v vector_l2_ops);
}

teardown { DROP TABLE items; }

session slow
step insert_open { BEGIN; INSERT INTO items VALUES (0, '[1,0]'); }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session other
setup { SET enable_seqscan = off; }
step combine { ALTER INDEX ann SET (update_combining = on); REINDEX INDEX ann; }
step insert { INSERT INTO items SELECT i, ARRAY[i, 0] FROM generate_series(1, 200) i; }
step delete { DELETE FROM items WHERE id < 100; }
step vacuum { VACUUM (INDEX_CLEANUP on, TRUNCATE off) items; }
step reindex { REINDEX INDEX CONCURRENTLY ann; }
step search { SELECT id FROM items ORDER BY v <-> '[0,0]' LIMIT 2; }
step verify { SELECT rows FROM diskann_verify('ann'), diskann_stats('ann'); }

# VACUUM frees every neighbour of the uncommitted row.
permutation insert delete insert_open vacuum search commit search verify
permutation combine insert delete insert_open vacuum search commit search verify

# The very first node belongs to a transaction that then aborts.
permutation insert_open insert delete rollback vacuum search verify
permutation combine insert_open insert delete rollback vacuum search verify

permutation insert_open verify commit
permutation insert delete insert_open reindex commit search verify
permutation combine insert delete insert_open reindex commit search verify
