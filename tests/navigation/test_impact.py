"""--impact, in real repositories."""

import shlex
import shutil
import subprocess
import sys

import pytest
from workspace import HAYFORK

import hayfork

PRICES = """\
def tax(price):
    return price // 5
def total(price):
    return price + tax(price)
def invoice(price):
    return str(total(price))
def send(price):
    return invoice(price)
def greet():
    return "hello"
"""
TESTS = """\
import pytest
from prices import greet, send, total
@pytest.fixture
def amount():
    return total(5)
def test_send():
    assert send(5)
def test_greet():
    assert greet()
class TestAmount:
    def test_it(self, amount):
        assert amount
"""


def git(space, *words):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run(["git", *identity, *words], cwd=space.root, check=True, capture_output=True)


def commit(space, files):
    for path, text in files.items():
        space.write(path, text)
    for words in (["init", "-b", "main"], ["add", "-A"], ["commit", "-m", "A change"]):
        git(space, *words)


@pytest.fixture
def project(space):
    commit(space, {"prices.py": PRICES, "test_prices.py": TESTS})
    return space


def named(found, *relations):
    return [each.name for each in found.results if each.relation in relations]


def test_overloads_without_a_body_are_not_repeated(project):
    stubs = "".join(f"@overload\ndef tax(price: {kind}): ...\n" for kind in ("int", "float"))
    project.write("prices.py", stubs + PRICES.replace("// 5", "// 4"))
    shown = project.run(HAYFORK, "--impact").stdout.decode().splitlines()
    assert [line for line in shown if line.startswith("prices")] == [
        "prices.py:5:tax  [changed function]",
        "prices.py:8:  total  [call]",
        "prices.py:10:    invoice  [call]",
    ]


def test_each_changed_overload_with_a_body_is_shown(space):
    text = "class Box {\nint size(int a) { return 1; }\nint size(String a) { return 1; }\n}\n"
    commit(space, {"Box.java": text})
    space.write("Box.java", text.replace("1", "2"))
    assert [each.line for each in hayfork.find_impact(cwd=space.root).results] == [2, 3]


def test_a_change_its_callers_and_its_tests(project):
    project.write("prices.py", PRICES.replace("// 5", "// 4"))
    done = project.run(HAYFORK, "--impact")
    assert done.stdout.decode().splitlines() == [
        "prices.py:1:tax  [changed function]",
        "prices.py:4:  total  [call]",
        "prices.py:6:    invoice  [call]",
        "test_prices.py:11:TestAmount.test_it  [test, maybe]",
        "test_prices.py:6:test_send  [test]",
    ]
    assert b"other tests may reach the change" in done.stderr
    runner, *tests = shlex.split(project.run(HAYFORK, "--impact", "--tests").stdout.decode())
    assert b"2 passed" in project.run(sys.executable, "-m", runner, *tests).stdout


def test_a_revision_counts_from_where_the_branch_left_it(project):
    git(project, "checkout", "-b", "other")
    commit(project, {"prices.py": PRICES.replace("// 5", "// 4")})
    git(project, "checkout", "main")
    commit(project, {"prices.py": PRICES.replace("hello", "hi")})
    project.write("new.py", "def fresh(): ...\n")
    assert named(hayfork.find_impact(cwd=project.root), "changed") == ["fresh"]
    assert named(hayfork.find_impact("other", cwd=project.root), "changed") == ["fresh", "greet"]


def test_what_still_uses_a_removed_function_is_named(project):
    project.write("prices.py", PRICES.partition("def greet")[0])
    found = hayfork.find_impact(cwd=project.root)
    assert named(found, "removed") == ["greet"]
    assert found.commands == ("pytest test_prices.py::test_greet",)


def test_a_removed_file(project):
    (project.root / "prices.py").unlink()
    found = hayfork.find_impact(cwd=project.root)
    assert named(found, "removed") == ["tax", "total", "invoice", "send", "greet"]
    assert {"test_send", "test_greet"} <= set(named(found, "test"))


def test_a_moved_function_or_a_comment_changes_no_symbol(project):
    first, word, rest = PRICES.partition("def total")
    project.write("prices.py", f"# Prices\n{word}{rest}{first}")
    assert named(hayfork.find_impact(cwd=project.root), "changed", "removed") == []


def test_it_says_what_it_did_not_follow_and_never_that_no_test_is_affected(project):
    assert hayfork.find_impact(cwd=project.root).notes == ("no file has changed",)
    project.write("rates.json", "{}")
    project.write("prices.py", PRICES + "print(1)\ndef unused(): ...\n")
    assert hayfork.find_impact(cwd=project.root).notes == (
        "not followed: code outside any function: prices.py",
        "not followed: files that are not parsed: rates.json",
        "not followed: symbols that nothing is seen to use: unused",
        "no test was traced to the change, but some may run it. Run the whole suite",
    )


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"go.mod": "module m\n", "p/a.go": "package p\nfunc Tax() int { return 41 }\n",
          "p/a_test.go": "package p\nfunc TestTax(t *T) { Tax() }\nfunc TestNo(t *T) {}\n"},
         "go test ./p -run '^(TestTax)$'"),
        ({"src/lib.rs": "fn tax() -> u8 { 41 }\n#[test]\nfn taxes() { tax(); }\n"},
         "cargo test --workspace -- taxes"),
        ({"a.ts": "export function tax() { return 41 }\n",
          "a.test.ts": "import { tax } from './a'\ntest('taxes', () => { tax() })\n"},
         "npm test -- a.test.ts"),
        ({"pom.xml": "", "A.java": "class A { static int tax() { return 41; } }\n",
          "ATest.java": "class ATest { @Test void taxes() { A.tax(); } }\n"},
         "mvn test -Dtest=ATest -Dsurefire.failIfNoSpecifiedTests=false"),
        ({"A.cs": "class A { public static int Tax() { return 41; } }\n",
          "ATests.cs": "class ATests { [Fact] void Taxes() { A.Tax(); } }\n"},
         "dotnet test --filter 'FullyQualifiedName~ATests'"),
    ],
)  # fmt: skip
def test_each_runners_command(space, files, command):
    commit(space, files)
    for path, text in files.items():
        space.write(path, text.replace("41", "42"))
    assert hayfork.find_impact(cwd=space.root).commands == (command,)


