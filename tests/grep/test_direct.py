"""The direct route must print, byte for byte, what ripgrep prints."""

import json
import mmap
import os
import random
import resource
import subprocess
import sys

import psutil
import pytest
from grep.awkward_text import random_file
from workspace import HFGREP, Workspace, wait_until

from hayfork.grep.index.builder import BLOCK_BYTES, CHUNK_BYTES

PATTERNS = [
    ["needle"], ["-i", "needle"], ["-w", "needle"], ["-iw", "needles"], ["-S", "Needle"],
    ["-S", "kelvin"], ["-i", "MISTER"], ["-i", "straße"], ["-i", "café"], ["-i", "λόγος"], ["検索"],
    ["-x", "needle"], ["^needle"], ["needle$"], [r"\bneedle\b"], ["-F", "a.b*c"],
    ["-F", '"quoted\\"'], ["-w", "-e", "--flag"], ["needle|needles|kelvin"], ["[gs]et_name"],
    ["-e", "needles", "-e", "needle"], ["abcabc"], ["(?i)Kelvin|café"], ["nowhere_at_all"],
    ["Needle|MISTER|b"], ["-e", "ne", "-e", "Kelvin"], ["-i", "ke|needle"], ["é|\u212a"],
]  # fmt: skip
MODES = [
    [],
    [],
    [],
    [],
    ["-l"],
    ["-c"],
    ["--count-matches"],
    ["-q"],
    ["--json"],
    ["--vimgrep"],
    ["-o"],
    ["--files-without-match"],
]
EXTRAS = [
    "-n", "-N", "-H", "-I", "--column", "--no-column", "-b", "--heading", "--no-heading", "-p",
    "-0", "-m1", "-m3", "-A1", "-A70", "-B2", "-B200", "-C1", "-C0", "-M6", "-M7",
    "-M40", "--color=always", "--color=never", "--color=auto", "-c", "-l", "-j1",
    "--line-buffered",
]  # fmt: skip
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "60"))


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("direct") / "tree") as space:
        rng = random.Random(1)
        for number in range(150):
            space.write(f"many/{number % 5}/f{number}.txt", random_file(rng))
        for number in range(40):
            space.write(f"single/{number}/only.txt", random_file(rng))
        for name in ['q"uo\\te', "naïve", "sp ace", "[x]*{y}"]:
            space.write(f"many/{name}.txt", "needle\n")
            space.write(f"many/{name}.bin", b"needle\n" * 20000 + b"\0")
        space.serve()
        yield space


def random_arguments(rng):
    return [*rng.choice(MODES), *rng.sample(EXTRAS, rng.randint(0, 4)), *rng.choice(PATTERNS)]


@pytest.mark.parametrize("terminal", [False, True], ids=["pipe", "terminal"])
@pytest.mark.parametrize("seed", range(2))
def test_random_searches_print_what_ripgrep_prints(awkward, seed, terminal):
    rng = random.Random(f"{seed} {terminal}")
    direct = 0
    for _ in range(ROUNDS):
        args = [*random_arguments(rng), *rng.choice([[], ["many"], ["./many/1/", "many/2"]])]
        if "--json" in args and {"-c", "-l"} & set(args):
            args.remove("--json")
        direct += awkward.check(*args, terminal=terminal).explained["route"] == "direct"
    assert direct > ROUNDS * 0.75


@pytest.mark.parametrize("terminal", [False, True], ids=["pipe", "terminal"])
def test_one_file_is_printed_in_ripgreps_order(awkward, terminal):
    rng = random.Random(f"order {terminal}")
    run = awkward.run_on_terminal if terminal else awkward.run
    printed = 0
    for _ in range(2 * ROUNDS):
        args = [*random_arguments(rng), f"single/{rng.randrange(40)}"]
        if "--json" not in args:
            got, want = run(HFGREP, *args), run("rg", *args)
            assert (got.returncode, got.stdout) == (want.returncode, want.stdout), args
            printed += bool(want.stdout)
    assert printed > ROUNDS / 5


@pytest.mark.parametrize("env", [{"NO_COLOR": ""}, {"TERM": "dumb"}, {"TERM": ""}])
def test_colour_follows_the_clients_environment(awkward, env):
    awkward.check("kelvin", route="direct", terminal=True, env=env)


