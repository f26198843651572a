"""Runs the SQL examples of the manual: each page's, in order, by psql in an empty database."""

import re
from pathlib import Path

import pytest

from servers import start_server

ROOT = Path(__file__).parents[2]
SQL_BLOCK = re.compile(r"^ *```sql\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
NO_SEARCH = "no diskann search serves"
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return "".join(SQL_BLOCK.findall(page.read_text()))


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_examples_run(page):
    # A cluster to each page, since examples also create roles and databases.
    with start_server({"log_min_messages": "notice"}, with_extension=False) as server:
        script = server.folder / page.name
        script.write_text(examples(page))
        script.chmod(0o644)
        server.run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--echo-errors", "-f", script)
        log = server.log.read_text()
        assert "WARNING" not in log
        assert log.count(NO_SEARCH) == page.read_text().count(NO_SEARCH)
