"""The recipes that need an editor, a terminal or a shell, as the docs give them."""

import os
import pty
import re
import shutil
import subprocess
import sys
import termios
from pathlib import Path

import pytest
from sample_project import FILES, write_sample
from workspace import HAYFORK, wait_until

RECIPES = (Path(__file__).parent.parent / "docs/guides/editors.md").read_text()


def recipe(opening):
    return re.search(rf"^```\w+\n({opening}.*?)^```", RECIPES, re.M | re.S)[1]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


@pytest.fixture
def project(space, home):
    write_sample(home, space.root)
    space.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    space.serve()
    return space


@needs("vim")
def test_vim_fills_the_quickfix_list(project):
    vimrc = project.write("../vimrc", recipe("set grepprg"))
    report = "call writefile([join([expand('%'), line('.'), col('.')])], '../cursor')"
    project.run_on_terminal(
        "vim", "-Nu", vimrc, "--not-a-term", "+silent grep with_retries .", f"+{report}", "+qa!"
    )
    assert (project.root / "../cursor").read_text().removeprefix("./") == "src/retry.py 4 5\n"


@needs("nvim")
def test_telescopes_commands_run_in_neovim(project):
    # Telescope is in no package registry, so this stands in for its `setup`.
    script = """
        package.loaded.telescope = { setup = function(given) Settings = given end }
        %s
        local grep = vim.list_extend(Settings.defaults.vimgrep_arguments, { "--", "jitter" })
        for _, command in ipairs({ grep, Settings.pickers.find_files.find_command }) do
          vim.fn.jobwait({ vim.fn.jobstart(command, {
            stdin = "null",
            on_stdout = function(_, lines) io.stdout:write(table.concat(lines, "\\n")) end,
          }) })
        end
    """
    path = project.write("../init.lua", script % recipe("require"))
    done = project.run("nvim", "--headless", "--clean", "-S", path, "+qa!")
    match, *files = done.stdout.decode().splitlines()
    assert match.startswith("src/retry.py:10:49:"), done.stderr
    assert sorted(files) == sorted(FILES)


@needs("emacs")
def test_emacs_visits_a_match(project):
    init = project.write("../init.el", recipe(r"\(with-eval"))
    search = """(progn
        (require 'grep)
        (let ((buffer (grep (concat grep-command "jitter"))))
          (while (get-buffer-process buffer) (accept-process-output nil 0.05)))
        (next-error)
        (set-buffer (window-buffer))
        (princ (format "%s %d" (file-name-nondirectory buffer-file-name) (line-number-at-pos))))
    """
    done = project.run("emacs", "-Q", "--batch", "-l", init, "--eval", search.strip())
    assert done.stdout == b"retry.py 10", done.stderr


@needs("fzf")
def test_fzf_opens_the_chosen_line(project):
    editor = project.write("../editor", '#!/bin/sh\necho "$@" > ../opened\n')
    editor.chmod(0o700)
    keyboard, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    os.set_blocking(keyboard, False)
    env = project.env | {"EDITOR": str(editor), "TERM": "xterm", "SHELL": "/bin/sh"}
    with (
        open(keyboard, "r+b", buffering=0) as user,
        subprocess.Popen(
            ["sh", "-c", recipe("fzf")], cwd=project.root, env=env,
            preexec_fn=lambda: os.login_tty(terminal),
        ) as fzf,
    ):  # fmt: skip
        screen = bytearray()

        def shows(text):
            screen.extend(user.read(1 << 16) or b"")
            return text in screen

        try:
            wait_until(lambda: shows(b"0/0"), "fzf is ready")
            user.write(b"z")
            user.write(b"\bjitter")
            wait_until(lambda: shows(b"1/1") and shows(b"TODO"), "the match is shown")
            user.write(b"\r")
            wait_until(lambda: (shows(b""), fzf.poll())[1] is not None, "the editor has run")
        finally:
            fzf.kill()
            os.close(terminal)
    assert (project.root / "../opened").read_text() == "+10 -- ./src/retry.py\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("doc", "doctor"),
        ("--vimg", "--vimgrep"),
        ("--outl", "--outline"),
        ("ask --prof", "--profile"),
        ("ask --profile q", "quality"),
        ("conv res", "resume"),
        ("--calle", "--callers"),
        ("--othe", "--others"),
        ("conv sho", "show"),
        ("conv --sin", "--since"),
        ("conv list --bra", "--branch"),
        ("install gem", "gemini-cli"),
        ("cache cl", "clear"),
    ],
)
def test_bash_completes(space, typed, offered):
    script = space.run(HAYFORK, "completions", "bash").stdout.decode()
    call = f"COMP_WORDS=(hayfork {typed}); COMP_CWORD={len(typed.split())}; _shtab_hayfork"
    done = space.run("bash", input=f'{script}\n{call}; echo "${{COMPREPLY[@]}}"'.encode())
    assert done.stdout.decode().split() == [offered], done.stderr


@pytest.mark.parametrize(
    "shell", [pytest.param(name, marks=needs(name)) for name in ("zsh", "fish")]
)
def test_other_shells_accept_their_script(space, shell):
    script = space.write("script", space.run(HAYFORK, "completions", shell).stdout)
    assert b"resume" in script.read_bytes()
    assert space.run(shell, "-n", script).returncode == 0


def test_the_vs_code_recipe_can_be_run_twice(space):
    bundled = space.write("app/node_modules/@vscode/ripgrep/bin/rg", "their own")
    env = {"app": str(space.root / "app"), "PATH": f"{Path(HAYFORK).parent}:{os.environ['PATH']}"}
    for _ in range(2):
        done = space.run("sh", "-c", recipe("app=").partition("\n")[2], env=env)
        assert done.returncode == 0, done.stderr
    assert bundled.with_suffix(".original").read_text() == "their own"
    assert list(space.root.rglob("rg")) == [bundled]
    assert bundled.is_symlink()


@pytest.mark.parametrize(
    "script", [recipe("# bash"), "hayfork install rg", "hayfork install claude-code"],
    ids=["completions", "rg", "agent"],
)  # fmt: skip
def test_a_second_run_changes_nothing(space, home, script):
    env = {"PATH": f"{Path(HAYFORK).parent}:{os.environ['PATH']}"}

    def files_after_a_run():
        done = space.run("sh", "-ec", script, env=env)
        assert done.returncode == 0, done.stderr
        paths = [*home.rglob("*"), *space.root.rglob("*")]
        return {path: path.read_bytes() for path in paths if path.is_file()}

    assert files_after_a_run() == files_after_a_run() != {}
