"""Every kind of command line gets ripgrep's answer, and the common ones use the index."""

import itertools
import os
import random
import shlex
import sys

import pytest
from pattern.random_patterns import arguments, random_search
from workspace import HFGREP, Workspace, obey_permissions

import hayfork

LATE_NUL = b"needle early\n" + b"0123456789\n" * 9000 + b"\0needle late\n"


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("routes") / "tree") as space:
        space.fill(200)
        files = {
            "src/main.c": "int main(void) {\n  return needle(1);\n}\n",
            "src/deep/util.py": "def needle(x):\n    return 'Needle'\n",
            "src/made.gen.c": "needle, generated\n",
            "src/.secret.c": "needle, hidden\n",
            "docs/far.md": "opening\n" + "filler line\n" * 900 + "closing\n",
            "docs/-": "dashed\n",
            "-": "dashed\n",
            "build/out.c": "needle, built\n",
            "blobs/early.bin": b"binary_mark\n\0binary_mark\n",
            "blobs/tiny.bin": b"x\nbinary_mark\0",
            "blobs/late.bin": LATE_NUL,
            "late.bin": LATE_NUL,
            "odd/bad-\udcff.txt": "odd_mark\n",
            "odd/bad-\udcff.bin": b"strange\n" + LATE_NUL.replace(b"needle", b"other"),
            "odd/new\nline": "odd_mark\n",
            "odd/trailing ": "odd_mark\n",
            ".gitignore": "/build/\n*.gen.c\n",
            ".git/HEAD": "needle in git\n",
            "../patterns": "needle\r\nclosing\n",
            "../config": "# a comment\n\n  --smart-case \r\n--glob\n!*.py\n",
            "../config-with-bom": "\ufeff--smart-case\n",
            "../rules": "*.py\n",
            "../elsewhere/note": "needle\n",
        }
        for name, data in files.items():
            space.write(name, data)
        (space.root / "shortcut").symlink_to("src/deep")
        space.serve()
        yield space


DIRECT = [
    "needle", "-n needle .", "-i NEEDLE src", "-w needle ./src/", "needle src docs", "-t c needle",
    "-g '*.c' needle", "-g '!deep' needle", "--iglob '*.PY' needle", "-T py needle", "-d1 needle",
    "--hidden -g '!.git' needle", "--hidden needle", "-uu needle", "--no-ignore needle",
    "-g '*' needle", "--ignore-file ../rules needle", "-f ../patterns", "-e=needle", "-nA=1 needle",
    "needle shortcut", "needle shortcut/..", "needle {root}", "needle {root}/src/",
    "needle ../tree",
    "--files", "--files -0 --hidden src", "binary_mark", "odd_mark", "dashed", "-- needle src",
    "--type-add 'x:*.py' -tx needle", "needle --no-follow", "-e --explain",
    "--files -S -M80 --max-columns-preview --colors=match:fg:red --heading -n",
    "--engine=default --no-mmap --sort=none --path-separator / --colors line:none needle",
    "--files-without-match needle src docs", "--files-without-match -0 absent src blobs",
    "needle src/main.c", "needle . src", "-L needle", "-z needle", "ab",
]  # fmt: skip
# With the direct route off, these are narrowed.
BOTH = [
    r"'needle\(\w'", "--sort path needle src docs", "--max-filesize 1K needle .", "--crlf needle",
    "needle src blobs/early.bin build/out.c", "needle src no/such/file", "'dash+ed'", "'odd_+mark'",
    "'needle.*'", "'needle.*' {root}", "'needle.*' ../tree/blobs", "--json 'absent.*'",
    "--path-separator + needle",
]  # fmt: skip
NARROWED = [
    r"-U 'opening\n(.*\n)*closing'", "--null-data '(?s)opening.*closing'",
    "-a binary_mark", "--binary needle", "-uuu binary_mark", "--sortr path main .",
    "--sort modified -al needle", "-r '<$0>' needle", "-P '(?<=def )needle'", "--trim needle",
    "--mmap needle", "'absent\\p{{Bogus}}'", "-m x needle", "--color=pink needle", "-U 'needle.*'",
    "-m0 needle", "-q --json needle", "-M9 --max-columns-preview needle",
    "-p --colors=match:fg:blue needle", "--colors=match:fg:pink needle",
]  # fmt: skip
SCANNED = [
    "''", r"'\w+'", "'needle('", "-v needle src", "--files-without-match -c needle",
    "--files-without-match --sort path needle", "--files-without-match needle src src/main.c",
    "--files-without-match -a needle", "--files-without-match -q needle", r"--crlf '\r$'",
    "-c --include-zero needle", "--passthru needle src", "-E latin1 needle", "--engine=odd needle",
    "--no-such-flag needle", "-t nosuchtype needle", "-g '{{' needle", "-A",
    "needle build", "needle ../elsewhere", "needle src//deep", "--type-list",
    "-f missing", "-g '*.none' needle", "--no-index needle", "strange", "-V", "-n",
    "--max-filesize 1K closing", "--max-filesize 0 absent", "--sort path needle",
    "--files -q", "--files --color=always", "--files -M x", "--files --engine=odd",
]  # fmt: skip


