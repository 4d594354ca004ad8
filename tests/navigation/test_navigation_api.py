"""Navigation through the Python API and an agent's backend."""

from dataclasses import astuple

import pytest

import hayfork
from hayfork.api.navigation import grep_by
from hayfork.navigation import work
from hayfork.navigation.command.run import Captured, run


@pytest.fixture
def backend(space):
    space.write("keys.py", "def rotate():\n    return sign()\n")
    space.write(".tools/sign.py", "def sign():\n    rotate()\n")
    space.write("vault/signing.py", "def sign():\n    pass\ndef hunter_two():\n    rotate()\n")
    with hayfork.Backend(space.root, content_exclude=["vault/"]) as opened:
        yield opened


def test_what_a_model_reads(backend):
    assert backend.symbols("definitions", "sign").text == (
        ".tools/sign.py\n1:def sign()  [function sign, lines 1-2]"
    )
    assert backend.symbols("definitions", "rotate", full=True).text == (
        "keys.py\n1:def rotate():  [function rotate, lines 1-2]\n2:    return sign()"
    )
    assert backend.symbols("references", "sign", glob="keys.*").text == (
        "keys.py\n2:return sign()  [call in rotate, maybe]"
    )
    assert (
        backend.symbols("outline", paths="keys.py").text
        == "keys.py\n1:def rotate()  [function 1-2]"
    )
    assert backend.symbols("outline", paths=["keys.py:2"]).text == (
        "keys.py\n1:def rotate()  [function 1-2]"
    )
    assert backend.symbols("definitions", "sign", glob="keys.*").text == (
        "keys.py\n2:return sign()  [mention]\n[no definition of sign, only mentions]"
    )
    assert backend.find("sing").text == ".tools/sign.py"


def test_excluded_files_are_in_no_result_count_or_suggestion(backend):
    assert backend.symbols("references", "rotate").total == 2
    assert backend.symbols("outline", paths=".").files == 2
    assert backend.symbols("definitions", "hunter_two").text == "[no definition of hunter_two]"
    assert backend.symbols("references", "hunter_tow").text == "[hunter_tow is not found]"
    assert "vault" not in backend.find("signing").text
    with pytest.raises(hayfork.HayforkError, match="excluded"):
        backend.symbols("outline", paths="vault/signing.py")


def test_paths_are_confined(backend, space):
    outside = space.write("../outside.py", "def secret(): pass\n")
    (space.root / "link.py").symlink_to(outside)
    for path in (outside, "../outside.py", "link.py"):
        with pytest.raises(hayfork.HayforkError, match="outside the folders"):
            backend.symbols("outline", paths=path)
    with pytest.raises(hayfork.HayforkError, match="outside the folders"):
        backend.find("outside", "..")
    assert backend.symbols("definitions", "secret").total == 0


def test_an_empty_answer_says_which_path_was_searched(backend):
    assert "keys.py" in backend.symbols("definitions", "absent", "KEYS.py").text


def test_pages_join_up_to_the_whole(backend, space):
    for number in range(7):
        space.write(f"many/step_{number}.py", "def step():\n    step()\n")
    for call, total in [
        (lambda **page: backend.symbols("definitions", "step", full=True, **page), 14),
        (lambda **page: backend.symbols("references", "step", **page), 14),
        (lambda **page: backend.symbols("outline", paths="many", **page), 7),
        (lambda **page: backend.find("step", **page), 7),
    ]:
        pages = [call(limit=3)]
        while offset := pages[-1].next_offset:
            assert f"repeat with offset={offset}" in pages[-1].text
            pages.append(call(limit=3, offset=offset))
        assert [entry for page in pages for entry in page.entries] == list(call().entries)
        assert len(call().entries) == total


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"mode": "calls", "name": "a"}, "mode must be one of"),
        ({"mode": "outline"}, "takes paths"),
        ({"mode": "definitions"}, "is not a name"),
        ({"mode": "callers", "name": "a", "full": True}, "full goes with"),
        ({"mode": "references", "name": "a", "levels": 2}, "levels goes with"),
        ({"mode": "callers", "name": "a", "levels": 0}, "levels must be from 1"),
    ],
)
def test_bad_arguments_are_explained(backend, arguments, said):
    with pytest.raises(hayfork.HayforkError, match=said):
        backend.symbols(**arguments)


def test_a_missing_or_binary_file_raises(space):
    space.write("binary.py", b"\0")
    with pytest.raises(hayfork.HayforkError, match="No such file"):
        hayfork.find_definitions("a", "missing", cwd=space.root)
    with pytest.raises(hayfork.HayforkError, match="a binary file"):
        hayfork.outline("binary.py", cwd=space.root)


@pytest.mark.parametrize(("bound", "value"), [("MAX_WORK", 5000), ("MAX_SECONDS", 1e-9)])
def test_past_the_bound_no_part_passes_for_the_whole(backend, space, monkeypatch, bound, value):
    monkeypatch.setattr(work, bound, value)
    for number in range(40):
        space.write(f"many/{number:02}.py", "def step():\n    step(); step()\n")
    some = hayfork.find_references("step", cwd=space.root)
    every = hayfork.find_references("step", cwd=space.root, exhaustive=True)
    assert [astuple(each)[:3] for each in some.results] == [astuple(e)[:3] for e in every.results]
    assert (some.results[-1].kind, every.results[-1].kind) == ("unparsed", "call")
    assert backend.symbols("references", "step").total == 80
    assert len(hayfork.find_definitions("step", cwd=space.root).results) == 40
    assert len(hayfork.outline("many", cwd=space.root).results) == 40
    with pytest.raises(hayfork.HayforkError, match="left to read"):
        backend.symbols("definitions", "step")
    for words, code in [("--def step", 2), ("--def step --all", 0), ("--outline many", 0)]:
        output = Captured()
        with hayfork.Searcher(space.root) as searcher:
            grep = grep_by(searcher)
            assert run(words.split(), str(space.root), {}, grep, output, terminal=False) == code
        assert (output.stdout.count(b"\n") == 40) == (code == 0)


@pytest.mark.parametrize(
    "typed",
    ["paint*", "*paint", "*", "pa*nt", "pa?nt", "paint.*", "Canvas.*", "*.paint", "Can*.paint",
     "paint_[ab]", "paint(a|b)", "paint{a,b}", "^paint", r"paint\w+", "paint.+", "paint%",
     "Get-*", "$*"],
)  # fmt: skip
def test_a_wildcard_is_refused(space, typed):
    for find in (hayfork.find_definitions, hayfork.find_references):
        with pytest.raises(hayfork.HayforkError, match="no wildcards"):
            find(typed, cwd=space.root)


def test_a_question_mark_is_not_dropped(space):
    space.write("a.py", "def paint(): paint()\n")
    assert hayfork.find_references("paint?", cwd=space.root).results == ()
    assert hayfork.find_definitions("paint?", cwd=space.root).results == ()


def test_a_searcher_takes_the_flags_with_and_without_a_server(space):
    space.write("a.py", "def it(): pass\n")
    expected = (0, b"a.py:1:def it(): pass\n", b"")
    assert hayfork.search(["--def", "it"], space.root) == hayfork.SearchResult(*expected, "scan")
    space.serve()
    assert hayfork.search(["--def", "it"], space.root) == hayfork.SearchResult(*expected, "direct")
