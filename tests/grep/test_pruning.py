"""What the index rules out is never a match, and it rules out what it should."""

import os
import random
import re
import subprocess

import pytest
from workspace import HFGREP, Workspace, wait_until

from hayfork.grep.index.builder import BLOCK_BYTES

FILLER = "an ordinary line\n" * (BLOCK_BYTES // 8)
ODD = {
    "han": "x 検索 y\n", "greek": "λόγος\n", "trailing": "space \n", "tab": "tab\t\n",
    "wide-space": "ideographic\u3000\n", "return": "semi;\r\n", "last": "no newline ",
    "long": "x" * 199 + "\n", "longer": "y" * 200 + "\n", "wide": "é" * 120 + "\n",
    "at": "@@\n", "kelvin": "\u212a\n", "nul": FILLER * 12 + "end \0tail\n",
    "mixed": "\t  \tAn Ordinary;;\n",
}  # fmt: skip


def files_read(got):
    return int(re.match(r"\d+", got.explained["candidates"])[0])


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("pruning") / "tree") as space:
        for name, text in ODD.items():
            space.write(name, FILLER + text)
            space.write(f"plain/{name}", FILLER)
        space.serve()
        yield space


@pytest.mark.parametrize(
    "pattern",
    [
        r"\p{Han}", r"[\p{Greek}@]+", r"\P{ASCII}", r"[^\x00-\x7F]", r"\s+$", r"[ \t]$", ".{200,}",
        "^.{120}$", "@@", ";$", r"\t", "é", "(?i)k", r"@|\s$|.{200}", r"(;|\t)$",
        r"\t +\t", r"\r$", r"[\r\n]", ";;$", "An", "Ordinary", "An|space", r"An|spa\w+",
    ],
)  # fmt: skip
@pytest.mark.parametrize("flags", [["-n"], ["-c", "--crlf"], ["-o"]])
def test_a_pattern_with_no_fixed_text_reads_few_files(odd, pattern, flags):
    got = odd.check(*flags, pattern)
    if flags == ["-n"]:
        assert got.explained["route"] == "direct", got.explained
        assert files_read(got) < len(ODD)
    odd.check(*flags, pattern, "nul", "plain")


@pytest.mark.parametrize(
    "args", [[r"\p{Nope}"], ["-i", r"\P{Lu}"], ["-U", r"[^\p{L}]{3}"], ["-U", r"e\P{L}n"]]
)
def test_properties_that_are_left_to_ripgrep(odd, args):
    assert odd.check("-c", *args).explained["route"] != "direct"


def test_paths_whose_names_begin_alike_are_told_apart(space):
    rng = random.Random(1)
    names = ["a", "a-b", "a.b", "a0", "ab", "a b", "a\1", "é"]
    folders = [*names, *(f"{one}/{other}" for one in names for other in names)]
    files = [f"{folder}/{name}.c" for folder in folders for name in rng.sample(names, 3)]
    for file in files:
        space.write(file, f"{FILLER}needle\n" if rng.random() < 0.2 else "needle\n")
    space.serve()
    for _ in range(25):
        paths = [*rng.sample(folders, rng.randint(1, 3)), *rng.sample(files, rng.randint(0, 2))]
        assert space.check("-c", "needle", *paths).returncode == 0


def test_each_alternative_is_found_however_many_there_are(space):
    words = [f"word{number:02}x" for number in range(64)]
    for number, word in enumerate(words):
        space.write(f"f{number % 7}/{word}", f"{word}\n{FILLER}{words[-number].upper()}\n")
    space.serve()
    for flags in ([], ["-i"]):
        got = space.check(*flags, "-n", "|".join([*words[1:], "d00"]), route="direct")
        assert got.stdout.count(b"\n") == len(words) * (1 + len(flags))


@pytest.mark.parametrize("flag", ["--sort=modified", "--sortr=modified"])
def test_files_by_time_are_in_ripgreps_order(space, flag):
    rng = random.Random(2)
    for number in range(120):
        space.write(name := f"d{number % 3}/e{number % 5}/f{number}", "text\n")
        os.utime(space.root / name, ns=(0, 10**18 + rng.randrange(4)))
    space.serve()
    for paths in ([], ["d2", "d0/e1"], ["-g", "f1*"]):
        want = space.run("rg", "--files", flag, *paths).stdout
        assert space.check("--files", flag, *paths, route="direct").stdout == want


def fill_many_folders(space):
    for number in range(400):
        space.write(f"d{number}/file", "needle\n" if number == 7 else "hay\n")


def test_a_search_does_not_wait_for_a_large_tree_to_be_listed(space):
    fill_many_folders(space)
    space.serve()
    space.check("hay", route="direct")
    first = space.check("--no-ignore-vcs", "hay", route="scan")
    assert "listing" in first.explained["reason"]
    wait_until(
        lambda: space.check("--no-ignore-vcs", "hay").explained["route"] == "direct",
        "the files are listed",
    )


