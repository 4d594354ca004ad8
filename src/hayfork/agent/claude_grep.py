"""Putting the index under Claude Code's `grep`, which is a function in its shell.

With no arguments this is the SessionStart hook, and prints a script that wraps the function.
The script runs it again, as `SHELL FUNCTION FILE`, to try a function that it has not met.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from hayfork.agent.install.link import hfgrep_path
from hayfork.system import make_private_folder
from hayfork.system.paths import cache_folder
from hayfork.system.storage import publish
from hayfork.workspace.switches import AS_GREP

MODULE = "hayfork.agent.claude_grep"
COMMAND = shlex.join([sys.executable, "-P", "-m", MODULE])
_TRIAL_SECONDS = 10
# The version and the flags that `grep.ugrep` was compared with. To admit others, change these and
# run `.ci/check-agents claude-code`. No sample could show every flag, so they are read as text.
_VERSION = "ugrep 7.8."
_FLAGS = (
    " -G --ignore-files --hidden -I --encoding=UTF-8 --exclude-dir=.git --exclude-dir=.svn"
    ' --exclude-dir=.hg --exclude-dir=.bzr --exclude-dir=.jj --exclude-dir=.sl ${1+"$@"}'
)

_SAMPLE = dict.fromkeys(
    (".hid", ".svn/f", "top", "a.o", "d/b.o", "d/kept.o", "d/top", "d/e/f", "d/own", "no/f"),
    b"hay\n",
) | {
    ".gitignore": b"*.o\n!kept.o\n/top\nno/\n", "d/.gitignore": b"e/f\n/own\n", ".ignore": b"*\n",
    "nul": b"hay\n\0", "latin": b"hay \xe9\n", "text": b"\xef\xbb\xbfone\r\n2\n3\nOne+ a\n",
}  # fmt: skip
# Each search shows some of the rules in `grep.ugrep`. The lines are sorted.
_ANSWERS = {
    "-rl hay .": ".hid d/e/f d/kept.o d/top latin",
    "-rl hay ./d/ top --exclude=top": "./d/b.o ./d/e/f ./d/kept.o",
    "-R hay --include='*.o' --include=f --exclude-dir=e": "d/kept.o:hay",
    r"-rn '^one$\|e+' --include=text": "text:1:one text:4:One+ a",
    "-rhiwE -A1 'on(e|ly)' --include=text": "-- 2 One+ a one",
    "-r -B1 'hay\\b' d/e no": "d/e/f:hay no/f:hay",
}


def verdicts_folder() -> Path:
    return Path(cache_folder(), "claude-grep")


def latest_verdict() -> str | None:
    """What `try_function` last returned. None until a session has run `grep -r`."""
    files = sorted(verdicts_folder().glob("*"), key=os.path.getmtime)
    return os.fsdecode(files[-1].read_bytes()).partition("\n")[0] if files else None


def script() -> str:
    text = Path(__file__).with_suffix(".sh").read_text("utf-8")
    return (
        text.replace("@HFGREP@", shlex.join([hfgrep_path(), AS_GREP]))
        .replace("@PYTHON@", COMMAND)
        .replace("@VERDICTS@", shlex.quote(str(verdicts_folder())))
        .replace("@CACHE@", shlex.quote(cache_folder()))
    )


def try_function(shell: str, function: str, file: str) -> str:
    """Returns the verdict, and writes it to the file, before the function's text."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in _SAMPLE.items():
            (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

        def said(words: str) -> str:
            return subprocess.run(
                [shell, "-fc", f"{function}\ngrep {words}"], cwd=folder, stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace",
                timeout=_TRIAL_SECONDS, check=False,
            ).stdout  # fmt: skip

        is_known = _FLAGS in function and said("--version").startswith(_VERSION)
        agrees = is_known and all(
            " ".join(sorted(said(words).splitlines())) == lines for words, lines in _ANSWERS.items()
        )
    verdict = "agrees" if agrees else "differs"
    make_private_folder(os.path.dirname(file))
    publish(Path(file), [os.fsencode(f"{verdict}\n{function}")])
    return verdict


if __name__ == "__main__":
    make_private_folder(cache_folder())
    sys.stdout.buffer.write(os.fsencode(try_function(*sys.argv[1:]) if sys.argv[1:] else script()))
