# Each transaction adds a vector only because its search found none close by. In any serial order
# the second would have seen the first's, so one of them must fail.

setup
{
  SET client_min_messages = warning;
  CREATE EXTENSION IF NOT EXISTS pgdisk CASCADE;
  CREATE TABLE items (id int, v vector(2));
  INSERT INTO items SELECT i, ARRAY[i, 0] FROM generate_series(10, 200) i;
  CREATE INDEX ann ON items USING diskann (v vector_l2_ops);
}

teardown { DROP TABLE items; }

session first
setup { SET enable_seqscan = off; BEGIN ISOLATION LEVEL SERIALIZABLE; }
step search1 { SELECT id FROM items ORDER BY v <-> '[0,0]' LIMIT 1; }
step insert1 { INSERT INTO items VALUES (1, '[0,0]'); }
step commit1 { COMMIT; }

session second
setup { SET enable_seqscan = off; BEGIN ISOLATION LEVEL SERIALIZABLE; }
step search2 { SELECT id FROM items ORDER BY v <-> '[0,1]' LIMIT 1; }
step insert2 { INSERT INTO items VALUES (2, '[0,1]'); }
step commit2 { COMMIT; }

permutation search1 search2 insert1 insert2 commit1 commit2