def test_a_rare_word_is_found_by_the_index_at_the_first_use_of_other_rules(space):
    fill_many_folders(space)
    space.write(".gitignore", "*.o\nbuild/\n")
    space.write(".ignore", "*.tmp\n!kept.o\n")
    for name in ("d1/a.o", "d2/build/deep/a", "d3/a.tmp", "d4/kept.o", "d5/.hidden"):
        space.write(name, "needle\n")
    space.serve()
    for flags in (["--no-ignore-vcs"], ["-u"], ["--no-ignore-dot", "--hidden"]):
        assert space.check(*flags, "needle", route="direct").returncode == 0
    space.check("--no-ignore-exclude", "-g", "*.o", "needle", ".", route="direct")
    space.check("--no-ignore-global", "--trim", "needle", route="narrowed")
    assert space.check("--no-ignore-files", "absent").returncode == 1


def test_a_warning_is_not_lost_at_the_first_use_of_other_rules(space):
    fill_many_folders(space)
    space.write("d1/.ignore", "{unclosed\n")
    space.serve()
    assert b"error parsing glob" in space.check("--no-ignore-vcs", "needle").stderr


def test_a_small_folder_is_not_held_up_by_new_names(space):
    fill_many_folders(space)
    space.serve()
    for turn in range(5):
        space.write(f"d1/new{turn}/file", "needle\n")
        for number in range(600 * (turn % 2)):  # more than the journal keeps
            space.write(f"d2/{turn}-{number}", "")
        space.check("needle", "d7", route="direct")
        assert space.check("-l", "needle", "d1").stdout.count(b"\n") == turn + 1


def test_other_folders_use_the_index_while_thousands_of_new_files_are_read(space):
    space.write("old/file", "needle\n")
    space.serve()
    for number in range(6000):
        space.write(f"../new/{number}", "needle\n")
    (space.root / "../new").rename(space.root / "new")

    def is_done():
        space.check("needle", "old", route="direct")
        return space.status().indexed > 6000

    wait_until(is_done, "the new files are indexed")
    assert space.check("needle").stdout.count(b"\n") == 6001


@pytest.mark.parametrize("seed", range(2))
def test_random_searches_of_a_large_tree_whose_listings_lag(space, seed):
    rng = random.Random(f"lagging {seed} {os.environ.get('FUZZ_SEED', '0')}")
    fill_many_folders(space)
    space.write("d1/e/file", "needle\n")
    space.serve()
    places = ["", "d1/", "d1/e/", "d1/f/", "d2/", "d7/", "new/"]
    others = [f"--no-ignore{end}" for end in ("", "-vcs", "-dot", "-exclude", "-files", "-global")]
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", "60"))):
        place, name = rng.choice(places), rng.choice(["a", "b.o", ".h"])
        if (chance := rng.random()) < 0.15:
            rule = rng.choice(["", "*.o", "e/", "a", "!.h", "d1/"])
            space.write(place + rng.choice([".gitignore", ".ignore"]), rule)
        elif chance < 0.3:
            (space.root / place / name).unlink(missing_ok=True)
        elif chance < 0.8:
            space.write(place + name, rng.choice(["needle\n", "hay\n"]))
        flags = rng.sample([*others, "--hidden", "-g*.o"], rng.choice([0, 0, 0, 1, 2, 3]))
        space.check(*flags, "needle", *rng.sample(["d1", "d1/e", "d2", "."], rng.randint(0, 2)))


def test_many_files_behind_a_linked_folder_are_searched_by_their_index(space):
    for number in range(300):
        space.write(f"real/{number}", f"{FILLER}needle\n" * (number % 3))
    (space.root / "link").symlink_to("real")
    (space.root / "file").symlink_to("real/1")
    space.serve()
    got = space.check("-nL", "needle", route="direct")
    assert "went to ripgrep" not in got.explained["reason"]
    space.write("real/2", "hay\nneedle\n")
    space.check_routes("-nL", "needle")


def test_a_missing_path_is_reported_to_a_reader_that_leaves_early(space):
    space.write("folder/file", "needle\n" * 100_000)
    space.serve()
    command = f"'{HFGREP}' needle folder missing | head -n 1"
    done = subprocess.run(command, shell=True, cwd=space.root, capture_output=True, check=True)
    assert done.stdout == b"folder/file:needle\n"
    assert b"missing: No such file" in done.stderr


def test_huge_patterns_in_few_files_are_not_planned(space):
    space.write("file", "word_77_x\n")
    space.serve()
    got = space.check("|".join(f"word_{number}_x" for number in range(500)), route="scan")
    assert "plan" not in got.explained


def test_long_repeats_in_much_text_are_left_to_ripgrep(space):
    line = f"static {'x' * 150} static {'é' * 120}static\n"
    space.write("few/file", line * 5)
    space.write("many/file", line * 2000)
    space.serve()
    space.check("-ob", ".{0,100}static", "few", route="direct")
    space.check("-ob", r"\B.{1,60}\bstatic", "few")
    space.check("-ob", ".{0,100}static", "many", route="narrowed")
