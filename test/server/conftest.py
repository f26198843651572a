"""Fixtures for the tests that need a live server.

--update-combining creates every index WITH (update_combining = on). Without that switch, tests
marked `both_ways` run once with the option and once without.
"""

import contextlib
import itertools

import pytest

import tables
from servers import start_server

pytest.register_assert_rewrite("exact")

database_numbers = itertools.count()


def pytest_addoption(parser):
    parser.addoption(
        "--update-combining", action="store_true", help="turn update_combining on for every index"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "both_ways: runs with and without update_combining")


def pytest_generate_tests(metafunc):
    both_ways = metafunc.definition.get_closest_marker("both_ways")
    if both_ways and not metafunc.config.getoption("update_combining"):
        metafunc.parametrize(
            "update_combining", [False, True], ids=["in_place", "combining"], indirect=True
        )


@pytest.fixture(autouse=True)
def update_combining(request, monkeypatch):
    """Whether this test's indexes combine updates."""
    enabled = getattr(request, "param", request.config.getoption("update_combining"))
    monkeypatch.setattr(tables, "default_options", {"update_combining": "on"} if enabled else {})
    return enabled


@pytest.fixture(scope="session")
def server():
    """The cluster that tests share. One that crashes or reconfigures a server uses new_server."""
    with start_server() as cluster:
        yield cluster


@pytest.fixture
def new_server():
    """Starts clusters that last for this test: new_server({"wal_level": "minimal"})."""
    with contextlib.ExitStack() as stack:
        yield lambda *settings, **options: stack.enter_context(start_server(*settings, **options))


@pytest.fixture
def database(server):
    """The name of a new database in the shared cluster, with the extension and nothing else."""
    name = f"test_{next(database_numbers)}"
    with server.connect() as admin:
        admin.execute(f"CREATE DATABASE {name} STRATEGY file_copy")
    yield name
    with server.connect() as admin:
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def connect(server, database):
    """Opens connections to the test's database, in autocommit unless the options say otherwise.

    They never prepare a statement unasked: a cached plan would ignore later planner settings.
    """
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            contextlib.closing(server.connect(database, prepare_threshold=None, **options))
        )


@pytest.fixture
def db(connect):
    return connect()
