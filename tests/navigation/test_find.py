"""Half-remembered paths."""

import os
import unicodedata

import pytest

import hayfork

PATHS = [
    "app/models/user.rb", "app/controllers/user_controller.rb", "test/models/user_test.rb",
    "src/HttpRequestParser.java", "kernel/sched/fair.c", "docs/Straße und Wege.md", "Makefile",
    "lib/Makefile", "net/ipv4/tcp_input.c", "文档/安装指南.md", ".github/hidden.yml",
    unicodedata.normalize("NFD", "notes/résumé.txt"), os.fsdecode(b"old/caf\xe9_menu.txt"),
]  # fmt: skip


@pytest.fixture(scope="module", params=[0, 400], ids=["few files", "many files"])
def tree(request, tmp_path_factory):
    """Among many files, trigrams choose those that are judged."""
    root = tmp_path_factory.mktemp("tree")
    for name in [*PATHS, *(f"parts/{n % 9}/widget_{n}.c" for n in range(request.param))]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


@pytest.mark.parametrize(
    ("words", "index"),
    [
        ("user model", 0), ("modeluser", 0), ("Controller User", 1), ("UserController", 1),
        ("user-controler", 1), ("user test", 2), ("http_request_parser", 3), ("parser http", 3),
        ("HTTPREQUESTPARSER.JAVA", 3), ("ｆａｉｒ", 4), ("fiar", 4), (r"sched\fair.c", 4),
        ("kernel/sched/fair.c:120", 4), ("strasse", 5), ("makefile", 6), ("lib makefile", 7),
        ("tcp inptu", 8),
        ("inptutcp", 8), ("安装", 9), ("résumé", 11), ("resume", 11), ("menu", 12),
    ],
)  # fmt: skip
def test_the_intended_file_comes_first(tree, words, index):
    assert hayfork.find_files(words, cwd=tree).results[0] == PATHS[index]


def test_every_word_must_fit_or_it_is_only_a_suggestion(tree):
    found = hayfork.find_files("user controller zebra", cwd=tree)
    assert (found.results, found.suggestions[0]) == ((), PATHS[1])


def test_paths_globs_and_types_choose_the_files(tree):
    assert hayfork.find_files("user", ["test", "test"], cwd=tree).results == (PATHS[2],)
    assert hayfork.find_files("user", cwd=tree, glob="!app/**").results == (PATHS[2],)
    assert hayfork.find_files("user", cwd=tree, type="c").results == ()
    assert hayfork.find_files("hidden", cwd=tree).results == ()


def test_a_higher_limit_only_adds_to_the_end(tree):
    every = hayfork.find_files("widget", cwd=tree, limit=1000).results
    assert len(every) == len(list(tree.rglob("widget*")))
    for limit in (1, 20, 160):
        assert hayfork.find_files("widget", cwd=tree, limit=limit).results == every[:limit]


def test_an_empty_folder(tmp_path):
    assert hayfork.find_files("anything", cwd=tmp_path) == hayfork.Found(
        (), notes=("no file path matches anything",)
    )


@pytest.mark.parametrize(("word", "index"), [("fair", 4), ("controller", 1)])
def test_a_typo_may_be_anywhere_in_a_word(tree, word, index):
    for at in range(len(word)):
        head, tail = word[:at], word[at:]
        for rest in (tail[1:], f"x{tail}", f"x{tail[1:]}", tail[:2][::-1] + tail[2:]):
            assert PATHS[index] in hayfork.find_files(head + rest, cwd=tree).results