@pytest.mark.parametrize(
    ("route", "line"),
    [(route, line) for route, lines in
     {"direct": DIRECT, "narrowed": NARROWED, "scan": SCANNED}.items() for line in lines],
)  # fmt: skip
def test_command_line(tree, route, line):
    args = shlex.split(line.format(root=tree.root))
    if args[0] == "--no-index":
        assert b"reason: --no-index" in tree.run(HFGREP, "--explain", *args).stderr
    else:
        tree.check(*args, route=route)


@pytest.mark.parametrize("line", BOTH)
def test_command_line_on_both_indexed_routes(tree, line):
    tree.check_routes(*shlex.split(line.format(root=tree.root)))


def test_the_index_rules_out_the_other_files(tree):
    for pattern in ("def needle", r"def\s+needle\(", "(?i)DEF NEEDLE", "def (needle|pin)"):
        explained = tree.check(pattern).explained
        # A text of three bytes may be too weak to tell main.c from util.py.
        assert explained["candidates"].startswith(("1 of 21", "2 of 21"))
        assert "def" in explained["plan"]
        assert "barrier" in explained["timings"]


def test_only_the_matching_blocks_are_read(tree):
    assert "files, 1 blocks" in tree.check("closing", route="direct").explained["candidates"]


@pytest.mark.parametrize("path", ["..", "../blobs", "{root}/blobs", "."])
def test_from_a_subfolder(tree, path):
    assert tree.check_routes("needle", path.format(root=tree.root), cwd="src")


def test_a_walk_that_no_glob_can_describe_becomes_a_scan(tree):
    assert tree.check("needle", str(tree.root), cwd="blobs", route="scan").stdout


def test_from_outside_the_tree(tree):
    assert tree.check_routes("needle", str(tree.root), cwd="../elsewhere")
    assert tree.check_routes("needle", "tree", cwd="..")


def test_config_file(tree):
    env = {"RIPGREP_CONFIG_PATH": "../config"}
    assert b"util.py" not in tree.check_routes("needle", env=env)
    assert b"util.py" in tree.check_routes("--no-config", "needle", env=env)
    for name in ("../config-with-bom", "../missing"):
        tree.check("needle", env={"RIPGREP_CONFIG_PATH": name})


def test_standard_input(tree):
    assert tree.check("needle", input=b"a needle\n", route="scan").stdout == b"a needle\n"
    assert tree.check("-f", "-", "src", input=b"needle\n", route="scan").stdout
    assert tree.check("-f", "/dev/stdin", "src", input=b"needle\n", route="scan").stdout
    assert tree.check("needle", "src", input=b"a needle\n", route="direct").stdout


@pytest.mark.parametrize("env", [{}, {"HAYFORK_DIRECT": "0"}], ids=["direct", "narrowed"])
@pytest.mark.parametrize("paths", list(itertools.permutations(["src/deep", "src/main.c", "docs"])))
def test_one_thread_prints_in_the_order_of_the_paths(tree, paths, env):
    args = "-j1", "needle|closing", *paths
    got = tree.check(*args, env=env, route="narrowed" if env else "direct")
    assert got.stdout == tree.run("rg", *args).stdout


@pytest.mark.skipif(sys.platform != "linux", reason="needs O_NOATIME")
def test_indexing_and_searching_leave_access_times_alone(space):
    path = space.write("a.txt", "needle\n")
    os.utime(path, (1, 2))  # older than the last write, so that a read would update it
    space.serve()
    assert hayfork.search(["needle"], space.root).route == "direct"
    assert path.stat().st_atime == 1


def test_the_output_file_is_not_searched(space):
    space.write("a.txt", "needle\n")
    target = space.write("out.txt", "needle before\n")
    space.serve()
    with target.open("ab") as output:
        assert b"route: direct" in space.run(HFGREP, "--explain", "needle", stdout=output).stderr
    assert target.read_text() == "needle before\na.txt:needle\n"


def test_a_closed_pipe_does_not_turn_one_files_matches_into_none(space):
    space.write("big.txt", "needle\n" * 90_000)
    space.serve()
    line = '"$0" -j2 --trim needle | head -1; exit ${PIPESTATUS[0]}'
    assert space.run("bash", "-c", line, HFGREP).returncode == 0


def test_a_closed_pipe_ends_a_search_of_one_file_as_it_ends_ripgreps(space, hfgrep):
    space.write("big.txt", "needle\n" * 400_000)
    space.serve()
    for line, code in [
        ('"$@" needle big.txt | head -1', 1),
        ('"$@" -j2 needle . | head -1', 0),
        ('{ sleep 0.2; "$@" -c needle big.txt; } | true', 0),
    ]:
        for command in (hfgrep, ["rg"]):
            done = space.run("bash", "-o", "pipefail", "-c", line, "bash", *command)
            assert (done.returncode, done.stderr) == (code, b""), (line, command)


