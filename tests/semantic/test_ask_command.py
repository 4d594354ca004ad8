"""`hayfork ask` and its Python API, with no server."""

import json
import os
import random
import re
from pathlib import Path

import pytest
from asking import ask, write_project
from workspace import HAYFORK, obey_permissions

import hayfork
from hayfork.semantic.command.parser import parse, question_of
from hayfork.semantic.command.render import AnswerPrinter
from hayfork.semantic.question import Answer, Hit
from hayfork.system import programs
from hayfork.system.paths import SEMANTIC_NAME, cache_folder


@pytest.fixture
def project(space):
    return write_project(space)


def found(query, path, **options):
    return [hit.path for hit in hayfork.ask(query, path, profile="lexical", **options).hits]


def test_every_profile_with_the_real_model(real_model, project):
    first = ask(project, "total price")
    assert (first["profile"], first["paths"][0]) == ("lexical", "shop/basket.py")
    assert "vectors: 0/5 chunks" in first["said"]
    assert b"as 5 chunks (5 embedded now" in project.index("--semantic").stdout
    question = "automobile storage"  # no file has either word
    assert ask(project, "--lexical", question)["paths"] == []
    for profile in ("fast", "balanced", "quality"):
        answer = ask(project, "--profile", profile, question)
        assert answer["profile"] == profile
        assert answer["notes"] == ['no file that was searched has "automobile" or "storage"']
        assert answer["paths"][0] == "shop/garage.py"
    project.write("zoo.py", "def feed_lions(keeper, meat):\n    keeper.throw(meat)\n")
    assert ask(project, "--profile=Fast", "wild animals eating")["paths"][0] == "zoo.py"


def test_the_real_reranker_has_a_part_in_the_scores(real_reranker, project):
    answer = ask(project, "--lexical", "--rerank", "total price of a basket")
    assert (answer["reranked"], answer["said"]) == (True, "")
    assert answer["paths"][0] == "shop/basket.py"
    assert any("rerank" in signal["name"] for signal in answer["hits"][0]["signals"])


def test_without_a_model_it_says_so_and_answers_by_words(project):
    done = project.run(HAYFORK, "index", "--semantic")
    assert done.returncode == 2
    assert b"download" in done.stderr
    answer = ask(project, "--rerank", "total price")
    assert (answer["profile"], answer["reranked"]) == ("lexical", False)
    assert answer["paths"][0] == "shop/basket.py"
    assert re.search("ranked by words alone.*download", answer["said"])
    assert "not reranked" in answer["said"]


def test_a_lexical_question_never_starts_the_model(project):
    assert ask(project, "--lexical", "total price")["said"] == ""
    assert not Path(cache_folder(), "models").exists()


def test_the_forms_of_output(project):
    words = HAYFORK, "ask", "--lexical", "-n1", "park car"
    assert project.run(*words, "-q").stdout == b"shop/garage.py:1-3\n"
    assert project.run(*words).stdout.decode().splitlines()[:2] == [
        "shop/garage.py:1-3 function park_car",
        "  1: def park_car(car, garage):",
    ]
    assert b"\x1b[1;31mpark" in project.run_on_terminal(*words).stdout
    assert b"\x1b" not in project.run_on_terminal(*words, env={"NO_COLOR": "1"}).stdout
    explained = project.run(*words, "--explain")
    assert re.search(rb"score [\d.]+: .*lexical \+", explained.stdout)
    assert b"profile: lexical" in explained.stderr
    nothing = project.run(HAYFORK, "ask", "--lexical", "zzzqqq")
    assert (nothing.returncode, nothing.stdout) == (0, b"")
    assert b"no results" in nothing.stderr


def printed(text, matches=(), words=(), path="a.py"):
    hit = Hit(path, 1, text.count("\n") + 1, text, "python", "class", path, 1.0, matches, ())
    answer = Answer("/tree", (hit,), "lexical", False, 1, 0, 0, (path,))
    printer = AnswerPrinter(parse(["query", "--color=never", *words]), "/tree", {}, terminal=True)
    return printer.stdout(answer) + printer.stderr(answer)


