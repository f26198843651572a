"""The benchmark: pgdisk beside other vector indexes, through SQL. See docs/benchmarks.md."""
