"""What limits the threads of a build: settings, processors and a container's quota."""

import os
from pathlib import Path

import pytest

from servers import build_module, build_threads
from tables import create_table, scalar

NO_QUOTA = 2**31 - 1

# The process's list of groups, the files under the mount point, and the processors allowed.
CONTROL_GROUPS = [
    ("0::/", {"cpu.max": "200000 100000"}, 2),
    ("0::/", {"cpu.max": "max 100000"}, NO_QUOTA),
    ("0::/", {"cpu.max": "50000 100000"}, 1),
    ("0::/", {"cpu.max": "garbage"}, NO_QUOTA),
    ("0::/pod/db", {"pod/cpu.max": "250000 100000", "pod/db/cpu.max": "800000 100000"}, 3),
    ("0::/pod/db", {"pod/other/cpu.max": "100000 100000"}, NO_QUOTA),
    (
        "5:cpuset:/a\n4:cpuacct,cpu:/docker/1f\n0::/",
        {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "50000"},
        4,
    ),
    ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, NO_QUOTA),
    ("no colon", {"cpu.max": "100000 100000"}, NO_QUOTA),
]


@pytest.fixture
def quota(db, tmp_path):
    library = build_module(db, "cpu_quota_function", tmp_path)
    db.execute(f"CREATE FUNCTION cpu_quota(cstring, cstring) RETURNS int LANGUAGE C AS '{library}'")
    return lambda groups, mount: scalar(db, f"SELECT cpu_quota('{groups}', '{mount}')")


def test_each_limit_holds(db, quota):
    create_table(db, 8)
    processors = min(len(os.sched_getaffinity(0)), quota("/proc/self/cgroup", "/sys/fs/cgroup"))
    db.execute("SET max_parallel_maintenance_workers = 1000; SET max_parallel_workers = 1000")
    assert build_threads(db) == processors
    for workers in (0, 1):
        for limit in (
            "SET max_parallel_maintenance_workers = {}",
            "SET max_parallel_workers = {}",
            "ALTER TABLE items SET (parallel_workers = {})",
        ):
            with db.transaction(force_rollback=True):
                db.execute(limit.format(workers))
                assert build_threads(db) == min(1 + workers, processors), limit

    os.sched_setaffinity(db.info.backend_pid, [min(os.sched_getaffinity(0))])
    assert build_threads(db) == 1


def test_quota_of_control_groups(db, quota):
    for number, (groups, files, expected) in enumerate(CONTROL_GROUPS):
        mount = Path(db.info.host) / f"groups_{number}"
        for name, text in {"list": groups, **files}.items():
            (mount / name).parent.mkdir(parents=True, exist_ok=True)
            (mount / name).write_text(text + "\n")
        assert quota(mount / "list", mount) == expected, files
    assert quota(mount / "missing", mount) == NO_QUOTA