@pytest.mark.parametrize("words", [[], ["--full"], ["-q", "--explain"], ["--json"]])
def test_nothing_in_a_file_or_its_name_steers_a_terminal(words):
    hostile = "\x1b]0;title\x07\x9b2J\r\x08\u202e\udc9b"
    output = printed(f"one {hostile} two", ((2, 8),), words, path=f"a{hostile}\n.py")
    assert output.replace("\n", "").isprintable()
    assert "title" in output


def test_a_snippet_is_the_part_with_the_matches():
    text = "filler\n" * 30 + "x" * 500 + " needle " + "y" * 500 + "\nlast"
    start = text.index("needle")
    output = printed(text, ((start, start + 6),))
    assert re.search(r"31: \.\.\.x+ needle y+\.\.\.\n", output)
    assert output.count("filler") < 8
    assert printed(text, (), ["--full"]).count("filler") == 30


def test_filters(project):
    def among(path=".", **filters):
        return sorted(found("def func basket", project.root / path, **filters))

    assert among("shop") == ["shop/basket.py", "shop/garage.py"]
    assert among("shop/garage.py") == ["shop/garage.py"]
    assert among(languages=["go"]) == ["net/socket.go"]
    assert among(globs=["*.py", "!shop/", "!tests/"]) == ["net/backoff.py"]
    assert among(content_exclude=["SHOP/", f"{project.root}/net"]) == ["tests/test_basket.py"]
    assert len(among(limit=2)) == 2
    nothing = hayfork.ask("basket", project.root, profile="lexical", languages=["rust"])
    assert nothing.notes == ("no file passes the filters",)
    plain, equal = (
        hayfork.ask("assert", project.root, profile="lexical", include_tests=flag).hits[0].score
        for flag in (False, True)
    )
    assert plain < equal


def test_globs_and_types_choose_the_files_that_ripgrep_does(space):
    names = "a.js b.vue c.ts d.cu Makefile src/e.py src/src src/f.js lib/src/g.h lib/x.md lib/[y].c"
    write_project(space, dict.fromkeys(names.split(), "basket\n"))
    globs = "src src/ src/** src/* /src **/src/** *.js *.{py,h} lib/*/*.h * ** [a-c].* lib/**/*.md"
    flags = [f"-g{sign}{glob}" for glob in globs.split() for sign in ("", "!")]
    flags += [f"-{how}{name}" for name in ("js", "cuda", "make", "c", "all") for how in "tT"]
    rng = random.Random(0)
    for words in [[flag] for flag in flags] + [rng.sample(flags, 3) for _ in range(30)]:
        paths = rng.choice([["."], ["."], ["src", "lib/src"], ["lib", "a.js"]])
        listed = space.run(programs.ripgrep(), "--files", *words, *paths).stdout.decode().split()
        question = question_of(parse(["basket", *words]), ".", {})
        filters = {"globs": question.globs, "types": question.types, "limit": 20}
        ours = found("basket", [space.root / path for path in paths], **filters)
        assert sorted(ours) == sorted(path.removeprefix("./") for path in listed), (words, paths)


@pytest.mark.parametrize("served", ["false", "true"])
def test_types_are_those_of_the_users_ripgrep_config(space, tmp_path, served):
    write_project(space, dict.fromkeys(["a.py", "b.tac", "c.vue", "d.go", "e.js"], "basket\n"))
    lines = "--type-add=py:*.tac", "--type-add=web:*.{vue,js}", "--type-add=both:include:web,go"
    (config := tmp_path / "config").write_text("\n".join([*lines, "--count", "--color=always"]))
    env = {"RIPGREP_CONFIG_PATH": str(config), "HAYFORK_AUTOSTART": served}
    for flags, names in [("-tpy", "ab"), ("-Tweb", "abd"), ("-tboth -Tgo", "ce")]:
        paths = ask(space, "--lexical", "basket", *flags.split(), env=env)["paths"]
        assert sorted(path[0] for path in paths) == list(names)
    config.unlink()
    assert ask(space, "--lexical", "basket", "-tpy", env=env)["paths"] == ["a.py"]


def test_a_subfolder_shares_its_repositorys_index(project):
    project.write("shop/old/basket.py", "basket = 1\n")
    here = ask(project, "--lexical", "def basket", cwd="shop")
    assert here["root"] == str(project.root)
    assert sorted(here["paths"]) == ["basket.py", "garage.py", "old/basket.py"]
    assert ask(project, "basket", "--lexical", "-g", "old/*", cwd="shop")["paths"] == [
        "old/basket.py"
    ]
    others = ask(project, "connection assert", "--lexical", "../net", "../tests", cwd="shop")
    assert sorted(others["paths"]) == ["../net/socket.go", "../tests/test_basket.py"]


