"""The docs' examples print what they show, and their links and settings are true."""

import doctest
import os
import re
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from sample_project import write_sample
from workspace import HAYFORK, Workspace

import hayfork
from hayfork.system.settings import Settings

TOP = Path(__file__).parent.parent
PAGES = [*TOP.glob("*.md"), *sorted(TOP.glob("docs/**/*.md")), TOP / "tests/backend/README.md"]
BLOCK = re.compile(r"^(<!-- not run: .*? -->\n)?```(\w*)\n((?s:.*?))^```$", re.M)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.M)


def name(page):
    return str(page.relative_to(TOP))


def examples(page, kinds=("console", "pycon")):
    blocks = BLOCK.findall(page.read_text())
    return [(kind, code) for excuse, kind, code in blocks if kind in kinds and not excuse]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.fixture
def reader(home):
    """The sample project in `~/orchard`, with the commands on PATH."""
    with Workspace(home / "orchard") as space:
        write_sample(home, space.root)
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        space.env |= {"PATH": path, "HAYFORK_AUTOSTART": "1", "TZ": "UTC"}
        yield space
        space.run(HAYFORK, "stop", "--all")


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=name)
def test_examples_print_what_they_show(page, reader, home, real_model):
    """A page's examples run in order. `...` in an output stands for any text."""
    for kind, code in examples(page):
        if kind == "pycon":
            done = reader.run(sys.executable, "-m", "doctest", reader.write("../example", code))
            assert done.returncode == 0, done.stdout.decode()
            continue
        for command, shown in COMMAND.findall(code):
            done = reader.run("bash", "-c", f"exec 2>&1; {command}")
            printed = done.stdout.decode().replace(str(home), "~")
            assert shown.strip(".\n"), f"{command} shows nothing to check"
            assert done.returncode == 0, f"{command}\n{printed}"
            assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), (
                f"{command}\n{printed}"
            )


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_an_example_shows_its_output_or_says_why_it_is_not_run(page):
    assert examples(page, ("sh", "bash", "python")) == []


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_one_place(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchors(target).count(anchor) == 1, (path, anchor)


def test_the_guides_are_short():
    guides = [*TOP.glob("docs/guides/*.md"), TOP / "docs/troubleshooting.md"]
    assert sum(len(page.read_text().split()) for page in guides) < 5000


def test_every_setting_and_public_name_is_in_the_reference():
    reference = "".join(page.read_text() for page in TOP.glob("docs/reference/*.md"))
    assert [each.name for each in fields(Settings) if f"`{each.name}`" not in reference] == []
    assert [name for name in hayfork.__all__ if not re.search(rf"[`.]{name}\b", reference)] == []


def test_the_reference_is_short():
    pages = [TOP / "docs/reference.md", *TOP.glob("docs/reference/*.md")]
    words = {name(page): len(page.read_text().split()) for page in pages}
    assert [page for page, count in words.items() if count > 4000] == []
    assert sum(words.values()) < 13_000
