"""Which symbol each use of a name is tied to, in the small projects of `projects/`.

There `=== NAME: title` starts a project, and `--- PATH` a file. A comment at the end of a line says
how its use matches NAME. `kept` is any match but `other`. Every use has such a comment.
"""

import gc
import random
import re
from pathlib import Path

import pytest

import hayfork
from hayfork.navigation import work
from hayfork.navigation.files import Files
from hayfork.navigation.resolving.units import Unit
from hayfork.syntax import parsing

MARK = re.compile(r"(?:#|//) (sure|indirect|maybe|name|other|kept)$")
PROJECT = re.compile(r"(?ms)^=== (\S+): (.*?)\n(.*?)(?=^===|\Z)")
PROJECTS = [
    pytest.param(name, dict(zip(parts[1::2], parts[2::2], strict=True)), id=f"{file.stem}: {title}")
    for file in sorted(Path(__file__).with_name("projects").iterdir())
    for name, title, text in PROJECT.findall(file.read_text())
    for parts in [re.split(r"(?m)^--- (.*)\n", text)]
]  # fmt: skip


def write(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)


@pytest.mark.parametrize(("name", "files"), PROJECTS)
def test_each_use_has_its_match(tmp_path, name, files):
    write(tmp_path, files)
    expected = {
        (path, number): mark[1]
        for path, text in files.items()
        for number, line in enumerate(text.split("\n"), 1)
        if (mark := MARK.search(line))
    }
    found = {}
    for each in hayfork.find_references(name, cwd=tmp_path, others=True).results:
        place = each.path, each.line
        if each.kind != "definition" or place in expected:
            is_kept = expected.get(place) == "kept" and each.match != "other"
            found.setdefault(place, "kept" if is_kept else each.match)
    assert found == expected


@pytest.mark.parametrize(("name", "files"), PROJECTS)
def test_code_in_the_middle_of_an_edit_gets_an_answer(tmp_path, name, files):
    rng = random.Random(name)
    words = {path: re.findall(r"\w+|\W", text) for path, text in files.items()}
    write(tmp_path, {
        path: "".join(word for word in each if word in name or rng.random() > 0.04)
        for path, each in words.items()
    })  # fmt: skip
    last = name.rpartition(".")[2]
    assert hayfork.find_references(last, cwd=tmp_path, others=True).results
    for find in (hayfork.find_callers, hayfork.find_implementations):
        assert not find(last, cwd=tmp_path).errors


@pytest.mark.parametrize(("name", "files"), [p for p in PROJECTS if p.id.startswith(("go", "py"))])
def test_a_file_that_is_cut_between_its_items_gives_the_same(tmp_path, monkeypatch, name, files):
    spaced = re.compile(r"(?m)^(?!@)(.*\n)(?=def |class |func |@)")
    write(tmp_path, {path: spaced.sub(r"\1\n", text) for path, text in files.items()})
    whole = hayfork.find_references(name, cwd=tmp_path, others=True)
    monkeypatch.setattr(parsing, "_MIN_CUT_BYTES", 1)
    assert hayfork.find_references(name, cwd=tmp_path, others=True) == whole


@pytest.mark.parametrize(
    ("path", "form"),
    [("a.go", "var a = `{}`"), ("a.go", "/*{}*/"), ("a.py", 'a = """\\"""{}"""'),
     ("a.py", "# \"\na = ''''{}'''")],
)  # fmt: skip
def test_no_cut_falls_in_a_string_or_a_comment(tmp_path, path, form):
    item = "\n\nfunc f() { %s() }\n" if path == "a.go" else "\n\ndef f(): %s()\n"
    write(tmp_path, {path: form.replace("{}", item % "used" * 300) + item % "used"})
    assert len(hayfork.find_references("used", cwd=tmp_path).results) == 1


def test_files_that_cannot_see_a_private_symbol_are_counted(tmp_path):
    code = "package p\ntype T struct{}\nfunc (t T) run() { t.run() }\n"
    write(tmp_path, {f"p{n:02}/a.go": code.replace("T", f"T{n}") for n in range(12)})
    found = hayfork.find_references("T0.run", cwd=tmp_path)
    assert {each.path for each in found.results} == {"p00/a.go"}
    assert found.notes[0].startswith("left out 11 files with another symbol")
    assert len(hayfork.find_references("T0.run", cwd=tmp_path, others=True).results) == 24


