"""Claude Code's `grep`: the hook, the shell function, and the server's answers."""

import itertools
import json
import shlex
import shutil

import claude_greps
import pytest
from workspace import HAYFORK, obey_permissions, wait_until

from hayfork.agent import claude_grep
from hayfork.agent.install.link import hfgrep_path
from hayfork.workspace.switches import AS_GREP, GREP_DECLINED, GREP_EXIT

# Stands in for the agent's function, and shows when it is reached.
OWN = 'function grep { echo "own $*"; return 7; }'


@pytest.fixture
def tree(space):
    claude_greps.write_tree(space.root)
    space.popen_options = {"preexec_fn": obey_permissions}
    space.serve()
    return space


def answer(space, client, words, **options):
    """The sorted lines, or None if the search is left to the agent's own function."""
    done = space.run(*client, AS_GREP, "--", *shlex.split(words), **options)
    lines = sorted(done.stdout.decode().splitlines())
    if (done.returncode, lines) == (GREP_DECLINED, []):
        return None
    assert (done.returncode, done.stderr) == (GREP_EXIT + (not lines), b""), words
    return lines


def test_answers_are_those_of_the_agents_own_grep(tree, hfgrep):
    for words, lines in claude_greps.ANSWERS.items():
        assert answer(tree, hfgrep, words) == lines, words
    for words in claude_greps.DECLINED:
        assert answer(tree, hfgrep, words) is None, words
    assert answer(tree, hfgrep, "-r hay", input=b"hay\n") is None
    assert answer(tree, hfgrep, "-r hay .", env={"USE_TGREP": "false"}) is None
    with (tree.root / "out").open("wb") as out:
        assert tree.run(*hfgrep, AS_GREP, "--", "-r", "hay", stdout=out).returncode == GREP_DECLINED


def test_with_no_server_nothing_is_scanned(space, hfgrep):
    space.write("file", "hay\n")
    assert answer(space, hfgrep, "-r hay .") is None
    space.index()
    assert answer(space, hfgrep, "-r hay .") is None


def test_edits_to_files_and_rules_are_seen_at_once(tree):
    def found():
        return answer(tree, tree.clients[0], "-rl fresh .")

    for name in ("d/new/f", "no/f", "a.o"):
        tree.write(name, "fresh\n")
    assert found() == ["d/new/f"]
    tree.write(".gitignore", "new\n")  # it declines until the folders are watched again
    assert wait_until(found, "it answers") == ["a.o", "no/f"]
    tree.write("no/.gitignore", "f\n")
    assert found() == ["a.o"]
    tree.write("-rl", "")  # the agent's function refuses an option that names a file
    assert found() is None


def test_a_link_to_many_indexed_files_is_followed_through_the_index(tree):
    tree.fill(300)
    (tree.root / "t/more").symlink_to("../filler")
    tree.age()
    tree.settle()
    assert answer(tree, tree.clients[0], "-R 'padding 299' t") == ["t/more/5/299.txt:padding 299"]
    assert len(answer(tree, tree.clients[0], "-Rl padding t")) == 300
    tree.write("filler/wide", "bale\n".encode("utf-32"))  # only ugrep can read it
    tree.age()
    tree.settle()
    assert answer(tree, tree.clients[0], "-R bale t") is None


def test_what_cannot_be_read_is_left_to_the_grep_that_has_a_message_for_it(tree):
    client = tree.clients[0]
    for name, mode in itertools.product(["d", "d/e", "d/top", "d/.gitignore"], [0, 0o400, 0o100]):
        (path := tree.root / name).chmod(mode)
        wanted = [] if path.is_file() and mode == 0o400 else None
        assert answer(tree, client, "-r absent .") == wanted, (name, mode)
        tree.settle()
        assert answer(tree, client, "-r absent .") == wanted, (name, mode)
        path.chmod(0o700)
        assert answer(tree, client, "-rl hay") == claude_greps.ANSWERS["-rl hay"], (name, mode)
        tree.settle()


class Session:
    """The installed hook, and the agent's shell after it."""

    def __init__(self, space, home, shell):
        self.space, self.shell, self.script = space, shell, home / "env.sh"
        self.settings = home / ".claude/settings.json"
        assert space.run(HAYFORK, "install", "claude-code").returncode == 0
        (entry,) = json.loads(self.settings.read_text())["hooks"]["SessionStart"]
        self.hook = entry["hooks"][0]["command"]
        self.start(self.hook)

    def start(self, hook):
        done = self.space.run("sh", "-c", hook, env={"CLAUDE_ENV_FILE": str(self.script)})
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")

    def run(self, command, own=OWN, **options):
        text = f"set -u; {own}\n. {self.script}\n{command}"
        done = self.space.run(self.shell, "-fc", text, **options)
        assert done.stderr == b""
        return done.returncode, done.stdout.decode()

    def admit(self):
        """As if the stand-in had passed the trial."""
        self.run("grep -r hay .")
        (verdict,) = claude_grep.verdicts_folder().iterdir()
        verdict.write_text(verdict.read_text().replace("differs", "agrees", 1))

    def doctor(self):
        lines = self.space.run(HAYFORK, "doctor").stdout.decode().splitlines()
        return next(line for line in lines if "agents: Claude Code" in line)


