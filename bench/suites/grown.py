"""An index created on an empty table and grown by COPY in table order, against a built one."""

from bench.recall import Probe, reads_per_query
from bench.results import cost, gain
from bench.trial import Trial
from bench.truth import Truth


def run(trial: Trial) -> None:
    original, rows = trial.indexed(), trial.dataset.rows
    built_reads = reads_per_query(original)
    with original.scratch_copy() as table:
        table.run("TRUNCATE items")
        trial.record(gain("Rows a second"), len(rows) / table.copy_in("items", rows, 0))
        table.run("ANALYZE items")
        reads = reads_per_query(table)
        trial.record(cost("Reads per query at recall 0.95"), reads)
        growth = reads and built_reads and reads / built_reads
        trial.record(cost("Reads over a built index's", at_most=1.1), growth)
        recall = Probe(Truth(trial.dataset)).recall(table)
        trial.record(gain("Recall with no tuning", at_least=0.95), recall)
