"""The benchmark's cluster. It outlives a run, so that later runs reuse its tables and indexes."""

import subprocess
from pathlib import Path
from typing import Self

import psutil

from bench.datasets import digest
from bench.engines import Engine
from cluster import Cluster, Settings

MEMORY_MB = psutil.virtual_memory().total >> 20

# Every setting that a suite changes has its usual value here, since the cluster remembers them.
USUAL_SETTINGS: Settings = {
    "shared_buffers": f"{MEMORY_MB // 4}MB",
    "max_wal_size": "8GB",
    "checkpoint_timeout": "1d",
    "full_page_writes": "on",
    "shared_preload_libraries": "",
    # Otherwise the disk's flush, and not the index, would set the rate of inserts.
    "synchronous_commit": "off",
    "autovacuum": "off",
    "jit": "off",
    # After a crash, the next trial starts the server and so waits for its recovery.
    "restart_after_crash": "off",
}


class Server:
    def __init__(self, folder: Path, usual: Settings = USUAL_SETTINGS) -> None:
        self.cluster, self.usual = Cluster(folder), usual
        if not self.cluster.data.exists():
            self.cluster.initdb()
        self.settings: Settings | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self) -> None:
        if self.settings is not None and self.cluster.postmaster():
            self.cluster.stop()
        self.settings = None

    def use(self, changes: Settings) -> None:
        """Runs the server with these changes to the usual settings."""
        settings = {**self.usual, **changes}
        if settings == self.settings:
            return
        self.stop()
        self.cluster.start(settings)
        self.settings = settings

    @property
    def buffers(self) -> object:
        """Recall depends on it: pgdisk searches more widely while pages miss."""
        return (self.settings or self.usual)["shared_buffers"]

    def _folder(self, option: str) -> Path:
        output = subprocess.check_output([self.cluster.bindir / "pg_config", option], text=True)
        return Path(output.strip())

    def has(self, engine: Engine) -> bool:
        return (self._folder("--sharedir") / "extension" / f"{engine.extension}.control").exists()

    def library_digest(self, engine: Engine) -> str:
        folder = self._folder("--pkglibdir")
        files = [*folder.glob(f"{engine.extension}.so"), *folder.glob(f"{engine.extension}-*.so")]
        return digest(b"".join(file.read_bytes() for file in sorted(files)))
