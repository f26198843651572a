"""The indexes under test: how each is created and tuned."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from bench.datasets import Dataset
from cluster import Settings


@dataclass(frozen=True, eq=False)
class Engine:
    name: str
    extension: str
    method: str
    knob: str  # the setting that trades speed for recall
    ladder: tuple[int, ...]  # its values, in the order tried
    options: Callable[[Dataset], Settings] = lambda dataset: {}
    in_memory_settings: Settings = field(default_factory=dict)
    filter_settings: Settings = field(default_factory=dict)
    preload: str = ""

    @property
    def is_peer(self) -> bool:
        return self.extension != "pgdisk"


def vchord_lists(dataset: Dataset) -> int:
    """As its manual advises. It advises none for small tables, but some are faster there too."""
    rows = len(dataset.rows)
    return max(min(rows // 500, 4 * math.isqrt(rows)), math.isqrt(rows))


def vchord_options(dataset: Dataset) -> Settings:
    lines = (
        "residual_quantization = true",
        "build.pin = 2",
        f"build.internal.lists = [{vchord_lists(dataset)}]",
        f"build.internal.spherical_centroids = {str(dataset.metric == 'cosine').lower()}",
        f"build.internal.build_threads = {os.cpu_count()}",
    )
    return {"options": "\n".join(lines)}


PGDISK = Engine(
    name="pgdisk",
    extension="pgdisk",
    method="diskann",
    knob="diskann.l_value_is",
    ladder=(10, 15, 22, 33, 50, 75, 110, 170, 250, 400, 600, 1000, 1600, 2500, 5000),
)
COMBINING = replace(PGDISK, name="combining", options=lambda dataset: {"update_combining": "on"})
HNSW = Engine(
    name="hnsw",
    extension="vector",
    method="hnsw",
    knob="hnsw.ef_search",
    ladder=(10, 20, 40, 70, 120, 200, 350, 600, 1000),
    filter_settings={
        "hnsw.iterative_scan": "relaxed_order",
        "hnsw.max_scan_tuples": 1_000_000,
        "hnsw.scan_mem_multiplier": 64,
    },
)
VCHORDRQ = Engine(
    name="vchordrq",
    extension="vchord",
    method="vchordrq",
    knob="vchordrq.probes",
    ladder=(1, 2, 4, 7, 12, 20, 35, 60, 100, 170, 300, 500, 1000),
    options=vchord_options,
    in_memory_settings={"vchordrq.io_search": "read_buffer", "vchordrq.io_rerank": "read_buffer"},
    filter_settings={"vchordrq.prefilter": "on"},
    preload="vchord",
)
PGVECTORSCALE = Engine(
    name="pgvectorscale",
    extension="vectorscale",
    method="diskann",
    knob="diskann.query_rescore",
    ladder=(10, 25, 50, 100, 200, 400, 1000),
)
ENGINES = {engine.name: engine for engine in (PGDISK, COMBINING, HNSW, VCHORDRQ, PGVECTORSCALE)}