@pytest.mark.parametrize("flags", [["-n"], ["-C3"], ["--heading", "-A1"], ["--json"]])
def test_each_files_lines_stay_together(space, flags):
    for number in range(6):
        space.write(f"big{number}.txt", "".join(f"needle {i}\nhay\n" for i in range(40000)))
    space.serve()
    lines = space.check(*flags, "needle", route="direct").stdout.splitlines()
    if flags == ["--json"]:
        owners = [json.loads(line)["data"]["path"]["text"] for line in lines[:-1]]
    else:
        owners = [line[:4] for line in lines if line.startswith(b"big")]
    assert sum(a != b for a, b in zip(owners, owners[1:], strict=False)) == 5  # noqa: RUF007


def test_matches_and_context_across_block_edges(space):
    for shift in range(-9, 9):
        padding = "." * 63 + "\n"
        text = (padding * 64)[: BLOCK_BYTES + shift - 1] + "\nneedle\n" + padding * 200
        space.write(f"edge{shift}.txt", text + "last needle")
        space.write(f"inside{shift}.txt", "." * (BLOCK_BYTES + shift) + "needle\n" + padding * 70)
    space.serve()
    for flags in (["-nb"], ["-nC2"], ["-nB70"], ["-nA70"], ["-c"], ["-x"]):
        assert space.check_routes(*flags, "needle")


def test_very_long_lines(space):
    space.write("wide.txt", "a\n" + "needle " * 100_000 + "\nneedle\n")
    for shift in range(-3, 4):
        space.write(f"cut{shift}.txt", "." * (CHUNK_BYTES - 3 + shift) + "marker" + "." * 99)
    space.write("ends.txt", "first" + "." * (CHUNK_BYTES + 99) + "final\n")
    space.serve()
    for flags in (["-n"], ["--json"], ["-o"], ["-M80", "--column"], ["--color=always"]):
        assert space.check_routes(*flags, "needle")
    assert len(space.found("marker")) == 7
    assert space.found("first.*final") == ["ends.txt"]


@pytest.mark.parametrize(
    "flags", [["--vimgrep", "-C2"], ["--vimgrep", "-pB3"], ["--json", "-A1"], ["-nob"]]
)
def test_a_piece_that_prints_more_than_the_buffer_holds(space, flags):
    rng = random.Random(2)
    lines = [rng.choice(["aaa" * 120, "hay", "hay", ""]) for _ in range(3000)]
    space.write(f"{'n' * 200}.txt", "\ufeff" + "\n".join(lines))
    space.serve()
    got = space.check(*flags, "aaa", route="direct")
    assert len(got.stdout) > 2 << 20
    assert "--json" in flags or got.stdout == space.run("rg", *flags, "aaa").stdout


def test_wide_lines_are_not_repeated_in_the_servers_memory(space):
    space.write("wide.txt", "needle " * 2000 + "\n" + "hay\n" * 5000 + "needle\n")
    space.write("narrow.txt", "needle needle\n")
    space.serve()
    got = space.check("--vimgrep", "needle", route="direct")
    assert "1 of the files went to ripgrep" in got.explained["reason"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_long_context_over_long_lines_fits_a_limited_address_space(space):
    space.write("wide.jsonl", ("lorem ipsum " * 8000 + "needle\n") * 400)
    space.serve()
    assert space.check("-M50", "-c", "needle", route="direct").stdout  # starts the threads
    limit = psutil.Process(space.server.pid).memory_info().vms + (300 << 20)
    resource.prlimit(space.server.pid, resource.RLIMIT_AS, (limit, limit))
    assert len(space.check("-M50", "-B1000", "needle").stdout.splitlines()) == 400


def test_a_file_whose_stamp_has_changed_is_not_read_by_block(space):
    """A write through an open mapping raises no event, so only the stamp gives it away."""
    path = space.write("moved.txt", "needle\n" + "........\n" * 2000)
    space.serve()
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as view:
        view[-9:-3] = b"needle"
        got = space.check("-n", "needle", route="direct")
    assert got.stdout == b"moved.txt:1:needle\nmoved.txt:2001:needle..\n"


def test_a_closed_pipe_ends_quietly_and_frees_the_server(space):
    for number in range(20):
        space.write(f"{number}.txt", "needle\n" * 200_000)
    space.serve()
    server = psutil.Process(space.server.pid)

    def open_files():
        return [each for each in server.open_files() if each.path.endswith(".txt")]

    with subprocess.Popen(
        [HFGREP, "needle"], cwd=space.root, stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE, stderr=subprocess.PIPE,
    ) as client:  # fmt: skip
        assert client.stdout.readline().endswith(b":needle\n")
        wait_until(open_files, "the search waits for its reader")
        client.stdout.close()
        assert (client.wait(), client.stderr.read()) == (0, b"")
    wait_until(lambda: not open_files(), "the search ends")
