"""The command line of --def and the other flags of navigation."""

import argparse
import functools
from collections.abc import Sequence
from typing import Any, NoReturn

from hayfork.navigation.records import DEFAULT_PATHS
from hayfork.system.errors import HayforkError
from hayfork.workspace.switches import NAVIGATION_FLAGS

_USAGE = """\
hayfork --def NAME [PATH...] [options]
       hayfork --refs NAME [PATH...] [options]
       hayfork --callers NAME [PATH...] [--levels N] [options]
       hayfork --impls NAME [PATH...] [options]
       hayfork --impact [REV] [--tests] [options]
       hayfork --outline FILE[:LINE]... [options]
       hayfork --find WORDS [PATH...] [options]"""
_EXAMPLES = """\
examples:
  hayfork --def Router.match --full
  hayfork --refs parse_config -t py src
  hayfork --callers Router.match --levels 2
  hayfork --impact main --tests
  hayfork --outline src/server.go
  hayfork --find 'user controler'

The exit code is 0 if something is found, 1 if nothing is, and 2 after an error."""
_SEARCHES = {
    "--def": "where NAME or Owner.NAME is defined, the likeliest first",
    "--refs": "the uses of NAME or Owner.NAME in code, the sure ones first",
    "--callers": "the functions that call NAME, also through an interface or a base class",
    "--impls": "the subclasses and implementations of a type, or the overrides of a method",
    "--impact": "the symbols changed since the last commit or REV, their callers and their tests",
    "--outline": "the types and functions in files or folders, or what holds a line",
    "--find": "the files whose paths are most like WORDS",
}
_GOES_WITH = {
    "full": ("--def", "--outline"), "others": ("--refs",), "levels": ("--callers",),
    "tests": ("--impact",),
}  # fmt: skip
# ripgrep's flags that choose files: the names, the value if it takes one, and the help.
_CHOOSING = [
    (("-g", "--glob"), "GLOB", "only files that match; ! excludes"),
    (("-t", "--type"), "TYPE", "only files of a ripgrep type"),
    (("-T", "--type-not"), "TYPE", "no files of a ripgrep type"),
    (("-.", "--hidden"), None, "hidden files too"),
    (("--no-ignore",), None, "ignored files too"),
    *(((name,), "VALUE", argparse.SUPPRESS) for name in ("--iglob", "--type-add", "--ignore-file")),
    (("-d", "--max-depth"), "VALUE", argparse.SUPPRESS),
    (("-u", "--unrestricted"), None, argparse.SUPPRESS),
    (("-L", "--follow"), None, argparse.SUPPRESS),
    *(((name,), None, argparse.SUPPRESS) for name in ("--no-ignore-vcs", "--no-config")),
]


class HelpRequestedError(Exception):
    """The message is the help."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise HayforkError(f"{message}. `hayfork --def --help` lists the options")

    def print_help(self, file: Any = None) -> NoReturn:
        raise HelpRequestedError(self.format_help())


class _PassOn(argparse.Action):
    def __call__(self, _: Any, options: argparse.Namespace, value: Any, flag: Any = None) -> None:
        name = self.option_strings[-1]
        options.flags = [*options.flags, name if self.nargs == 0 else f"{name}={value}"]


@functools.cache
def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "hayfork", _USAGE, "Find definitions, uses, callers, the effects of a change, or files.",
        _EXAMPLES, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False,
    )  # fmt: skip
    searches = parser.add_mutually_exclusive_group(required=True)
    for flag, purpose in _SEARCHES.items():
        searches.add_argument(flag, dest="search", action="store_const", const=flag, help=purpose)
    add = parser.add_argument
    add(
        "--full", action="store_true", help="whole bodies; with --outline, fields and variables too"
    )
    add("--others", action="store_true", help="with --refs, other symbols of that name too")
    add("--levels", type=int, metavar="N", help="with --callers, how far up to go (default: 1)")
    add("--tests", action="store_true", help="with --impact, only the commands that run the tests")
    add("--limit", type=int, metavar="N", help=f"at most N results (--find: {DEFAULT_PATHS})")
    add("--all", action="store_true", help="parse every file, however common the name")
    for names, value, purpose in _CHOOSING:
        add(*names, action=_PassOn, nargs=None if value else 0, metavar=value, help=purpose)
    parser.set_defaults(flags=[])
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="one JSON object for each result")
    forms.add_argument("--vimgrep", action="store_true", help="path:line:column:text")
    forms.add_argument("-l", "--files-with-matches", action="store_true", help="only the paths")
    forms.add_argument("-c", "--count", action="store_true", help="how many lines in each file")
    add("-C", "--context", type=int, default=0, metavar="N", help="lines around each; or -A, -B")
    add("-A", "--after-context", type=int, help=argparse.SUPPRESS)
    add("-B", "--before-context", type=int, help=argparse.SUPPRESS)
    add("--color", choices=["auto", "always", "never"], default="auto", help="default: auto")
    # Accepted and ignored: grep users type these, and they describe the default.
    add("-n", "-H", "-w", "-F", "--line-number", action="store_true", help=argparse.SUPPRESS)
    return parser


def parse(words: Sequence[str]) -> argparse.Namespace:
    """Besides the options, it has `subject`, the name or the words, and `paths`."""
    end = words.index("--") if "--" in words else len(words)
    flags, operands = [], []
    for word in words[:end]:
        name, equals, value = word.partition("=")
        is_joined = equals and name in NAVIGATION_FLAGS
        flags.append(name if is_joined else word)
        operands += [value] if is_joined else []
    parser = make_parser()
    options, rest = parser.parse_known_args(flags)
    if unknown := [word for word in rest if word.startswith("-") and word != "-"]:
        parser.error(f"{options.search} does not take {unknown[0]}")
    operands += [*rest, *words[end + 1 :]]
    if options.search == "--impact":
        if len(operands) > 1:
            parser.error("--impact takes one revision, and no paths")
        operands = operands or [""]
    if not operands:
        needed = {"--outline": "a file", "--find": "words from a file's path"}
        parser.error(f"{options.search} needs {needed.get(options.search, 'a name')}")
    for name, searches in _GOES_WITH.items():
        if getattr(options, name) not in (None, False) and options.search not in searches:
            parser.error(f"--{name} goes with {' or '.join(searches)}")
    if options.tests and (options.json or options.vimgrep or options.count):
        parser.error("--tests gives commands, which have no other form")
    options.before, options.after = (
        options.context if own is None else own
        for own in (options.before_context, options.after_context)
    )
    if min(options.before, options.after) < 0:
        parser.error("the context cannot be negative")
    has_context = options.before or options.after
    if has_context and options.json:
        parser.error("--json has no context")
    if (has_context or options.count) and options.search == "--find":
        parser.error("--find gives paths, with no lines to show or count")
    if has_context and options.search in ("--callers", "--impls", "--impact"):
        parser.error(f"{options.search} gives a tree, with no context. --refs has it")
    if options.limit is not None and options.limit < 1:
        parser.error("--limit must be at least 1")
    options.subject = "" if options.search == "--outline" else operands.pop(0)
    options.paths = operands
    return options