def test_the_tool_gives_the_command_and_nothing_of_an_excluded_file(project):
    commit(project, {"vault/keys.py": "def hunter(): ...\n"})
    (project.root / "vault/keys.py").unlink()
    project.write("prices.py", PRICES.replace("hello", "hi"))
    with hayfork.Backend(project.root, content_exclude=["vault/"]) as backend:
        text = backend.symbols("impact").text
    assert "[Run: pytest test_prices.py::test_greet]" in text
    assert "hunter" not in text
    assert "vault" not in text


@pytest.mark.parametrize("revision", ["absent", "--output=made", "HEAD:prices.py"])
def test_a_bad_revision_is_an_error(project, revision):
    with pytest.raises(hayfork.HayforkError, match="is not a commit"):
        hayfork.find_impact(revision, cwd=project.root)


def test_a_tree_with_no_git_is_an_error(project):
    shutil.move(project.root / ".git", project.root.parent / "moved")
    done = project.run(HAYFORK, "--impact")
    assert done.returncode == 2
    assert b"a git repository" in done.stderr.lower()


def test_before_the_first_commit_everything_is_new(space):
    git(space, "init")
    space.write("a.py", "def first(): ...\n")
    assert named(hayfork.find_impact(cwd=space.root), "changed") == ["first"]


def test_no_command_of_the_repositorys_settings_runs(project):
    for key in ("core.fsmonitor", "filter.own.clean", "diff.external", "diff.own.textconv"):
        git(project, "config", key, "touch ran; cat")
    project.write(".gitattributes", "* filter=own diff=own\n")
    project.write("prices.py", PRICES.replace("hello", "hi"))
    assert named(hayfork.find_impact(cwd=project.root), "changed") == ["greet"]
    assert not (project.root / "ran").exists()


SHAPES = {
    "go.mod": "module m\n",
    "a.go": """package m
type Shape interface{ Area() int }
type Square struct{}
func (s Square) Area() int { return 41 }
type Circle struct{}
func (c Circle) Area() int { return 3 }
func Measure(s Shape) int { return s.Area() }
func (c Circle) Unused() Shape { return Square{} }
""",
    "a_test.go": """package m
func setUpSquare() Shape { return Square{} }
func TestSquare(t *T) { Measure(setUpSquare()) }
func TestCircle(t *T) { Measure(Circle{}) }
func TestMaking(t *T) { setUpSquare() }
""",
}


def test_a_call_through_an_interface_counts_for_the_tests_that_can_have_the_type(space):
    commit(space, SHAPES | {"b.go": "package m\n"})
    space.write("a.go", SHAPES["a.go"].replace("41", "42"))
    assert named(hayfork.find_impact(cwd=space.root), "test") == ["TestSquare"]
    commit(space, SHAPES | {"b.go": "package m\nfunc init() { register(Square{}) }\n"})
    space.write("a.go", SHAPES["a.go"].replace("41", "42"))
    assert named(hayfork.find_impact(cwd=space.root), "test") == ["TestSquare", "TestCircle"]


def test_a_constructor_is_reached_through_a_subclass_or_a_variable(space):
    code = "class A:\n    def __init__(self): self.a = 41\nclass B(A): ...\nKIND = A\n"
    tests = "from a import B, KIND\ndef test_b(): B()\ndef test_kind(): KIND()\ndef test(): 1\n"
    commit(space, {"a.py": code, "test_a.py": tests})
    space.write("a.py", code.replace("41", "42"))
    assert named(hayfork.find_impact(cwd=space.root), "test") == ["test_b", "test_kind"]


def test_the_users_safe_directory_admits_another_owners_repository(space, tmp_path):
    commit(space, {"prices.py": PRICES})
    space.write("prices.py", PRICES.replace("// 5", "// 4"))
    # Git's own switch for this is one of the variables that are dropped, so a script sets it.
    (script := tmp_path / "bin/git").parent.mkdir()
    real = shlex.quote(shutil.which("git"))
    script.write_text(f'#!/bin/sh\nGIT_TEST_ASSUME_DIFFERENT_OWNER=1 exec {real} "$@"\n')
    script.chmod(0o755)
    (config := tmp_path / "gitconfig").write_text("[safe]\ndirectory = *\n")
    env = {"PATH": f"{script.parent}:{space.env['PATH']}", "GIT_CONFIG_NOSYSTEM": "1"}
    assert b"dubious ownership" in space.run(HAYFORK, "--impact", env=env).stderr
    done = space.run(HAYFORK, "--impact", env=env | {"GIT_CONFIG_GLOBAL": str(config)})
    assert b"total" in done.stdout