def test_only_the_packages_of_a_private_name_are_read(tmp_path):
    code = "package p\ntype T struct{}\nfunc (t T) run() { t.run() }\n"
    write(tmp_path, {"a/a.go": code, "b/a.go": code})
    write(tmp_path, {f"a/{n}/a.go": code.replace("T", f"T{n}") for n in range(12)})
    found = hayfork.find_references("T.run", cwd=tmp_path)
    assert {each.path for each in found.results} == {"a/a.go", "b/a.go"}
    assert found.notes[0].startswith("left out 12 files with another symbol")


def test_public_java_classes_are_found_without_a_search_for_each(tmp_path, monkeypatch):
    write(tmp_path, {
        f"C{n}.java":
            f"package p{n};\nimport p{n + 1}.C{n + 1};\npublic class C{n} extends C{n + 1} {{}}\n"
        for n in range(9)
    })  # fmt: skip
    write(tmp_path, {
        "C9.java": "package p9;\npublic class C9 { public void run() {} }\n",
        "Main.java": "import p0.C0;\nclass Main { void go(C0 c) { c.run(); } }\n",
    })  # fmt: skip
    monkeypatch.delattr(Files, "with_match")
    found = hayfork.find_references("C9.run", cwd=tmp_path)
    assert [each.match for each in found.results] == ["sure", "sure"]


def test_past_the_limit_the_files_that_name_the_owner_are_resolved(tmp_path, monkeypatch):
    write(tmp_path, {f"a{n}.py": "def go(each):\n    each.run()\n" for n in range(200)})
    write(tmp_path, {"job.py": "class Job:\n    def run(self): ...\n"})
    write(tmp_path, {"z.py": "from job import Job\nJob().run()\n"})
    monkeypatch.setattr(work, "MAX_WORK", 300_000)
    found = hayfork.find_references("Job.run", cwd=tmp_path)
    assert [each.path for each in found.results if each.sure] == ["job.py", "z.py"]
    assert (len(found.results), found.results[-1].kind) == (202, "unparsed")
    assert re.fullmatch(r"too much to parse, so in \d+ files .*exhaustive=True", found.notes[0])


def test_past_the_limit_a_librarys_name_is_not_said_to_be_nowhere(tmp_path, monkeypatch):
    write(tmp_path, {f"a{n}.py": "def go(each):\n    each.sleep()\n" for n in range(200)})
    write(tmp_path, {"z.py": "import time\ntime.sleep(1)\n"})
    monkeypatch.setattr(work, "MAX_WORK", 300_000)
    found = hayfork.find_references("time.sleep", cwd=tmp_path)
    assert "z.py" in {each.path for each in found.results}
    assert found.notes[0] == "sleep is too common to resolve, so it is matched by name"


def test_past_the_limit_a_note_says_that_aliases_were_not_followed(tmp_path, monkeypatch):
    write(tmp_path, {f"a{n}.py": "def go(each):\n    each.run()\n" for n in range(200)})
    write(tmp_path, {"job.py": "def run(): ...\n", "z.py": "from job import run as go\ngo()\n"})
    monkeypatch.setattr(work, "MAX_WORK", 300_000)
    notes = hayfork.find_references("job.run", cwd=tmp_path).notes
    assert "too much to parse, so uses under other names may be missing" in notes


def test_a_large_search_leaves_none_of_its_files_in_memory(tmp_path):
    body = "void go() { run(); }\n" + "int field;\n" * 9000
    write(tmp_path, {f"C{n}.java": f"class C{n} {{ void run() {{}} {body} }}" for n in range(24)})
    assert len(hayfork.find_references("C0.run", cwd=tmp_path).results) == 2
    assert not [each for each in gc.get_objects() if type(each) is Unit]


def test_a_file_that_was_begun_is_resolved_to_its_end(tmp_path, monkeypatch):
    write(tmp_path, {"a.py": "from b import run\n" + "run()\n" * 1000, "b.py": "def run(): ...\n"})
    monkeypatch.setattr(work, "MAX_WORK", 800_000)
    found = hayfork.find_references("b.run", "a.py", cwd=tmp_path)
    assert {each.match for each in found.results} == {"sure"}
