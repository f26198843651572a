"""Runs the SQL examples of the manual: each page's, in order, by psql in an empty database."""

import re

import pytest

from manual import ROOT, examples
from servers import start_server

NO_SEARCH = "no diskann search serves"
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]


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


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}


def test_links_lead_somewhere():
    for page in (*PAGES, ROOT / "CHANGELOG.md"):
        for path, anchor in re.findall(r"\]\(([^#:)]*)#?([^:)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"


def test_reference_has_every_setting_and_function(db):
    names = db.execute("""
        LOAD 'pgdisk';
        SELECT name FROM pg_settings WHERE name LIKE 'diskann.%' UNION
        SELECT unnest(proargnames || proname::text) FROM pg_proc
        WHERE proname LIKE 'diskann%' AND proname <> 'diskann_handler'""").set_result(-1)
    words = set(re.findall(r"\w+(?:\.\w+)?", (ROOT / "docs/reference.md").read_text()))
    assert {name for (name,) in names} - words == set()
