"""CREATE INDEX with ample memory: time and size. Later suites use this index."""

from bench.results import Measure, cost
from bench.trial import Trial


def size_measure(name: str, dimensions: int) -> Measure:
    if dimensions > 2000:  # HNSW holds these only as halfvec, and each index takes a page a row
        return cost(name)
    share_of_hnsw = 1.3 if dimensions < 768 else 1 if dimensions < 1536 else 0.55
    return cost(name, advantage=1 / share_of_hnsw)


def run(trial: Trial) -> None:
    table = trial.loaded()
    trial.record(cost("Build, s", advantage=6), table.build())
    trial.record(size_measure("Size, MB", trial.dataset.dimensions), table.index_bytes() / 2**20)