def test_a_folder_that_its_repository_ignores_is_a_tree_itself(project):
    project.write(".gitignore", "build/\n*.log\n")
    project.write("build/made.py", "basket = 1\n")
    answer = hayfork.ask("basket", project.root / "build", profile="lexical")
    assert (answer.root, answer.hits[0].path) == (str(project.root / "build"), "made.py")
    assert not project.folder.exists()
    with pytest.raises(hayfork.HayforkError, match="an ignore rule"):
        found("basket", project.write("run.log", "basket"))


def test_a_home_directory_or_the_root_is_not_indexed_unasked(home):
    (home / ".git").mkdir()
    (home / "notes").mkdir()
    (home / "notes/plan.md").write_text("plant apple trees\n")
    for path in (home, home.parent, "/"):
        with pytest.raises(hayfork.HayforkError, match="not indexed automatically"):
            found("apple", path)
    assert found("apple", home / "notes") == ["plan.md"]
    with pytest.raises(hayfork.ModelUnavailableError):
        hayfork.index_semantic(home)
    assert found("apple", home) == ["notes/plan.md"]


def test_what_is_left_out_and_how_to_bring_it_in(project, monkeypatch):
    project.write("vendored/lib.py", "def zebra(): pass\n")
    project.write(".env", "zebra=secret\n")
    listing = project.run(HAYFORK, "ask", "--left-out").stdout.decode()
    assert re.fullmatch(r"\.env: secret.*\nvendored/lib\.py: vendored.*\n", listing)
    assert found("zebra", project.root) == []
    (note,) = hayfork.ask("giraffe", project.root, profile="lexical").notes
    assert re.search("2 file.*--left-out", note)
    monkeypatch.setenv("HAYFORK_ASK_INCLUDE", "vendored/")
    assert found("zebra", project.root) == ["vendored/lib.py"]
    assert list(hayfork.left_out(project.root)) == [".env"]


@pytest.mark.parametrize("has_server", [False, True])
def test_a_long_question_comes_from_stdin_as_it_was_saved(project, has_server):
    if has_server:
        project.load_for_ask()
    report = "The sum is wrong\n\n" + "I tried it again today.\n" * 4000 + "`total_price` fails\n"
    for data in report.encode(), report.replace("\n", "\r\n").encode("utf-16"):
        answer = ask(project, "--lexical", "-", "shop", input=data)
        assert (answer["query"], answer["paths"][0]) == (report, "shop/basket.py")


def test_an_endless_question_is_refused(project):
    with open("/dev/zero", "rb") as endless:
        done = project.run(HAYFORK, "ask", "-", stdin=endless)
    assert (done.returncode, b"shorten" in done.stderr) == (2, True)


def test_vimgrep_points_at_the_match_and_l_names_each_file_once(space):
    steps = (f"def step_{n}():\n" + f"    swath({n})\n" * 45 for n in range(4))
    write_project(space, {"a.py": "".join(steps), "b.py": "x = 1\né = 'swath' # windrow\n"})
    write_project(space, {"c.txt": "A swath, and a lot of other words.\n"})

    def output(*words):
        return space.run(HAYFORK, "ask", "--lexical", *words).stdout.decode().splitlines()

    assert output("--vimgrep", "windrow") == ["b.py:2:16:é = 'swath' # windrow"]
    assert len(output("-q", "-n4", "swath")) == 4
    assert sorted(output("-l", "-n4", "swath")) == ["a.py", "b.py", "c.txt"]


