"""Private PostgreSQL clusters for the demo, the benchmark and the tests.

    with Cluster.create({"shared_buffers": "1GB"}) as cluster:   # running; removed at the end
        cluster.connect().execute("SELECT 1")

    cluster.py start FOLDER [-c NAME=VALUE]...       create if need be, start, print the DSN
    cluster.py stop FOLDER
    cluster.py run [-c NAME=VALUE]... -- COMMAND...  run a command against a throwaway cluster

The server is the one that $PG_CONFIG names, or else pg_config on PATH. It listens only on a Unix
socket in the cluster's own folder. Under root it runs as "nobody", who must be able to reach both
its programs and that folder.
"""

import argparse
import contextlib
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import psutil
import psycopg
from psycopg.conninfo import make_conninfo

Settings = Mapping[str, object]

SUPERUSER = "postgres"
PORT = 5432
SERVER_ACCOUNT = pwd.getpwnam("nobody") if os.geteuid() == 0 else None

# PGHOSTADDR, PGSERVICE and their like would send our connections to a server of the user's.
for option in psycopg.pq.Conninfo.get_defaults():
    if option.envvar:
        os.environ.pop(option.envvar.decode(), None)


def default_bindir() -> Path:
    pg_config = os.environ.get("PG_CONFIG", "pg_config")
    return Path(subprocess.check_output([pg_config, "--bindir"], text=True).strip())


def give_to_server(path: Path) -> None:
    if SERVER_ACCOUNT:
        os.chown(path, SERVER_ACCOUNT.pw_uid, SERVER_ACCOUNT.pw_gid)


def is_running(process: psutil.Process) -> bool:
    """In a container, nothing may ever reap a dead server."""
    try:
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


class Cluster:
    """A folder with a server's data, log and socket. By default, a new temporary one."""

    def __init__(self, folder: Path | None = None, bindir: Path | None = None) -> None:
        self.folder = (folder or Path(tempfile.mkdtemp(prefix="pgdisk-"))).resolve()
        self.bindir = bindir or default_bindir()
        self.data = self.folder / "data"
        self.log = self.folder / "server.log"

    @classmethod
    def create(cls, settings: Settings | None = None) -> Self:
        """A new, running cluster."""
        cluster = cls()
        cluster.initdb()
        cluster.start(settings)
        return cluster

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.destroy()

    def _make_folder(self) -> None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        if any(self.folder.iterdir()):
            raise FileExistsError(f"{self.folder} is not empty")
        # The server trusts whoever reaches its socket.
        self.folder.chmod(0o700)
        give_to_server(self.folder)

    def initdb(self, *options: str) -> None:
        self._make_folder()
        defaults = ("--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C")
        self.run("initdb", f"--username={SUPERUSER}", *defaults, *options, self.data)

    def copy(self) -> Self:
        """A new, stopped cluster with the data of this one, which must be stopped."""
        copy = type(self)(bindir=self.bindir)
        copy._make_folder()
        subprocess.run(["cp", "--archive", self.data, copy.data], check=True)
        return copy

    def standby(self, settings: Settings | None = None) -> Self:
        """A new, running hot standby that streams from this cluster."""
        standby = type(self)(bindir=self.bindir)
        standby._make_folder()
        options = ("--write-recovery-conf", "--checkpoint=fast", "--no-sync")
        standby.run("pg_basebackup", "--dbname", self.dsn(), "--pgdata", standby.data, *options)
        standby.start(settings)
        return standby

    def configure(self, settings: Settings) -> None:
        """Takes effect at the next start or reload, and lasts."""
        with (self.data / "postgresql.conf").open("a") as file:
            for name, value in settings.items():
                text = str(value).replace("\\", "\\\\").replace("'", "''")
                file.write(f"{name} = '{text}'\n")

    def start(self, settings: Settings | None = None) -> None:
        socket = {"listen_addresses": "", "unix_socket_directories": f'"{self.folder}"'}
        self.configure({**socket, "port": PORT, **(settings or {})})
        try:
            self.run("pg_ctl", "start", "--timeout=600", "-D", self.data, "--log", self.log)
        except RuntimeError as error:
            if self.log.exists():
                error.add_note(self.log.read_text(errors="replace")[-4000:])
            raise

    def stop(self, mode: str = "fast") -> None:
        self.run("pg_ctl", "stop", "--timeout=600", "-D", self.data, f"--mode={mode}")

    def restart(self, settings: Settings | None = None) -> None:
        self.stop()
        self.start(settings)

    def postmaster(self) -> psutil.Process | None:
        with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
            pid = (self.data / "postmaster.pid").read_text().partition("\n")[0]
            process = psutil.Process(int(pid))
            # A stale file may name an unrelated process.
            if str(self.data) in process.cmdline():
                return process
        return None

    def kill(self) -> None:
        """Sends SIGKILL to each of the server's processes. start() then recovers."""
        postmaster = self.postmaster()
        if postmaster is None:
            raise RuntimeError(f"no server runs in {self.folder}")
        postmaster.suspend()  # so that it forks no more
        processes = [*postmaster.children(), postmaster]
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        while any(map(is_running, processes)):
            time.sleep(0.01)
        # The next server would take an unreaped postmaster for a live one.
        (self.data / "postmaster.pid").unlink()
        (self.folder / f".s.PGSQL.{PORT}.lock").unlink()

    def destroy(self) -> None:
        if self.postmaster():
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def dsn(self, dbname: str = "postgres", user: str = SUPERUSER) -> str:
        return make_conninfo(host=str(self.folder), port=PORT, user=user, dbname=dbname)

    def connect(self, dbname: str = "postgres", **options: Any) -> psycopg.Connection[Any]:
        """In autocommit, unless the options say otherwise."""
        return psycopg.connect(self.dsn(dbname), **{"autocommit": True, **options})

    def environment(self) -> dict[str, str]:
        """Points libpq's programs at this cluster."""
        return os.environ | {"PGHOST": str(self.folder), "PGPORT": str(PORT), "PGUSER": SUPERUSER}

    def run(self, program: str, *arguments: str | Path) -> str:
        """Runs one of PostgreSQL's programs in the folder, as its owner. Returns the output."""
        account = SERVER_ACCOUNT
        result = subprocess.run(
            [self.bindir / program, *arguments],
            cwd=self.folder,
            env=self.environment(),
            user=account.pw_uid if account else None,
            group=account.pw_gid if account else None,
            extra_groups=[] if account else None,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if result.returncode != 0:
            raise RuntimeError(f"{program} failed:\n{result.stdout}{result.stderr}")
        return result.stdout


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    start, stop, run = (actions.add_parser(name, prog=name) for name in ("start", "stop", "run"))
    for action in (start, stop):
        action.add_argument("folder", type=Path)
    for action in (start, run):
        action.add_argument("-c", dest="settings", action="append", default=[])
    run.add_argument("command", nargs="+")
    arguments = parser.parse_args()

    if arguments.action == "stop":
        Cluster(arguments.folder).stop()
        return 0
    settings = dict(setting.split("=", 1) for setting in arguments.settings)
    if arguments.action == "run":
        with Cluster.create(settings) as cluster:
            status = subprocess.call(arguments.command, env=cluster.environment())
            if status != 0:
                print(
                    "The server's log ends:", *cluster.log.read_text().splitlines()[-20:], sep="\n"
                )
            return status
    cluster = Cluster(arguments.folder)
    if not cluster.data.exists():
        cluster.initdb()
    cluster.start(settings)
    print(cluster.dsn())
    return 0


if __name__ == "__main__":
    sys.exit(main())
