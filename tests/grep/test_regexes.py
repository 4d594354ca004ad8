"""Regexes on the direct route find and print what ripgrep does, whatever the text."""

import os
import random

import pytest
from grep.awkward_text import INVALID
from pattern.random_patterns import arguments, overlapping_search, random_search, repeating_search
from workspace import Workspace, comparable

import hayfork

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "400"))
BATCH = 200
MODES = [["-n"], ["-n"], ["-c"], ["-l"], ["-ob"], ["-ob"], ["--json"], ["--vimgrep"], ["-p"]]
EXTRAS = [
    ["--crlf"], ["--crlf"], ["--engine=auto"], ["-U"], ["-C1"], ["-m2"], ["-M9"], ["--column"],
    ["--count-matches"], ["--heading"], ["-0"], ["--color=always"], ["--line-buffered"],
    ["--field-match-separator", "\\t"], ["--field-context-separator=→ "], ["--context-separator="],
    ["--no-context-separator"], ["--path-separator", "\\x5c"], ["--field-match-separator="], ["-H"],
]  # fmt: skip


def awkward_form(rng, text):
    """The text as files hold it: across blocks, with other line ends, or not quite UTF-8."""
    text = text.replace(b"\0", b"")
    if rng.random() < 0.15:
        text = b"0123456789\n" * rng.choice([360, 371, 372]) + text
    if rng.random() < 0.2:
        text = text.replace(b"\n", b"\r\n")
    if rng.random() < 0.1:
        cut = rng.randrange(len(text))
        text = text[:cut] + rng.choice(INVALID) + text[cut:]
    if rng.random() < 0.3:
        text = text[:-1]
    return b"\xef\xbb\xbf" + text if rng.random() < 0.05 else text


def random_case(rng):
    kind = rng.choice([random_search, random_search, overlapping_search, *[repeating_search] * 4])
    return kind(rng)


def test_random_regexes_print_what_ripgrep_prints(space):
    rng = random.Random(f"regexes {os.environ.get('FUZZ_SEED', '0')}")
    space.serve()
    compared = matched_directly = 0
    with hayfork.Searcher(space.root) as searcher:
        for done in range(0, ROUNDS, BATCH):
            searches = [random_case(rng) for _ in range(min(BATCH, ROUNDS - done))]
            for number, search in enumerate(searches):
                space.write(f"{number}/text", awkward_form(rng, search.text))
            space.settle()
            for number, search in enumerate(searches):
                extras = [word for each in rng.sample(EXTRAS, rng.randint(0, 3)) for word in each]
                path = rng.choice([f"{number}", f"{number}", f"{number}/text"])
                args = [*extras, *rng.choice(MODES), *arguments(search.patterns), path]
                if any("\0" in arg for arg in args):
                    continue
                # ripgrep panics on a few of these, and then hangs unless it has one thread.
                want = space.run("rg", "-j1", *args)
                if b"panicked" in want.stderr:
                    continue
                # With threads, it drops what it found in a file before PCRE2 failed there.
                if b"PCRE2: error matching" in want.stderr:
                    want = space.run("rg", *args)
                got, compared = searcher.search(args), compared + 1
                context = f"case {done + number}: {args} by {got.route}"
                if "--json" in args:
                    assert comparable(got.stdout, args) == comparable(want.stdout, args), context
                else:
                    assert got.stdout == want.stdout, context
                assert got.exit_code == want.returncode, context
                assert got.stderr == want.stderr, context
                matched_directly += got.route == "direct" and got.exit_code == 0
    print(f"{matched_directly} of {compared} searches matched on the direct route")
    assert matched_directly > ROUNDS / 5


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("regexes") / "tree") as space:
        rng = random.Random(1)
        space.write("a.c", "static int usb_remove(void)\n\t.remove = usb_remove,\nfn größe(x)\n\n")
        space.write("coins", "".join(rng.choices("ab" * 40 + "\n", k=200_000)))
        space.write("run", "a" * 3000 + "\n" + "x" * 30000 + "\n")
        space.write("short-run", "a" * 3000 + "\n")  # within the direct route's limit for spans
        space.serve()
        yield space


@pytest.mark.parametrize(
    "pattern",
    [
        r"\w+_remove", r"\.remove\s*=\s*\w+", r"^static (inline )?(int|void) \w+", r"(?i)USB_\w+\(",
        r"\bfn \w+\b", r"\w+\s+\w+\(", r"[[:lower:]]+ =", r"\<\w{3}\>", r"(?x) usb _ [a-z]+ ",
        r"[^\x00-\x7f]+", r"usb.*\)$", r"\d+|fn",
    ],
)  # fmt: skip
@pytest.mark.parametrize("mode", ["-n", "-o", "--json"])
def test_usual_regexes_are_matched_by_the_server(code, pattern, mode):
    got = code.check(mode, pattern, "-g", "*.c", route="direct")
    assert got.returncode == 0
    assert "went to ripgrep" not in got.explained["reason"]


@pytest.mark.parametrize("engine", ["-P", "--engine=auto"])
@pytest.mark.parametrize("lines", ["--no-crlf", "--crlf", "-U"])
def test_plain_text_under_another_engine(code, engine, lines):
    for mode in ("-c", "-m1", "--json", "--vimgrep", "--count-matches"):
        assert code.check(engine, lines, mode, "remove", "-g", "*.c").returncode == 0


@pytest.mark.parametrize("pattern", ["^$", r"^\s*$", "x*", ""])
def test_a_regex_that_matches_nothing_at_all_selects_lines(code, pattern):
    assert code.check("-c", pattern, route="direct").returncode == 0


def test_a_regex_with_more_sets_of_states_than_are_cached(code):
    for flags in ("-c", "-ob"):
        assert code.check(flags, "aba[ab]{14}a[ab]{3}$", route="direct").returncode == 0


@pytest.mark.parametrize("pattern", ["(a+a+)+[bc]", "(a|aa)+[bc]|a", "(.+.+)+y|x"])
def test_regexes_that_would_make_a_backtracker_run_for_ever(code, pattern):
    code.check("-c", pattern, "run", route="direct")


def test_matches_are_found_in_one_pass_over_a_line(code):
    found = code.check("--count-matches", "aaa(a+a+)+[bc]|aaa", "short-run", route="direct")
    assert found.stdout == b"1000\n"


@pytest.mark.parametrize(
    "pattern", ["a(", "[z-a]", r"a\nb", r"[\n]x", r"a\x00", r"\w{99999}", "(?=a)b", r"\1"]
)
def test_a_bad_regex_gets_ripgreps_message(code, pattern):
    got, want = code.check("--", pattern, "a.c"), code.run("rg", "--", pattern, "a.c")
    assert got.returncode == 2
    assert got.stderr.endswith(want.stderr)
