\echo Use "CREATE EXTENSION pg_diskann CASCADE" to load this file. \quit

-- Empty on purpose: everything comes from pgdisk, which this extension requires.