@pytest.mark.parametrize(
    "flags", [[], ["-q"], ["-j1"], ["-qj1"], ["-q", "--no-messages"], ["--json"]]
)
@pytest.mark.parametrize(
    "paths", [["src", "missing"], ["missing", "src"], ["src/main.c/x", "docs"]]
)
def test_a_missing_path_is_reported_in_ripgreps_words(tree, flags, paths):
    got, want = (tree.run(each, *flags, "needle", *paths) for each in (HFGREP, "rg"))
    assert (got.returncode, got.stderr) == (want.returncode, want.stderr)


def test_a_server_in_another_locale(space):
    space.write("é/text", "café au lait\n")
    space.write("é/binäry", "café\n".encode() + LATE_NUL)
    space.write("../patterns", "CAFÉ\n")
    space.serve(env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
    assert space.found("café") == space.found("-if", "../patterns", "é") == ["é/binäry", "é/text"]


def test_a_segment_of_empty_files(space, tmp_path):
    """With bounds checks, since a stray read in a kernel need not show in the answer."""
    space.write("empty", "")
    space.serve(env={"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path / "kernels")})
    assert space.found("abc") == []


def test_more_candidates_than_a_command_line_holds(space):
    space.fill(1300)
    for number in range(1200):
        space.write(f"{'-# é'[number % 50 :][:1]}{'n' * 90}{number}", "needle\n")
    space.write("new\nline", "needle\n")
    space.serve()
    assert space.check_routes("-c", "needle.*").count(b":1\n") == 1201
    assert space.check_routes("--sort=path", "-C1", "needle.*")
    assert hayfork.search(["--trim", "needle.*"], space.root).stdout.count(b":needle\n") == 1201
    space.check("--trim", "needle|padding.*", route="scan")


def test_what_cannot_be_read_is_reported_as_ripgrep_reports_it(space):
    space.popen_options = {"preexec_fn": obey_permissions}
    space.write("open.txt", "needle\n")
    locked = [space.write("locked.txt", "needle\n"), space.write("vault/a", "needle\n").parent]
    space.serve()
    for path in locked:
        path.chmod(0)
        for env in ({}, {"HAYFORK_DIRECT": "0"}):
            got = space.check("needle", env=env)
            assert got.returncode == 2
            assert path.name.encode() + b": Permission denied" in got.stderr
            assert got.stderr.count(b"rg: ") == 1
        space.settle()
        assert space.check("absent", route="direct").returncode == 2
        assert space.check("-q", "needle").returncode == 0
        path.chmod(0o700)
        assert len(space.found("needle")) == 3


def test_a_bad_line_in_an_ignore_file_is_still_reported(space):
    space.write(".gitignore", "{unclosed\n")
    space.write("a.txt", "needle\n")
    space.serve()
    assert b"error parsing glob" in space.check("needle", route="direct").stderr
    assert b"error parsing" not in space.check("--no-messages", "needle").stderr
    space.write(".gitignore", "")
    assert b"error parsing" not in space.check("needle", route="direct").stderr


@pytest.mark.parametrize("seed", range(2))
def test_candidates_always_include_ripgreps_matches(space, seed):
    rng = random.Random(seed)
    rounds = int(os.environ.get("FUZZ_ROUNDS", "200"))
    searches = [random_search(rng, simple=number % 3 == 0) for number in range(rounds)]
    for number, search in enumerate(searches):
        padding = b"0123456789\n" * rng.choice([0, 371, 372, 800])
        space.write(f"{number % 9}/{number}", padding + search.text.replace(b"\0", b""))
    space.serve()
    indexed = 0
    with hayfork.Searcher(space.root) as searcher:
        for search in searches:
            args = ["-c", *rng.choice([[], [], ["-U"], ["--crlf"]]), *arguments(search.patterns)]
            if any("\0" in arg for arg in args):
                continue
            got, want = searcher.search(args), space.run("rg", *args)
            assert sorted(got.stdout.split()) == sorted(want.stdout.split()), args
            assert got.exit_code == want.returncode, args
            indexed += got.route != "scan" and got.exit_code == 0
    assert indexed > rounds / 8


@pytest.mark.parametrize("holders", [0, 3, 100])
def test_a_long_text_is_told_from_its_near_misses_in_few_blocks_or_many(space, holders):
    for number in range(holders):
        space.write(f"whole/{number}", "call ext4_regular_allocator here\n")
    for number in range(10):  # every 4-gram of the text, but not the text
        space.write(f"parts/{number}", "ext4_regular_al\nregular_allocator\n")
    space.serve()
    assert len(space.check("ext4_regular_allocator", route="direct").stdout.splitlines()) == holders
    space.check_routes(r"ext4_regular_allocator\s+\w+")