@pytest.fixture(params=["bash", "zsh"])
def session(request, tree, home):
    return Session(tree, home, shutil.which(request.param) or pytest.skip("needs that shell"))


def test_the_shell_asks_the_index_and_then_the_agents_function(session):
    session.admit()
    session.start(session.hook)  # the hook runs again when a session is resumed
    assert session.run("grep -rn 'a|b a' t") == (0, "t/code.c:2:a|b a+b\n")
    assert session.run("grep absent -R .") == (1, "")
    assert session.run("set -e; grep -rq hay . && echo found") == (0, "found\n")
    assert session.run("grep -rc 'a  *' odd") == (7, "own -rc a  * odd\n")
    assert session.run("echo hay | grep hay") == (7, "own hay\n")
    assert session.run("grep") == (7, "own \n")
    session.space.write("many", "hay\n" * 100_000)
    assert session.run("grep -rh hay . | head -1") == (0, "hay\n")


def test_a_function_that_was_not_checked_keeps_its_searches(session):
    assert session.doctor().startswith("ok ")
    assert "no session has yet run" in session.doctor()
    session.admit()
    assert "a session has run" in session.doctor()
    changed = OWN.replace("own", "new")
    assert session.run("grep -r hay .", own=changed) == (7, "new -r hay .\n")
    assert "is not one that Hayfork knows" in session.doctor()
    assert session.run("grep -r hay a.o d/e", own=":")[1] == "a.o:hay\nd/e/f:hay\n"  # the system's


def test_a_function_with_the_known_flags_must_also_give_the_known_answers(tmp_path):
    function = f"""function grep {{
        if [ "$1" = --version ]; then echo {claude_grep._VERSION}0; else command grep "$@"; fi
        : {claude_grep._FLAGS}
    }}"""
    assert claude_grep.try_function("bash", function, str(tmp_path / "verdict")) == "differs"


def test_grep_works_when_hayfork_is_gone_or_broken(session, home):
    session.admit()
    session.script.write_text(session.script.read_text().replace(hfgrep_path(), f"{home}/broken"))
    assert session.run("grep -r hay .") == (7, "own -r hay .\n")
    for program in ("exit 0", "exit 1", "echo >&2; exit 2", "kill -11 $$"):
        (home / "broken").write_text(f"#!/bin/sh\n{program}\n")
        (home / "broken").chmod(0o755)
        assert session.run("grep -r hay .") == (7, "own -r hay .\n"), program
    session.script.unlink()
    session.start(f"/gone{session.hook}")
    assert session.run("grep -r hay .") == (7, "own -r hay .\n")


def test_a_frozen_server_leaves_the_search_to_the_agent(session):
    session.admit()
    with session.space.frozen():
        assert session.run("grep -r hay .") == (7, "own -r hay .\n")


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"disableAllHooks": True}, "disableAllHooks"),
        ({"sandbox": {"enabled": True}}, "sandbox"),
        ({"hooks": {}}, "run `hayfork install claude-code`"),
    ],
)
def test_doctor_says_what_keeps_grep_from_the_index(space, home, change, advice):
    session = Session(space, home, "bash")
    session.settings.write_text(json.dumps(json.loads(session.settings.read_text()) | change))
    assert "do not use the index" in (line := session.doctor())
    assert advice in line


THEIRS = '{"hooks": [{"type": "command", "command": "echo ] hi"}]}'


@pytest.mark.parametrize(
    "text",
    [
        '{"hooks": {}}',
        '{"hooks": {"SessionStart": [ ]}}',
        '{"hooks":{"Stop":[THEIRS]},"permissions":{"allow":["Bash(grep:*)"]}}',
        '{\r\n\t"hooks": {\r\n\t\t"SessionStart": [\r\n\t\t\tTHEIRS\r\n\t\t]\r\n\t}\r\n}',
        '{"hooks": {"SessionStart": [THEIRS, THEIRS, /* mine */]}}',
    ],
)
def test_the_users_own_hooks_stay_and_every_byte_is_restored(space, home, text):
    (path := home / ".claude/settings.json").parent.mkdir()
    path.write_bytes(before := text.replace("THEIRS", THEIRS).encode())
    for _ in range(2):
        space.run(HAYFORK, "install", "claude-code")
        assert path.read_text().count(claude_grep.MODULE) == 1
        assert path.read_text().count(THEIRS) == text.count("THEIRS")
    space.run(HAYFORK, "install", "claude-code", "--uninstall")
    assert path.read_bytes() == before


def test_the_hook_follows_a_move_and_leaves_a_file_that_the_agent_has_rewritten(space, home):
    session = Session(space, home, "bash")
    settings = json.loads(session.settings.read_text().replace(session.hook.split()[0], "/old"))
    settings["hooks"]["SessionStart"].append(json.loads(THEIRS))
    session.settings.write_text(json.dumps(settings))
    assert "no hook for this copy" in session.doctor()
    space.run(HAYFORK, "install", "claude-code")
    assert session.doctor().startswith("ok ")
    space.run(HAYFORK, "install", "claude-code", "--uninstall")
    assert json.loads(session.settings.read_text()) == {
        "hooks": {"SessionStart": [json.loads(THEIRS)]}
    }
