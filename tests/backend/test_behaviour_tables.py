"""The tables in README.md name a test for each behaviour."""

import re
from pathlib import Path


def test_every_test_that_the_tables_name_exists():
    tables = Path(__file__).with_name("README.md")
    named = set(re.findall(r"`(test_\w+)`", tables.read_text()))
    sources = (path.read_text() for path in tables.parents[1].rglob("test_*.py"))
    assert named
    assert named <= set(re.findall(r"^def (test_\w+)", "".join(sources), re.MULTILINE))