def test_any_text_is_a_question(project):
    for text in ['"basket', "basket AND (", "NEAR(basket*", "terms:basket", "basket 🧺", "-basket"]:
        assert found(text, project.root)[0] == "shop/basket.py"
    for text in ["🧺", '"', "\udcff", "\0", "%s'; --"]:
        assert found(text, project.root) == []
    assert parse(["-q", "--", "--json", "-n"]).paths == ["-n"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "give a question"),
        (["  "], "empty"),
        (["x" * 100_001], "shorten"),
        (["-"], "empty"),
        (["word", "-l", "--vimgrep"], "not allowed with"),
        (["how", "baskets", "work"], "in quotes"),
        (["two words", "missing"], "missing: No such file"),
        (["word", "--nonsense"], "unknown option --nonsense"),
        (["word", "-n0"], "from 1 to"),
        (["word", "-q", "--json"], "not allowed with"),
        (["word", "--lang=klingon"], "klingon"),
        (["word", "-t", "rs"], "--lang takes"),
        (["word", "--semantic-weight=nan"], "weights"),
        (["word", "--index-path="], "needs a folder"),
    ],
)
def test_bad_input_is_named(project, words, said):
    done = project.run(HAYFORK, "ask", "--lexical", *words)
    assert (done.returncode, done.stdout) == (2, b"")
    assert re.fullmatch(f"hayfork: .*{said}.*\n", done.stderr.decode())


def test_an_empty_tree_leaves_no_index(space):
    for words in (["ask", "anything"], ["index", "--semantic"]):
        done = space.run(HAYFORK, *words)
        assert (done.returncode, b"nothing to search" in done.stderr) == (2, True)
    assert not space.folder.exists()


def test_an_unwritable_cache_is_named_and_another_place_works(project):
    Path(cache_folder()).mkdir(mode=0o500, parents=True)
    project.popen_options = {"preexec_fn": obey_permissions}
    done = project.run(HAYFORK, "ask", "--lexical", "basket")
    assert (done.returncode, done.stderr.count(b"read-only")) == (0, 1)
    done = project.run(HAYFORK, "ask", "--lexical", "basket", env={"TMPDIR": cache_folder()})
    assert (done.returncode, b"--index-path" in done.stderr) == (2, True)
    for _ in range(2):  # by the second time, the index's own files are in the tree
        done = project.run(HAYFORK, "ask", "--lexical", "--json", "--index-path=index", "basket")
        assert json.loads(done.stdout)["chunks"] == 5


def test_a_damaged_store_is_rebuilt(project):
    assert found("park", project.root) == ["shop/garage.py"]
    store = project.folder / SEMANTIC_NAME / "chunks.sqlite"
    for kept_bytes in (0, 4096, 20_000):
        size = store.stat().st_size
        store.write_bytes(store.read_bytes()[:kept_bytes] + os.urandom(size - kept_bytes))
        assert found("park", project.root) == ["shop/garage.py"]


def test_exclusion_is_read_as_the_agents_tools_read_it(project):
    project.write("shop/.git/HEAD", "")
    link = project.root.parent / "link"
    link.symlink_to(project.root)
    everything = {"shop/basket.py", "tests/test_basket.py"}
    for rule, left in (
        ("/other.py", everything),
        ("/basket.py", {"tests/test_basket.py"}),
        (f"{link}/tests/", {"shop/basket.py"}),
        (f"{project.root.parent}/", set()),
    ):
        assert set(found("total price", project.root, content_exclude=[rule])) == left, rule


@pytest.mark.parametrize("ignored", ["", "private/"])
def test_globs_start_from_the_working_folder_though_the_named_one_is_ignored(space, ignored):
    files = dict.fromkeys(
        ["src/own.py", "private/a.py", "private/cust/b.py"], "def stack(): pass\n"
    )
    write_project(space, files | {".gitignore": ignored})

    def found(glob, path="private", cwd="."):
        answer = ask(space, "--lexical", "stack", path, "-g", glob, cwd=cwd)
        return sorted(each.rpartition("/")[2] for each in answer["paths"])

    assert found("!private/cust/**") == found("!*/cust/") == ["a.py"]
    assert found("private/cust/**") == found("**/private/c*/*") == ["b.py"]
    assert found("!cust/**") == found("!private") == ["a.py", "b.py"]
    assert found("!cust/**", "../private", "src") == ["a.py", "b.py"]
    assert found("!cust/**", ".", "private") == ["a.py"]


def test_a_glob_from_above_the_repository_starts_there_or_at_the_root(space):
    write_project(space, dict.fromkeys(["a/a.py", "b/b.py"], "def stack(): pass\n"))
    name = space.root.name
    for glob in (f"{name}/a/**", "a/**", f"!{name}/b/**"):
        answer = ask(space, "--lexical", "stack", name, "-g", glob, cwd="..")
        assert answer["paths"] == [f"{name}/a/a.py"]
