"""The files that a shell command plainly reads or changes. Codex reads files in no other way.

Only redirections and a few programs count, and only names that the shell would not expand.
"""

import os
import re
from itertools import dropwhile

from hayfork.system import IS_WINDOWS

# Each program, with its options that take a value.
_READERS = {
    "bat": "-l -r", "cat": "", "head": "-c -n", "less": "", "nl": "-b -n -s -v -w",
    "sed": "-e -f", "tail": "-c -n", "wc": "",
}  # fmt: skip
_WRITERS = {"cp": "", "mv": "", "rm": "", "tee": "", "touch": "-d -r -t"}
_HINT = re.compile(rf"[<>](?!&)|\b(?:{'|'.join(_READERS | _WRITERS)})\s")
_HERE_DOCUMENT = re.compile(r"""(?s)(?<!<)<<-? *['"\\]?(\w+)['"]?([^\n]*)\n.*?(?:\n\s*\1\b|\Z)""")
_TOKEN = re.compile(
    r"""(?s)#[^\n]*|(\d?[<>]+&?|&>+|[;&|()\n])"""
    r"""|((?:[^\s;&|<>()'"\\]++|\\.|'[^']*+'|"(?:[^"\\]++|\\.)*+")++)"""
)
_QUOTED = re.compile(r"""(?s)'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)""")
_SEPARATOR = re.compile(r"\\+(?=[\w.])")  # in PowerShell, as in `cat src\a.py`
_EXPANDED = re.compile(r"[$`*?{]|^/dev/|^-?$")
# What may stand before a command's name.
_PREFIX = re.compile(r"(?s)\w+=.*|[!{]|do|then|else|if|elif|while|until|time|env|command|sudo|git")
_MOST_CHARACTERS = 20_000  # without here-documents


def files_named(command: str) -> tuple[list[str], list[str]]:
    """The files read and the files changed, relative to the folder in which the command starts."""
    read, changed = list[str](), list[str]()
    if not _HINT.search(command):
        return read, changed
    if "<<" in command:
        command = _HERE_DOCUMENT.sub(r"\2", command)
    if len(command) > _MOST_CHARACTERS:
        return read, changed
    if IS_WINDOWS:
        command = _SEPARATOR.sub("/", command)
    folders, words, redirection = [""], list[str](), ""

    def note(into: list[str], names: list[str]) -> None:
        for name in names:
            path = os.path.join(folders[-1], name)
            if not (_EXPANDED.search(name) or _EXPANDED.search(path)):
                into.append(path)

    for operator, word in _TOKEN.findall(command.replace("\\\n", " ") + "\n"):
        if word:
            word = _unquoted(word)
            if not redirection or words[:1] == ["[["] or words[1:2] == ["[["]:
                words.append(word)
            elif redirection in (">", ">>", "<") and not word.isdecimal():
                note(read if redirection == "<" else changed, [word])
            redirection = ""
        elif "<" in operator or ">" in operator:
            redirection = operator.lstrip("&0123456789")
        elif operator:
            words = list(dropwhile(_PREFIX.fullmatch, words))
            if words[:1] == ["cd"]:
                folders[-1] = os.path.join(folders[-1], words[-1] if words[1:] else "$HOME")
            elif words:
                taken, made = _operands(words)
                note(read, taken)
                note(changed, made)
            if operator == "(":
                folders.append(folders[-1])
            elif operator == ")" and folders[1:]:
                folders.pop()
            words, redirection = [], ""
    return read, changed


def _unquoted(word: str) -> str:
    return _QUOTED.sub(lambda found: found[found.lastindex or 0], word)


def _operands(words: list[str]) -> tuple[list[str], list[str]]:
    program, rest = os.path.basename(words[0]), words[1:]
    with_value = _READERS.get(program, _WRITERS.get(program))
    if with_value is None:
        return [], []
    valued = with_value.split()
    names = [
        word
        for before, word in zip(words, rest, strict=False)
        if word and not word.startswith(("-", "+")) and before not in valued
    ]
    if program == "sed":
        names = names if {"-e", "-f"} & set(rest) else names[1:]
        if any(re.match("--in-place|-[Enr]*i", word) for word in rest):
            return [], names
    if program in ("cp", "mv") and names[1:]:
        *sources, target = names
        is_folder = sources[1:] or target.endswith(("/", "."))
        made = [os.path.join(target, os.path.basename(s)) for s in sources]
        if not is_folder:
            # `cp a.py src` may name a folder or a file.
            may_be_folder = os.path.splitext(sources[0])[1] and not os.path.splitext(target)[1]
            made = [target, *made] if may_be_folder else [target]
        return (sources, made) if program == "cp" else ([], sources + made)
    return (names, []) if program in _READERS else ([], names)
