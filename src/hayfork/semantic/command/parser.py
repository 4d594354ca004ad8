"""The command line of `hayfork ask`."""

import argparse
import functools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from hayfork.semantic.question import MAX_QUERY_CHARS, PROFILES, TOO_LONG, Question
from hayfork.system.errors import HayforkError
from hayfork.workspace.globs import types_as_configured
from hayfork.workspace.location import StrPath, resolve, those_found
from hayfork.workspace.text import decode

_DESCRIPTION = """\
Find code by what it does. The first question in a tree is answered by matching words only,
while the code is embedded in the background.

To find where a bug is, run `hayfork ask -`, paste the report, and end the input."""

_EXAMPLES = """\
examples:
  hayfork ask "where are failed requests retried"
  hayfork ask --lang go -n 3 "token bucket" internal/
  hayfork ask -q --profile quality "how sessions are signed"
  hayfork ask "where is the session cookie set" ../api ../web
  hayfork ask - < bug-report.md
  vim -q <(hayfork ask --vimgrep "where are cookies parsed")
  hayfork ask --left-out"""

FROM_STDIN = "-"
_MAX_QUESTION_BYTES = 5 * MAX_QUERY_CHARS  # four for a character, and room for blank lines


class AskHelpRequestedError(Exception):
    """The caller prints the help, since the server does not know the terminal's width."""


class _Parser(argparse.ArgumentParser):
    """Never prints or exits, because it also runs in the server."""

    def error(self, message: str) -> NoReturn:
        raise HayforkError(f"{message}; see `hayfork ask --help`")

    def print_help(self, file: Any = None) -> NoReturn:
        raise AskHelpRequestedError


@functools.cache
def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "hayfork ask",
        usage="hayfork ask [options] QUERY [PATH...] | hayfork ask --left-out [PATH...]",
        description=_DESCRIPTION,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "query", metavar="QUERY", nargs="?",
        help="a question, a name or a whole bug report, in quotes; - reads it from stdin",
    )  # fmt: skip
    parser.add_argument(
        "paths", metavar="PATH", nargs="*", help="files or folders, in any trees (default: .)"
    )

    add = parser.add_argument_group("ranking").add_argument
    add(
        "--profile", type=str.lower, choices=PROFILES, default="balanced",
        help="fast: by meaning; balanced (default): by meaning and words; "
        "quality: also compares the parts of the best chunks",
    )  # fmt: skip
    add(
        "--lexical", dest="profile", action="store_const", const="lexical",
        help="by words alone, with no model",
    )  # fmt: skip
    add("--rerank", action="store_true", help="reorder the best results with a second model")
    add("--semantic-weight", metavar="W", type=float, help="the share of meaning, from 0 to 1")
    add("--lexical-weight", metavar="W", type=float, help="the share of words, from 0 to 1")
    add("--include-tests", action="store_true", help="rank tests like other code")

    add = parser.add_argument_group("filters").add_argument
    add(
        "-g", "--glob", action="append", default=[],
        help="only paths that match, as in ripgrep; a leading ! excludes",
    )  # fmt: skip
    add(
        "-t", "--type", dest="types", metavar="TYPE", action="append", default=[],
        help="only files of this type, from `rg --type-list`",
    )  # fmt: skip
    add(
        "-T", "--type-not", dest="types", metavar="TYPE", action="append", type="!{}".format,
        help="no files of this type",
    )  # fmt: skip
    add(
        "--lang", "--language", dest="languages", metavar="LANGUAGE", action="append",
        default=[], help="only this language, by name or extension",
    )  # fmt: skip

    output = parser.add_argument_group("output")
    add = output.add_argument
    add("-n", "--limit", metavar="N", type=int, default=10, help="how many results (default: 10)")
    form = output.add_mutually_exclusive_group()
    form.add_argument("-q", "--quiet", action="store_true", help="only path:start-end lines")
    form.add_argument(
        "-l", "--files-with-matches", dest="files", action="store_true",
        help="only the best files, each once",
    )  # fmt: skip
    form.add_argument("--vimgrep", action="store_true", help="path:line:column:text, for editors")
    form.add_argument("--json", action="store_true", help="one JSON object")
    add("--full", action="store_true", help="whole chunks, not their best lines")
    add("--explain", action="store_true", help="what each score is made of")
    add(
        "--color", type=str.lower, choices=("auto", "always", "never"), default="auto",
        help="default: auto",
    )  # fmt: skip

    add = parser.add_argument_group("the index").add_argument
    add("--left-out", action="store_true", help="list the files that are not indexed, and why")
    add("--index-path", metavar="DIR", help="the index's folder (default: in the cache)")
    return parser


def parse(words: Sequence[str]) -> argparse.Namespace:
    """Flags may come between operands, which argparse alone does not allow in every version."""
    parser, end = make_parser(), words.index("--") if "--" in words else len(words)
    options, rest = parser.parse_known_args(words[:end])
    if flags := [word for word in rest if re.fullmatch(r"-\S+", word)]:
        parser.error(f"unknown option {flags[0]} (a query that starts with - goes after --)")
    first = [] if options.query is None else [options.query]
    operands = [*first, *options.paths, *rest, *words[end + 1 :]]
    if not options.left_out:
        if not operands:
            parser.error('give a question, such as: hayfork ask "where are requests retried"')
        options.query = operands.pop(0)
    options.paths = operands or ["."]
    if options.index_path == "":
        parser.error("--index-path needs a folder")
    return options


def read_question(stream: BinaryIO) -> str:
    """No more is read than a question can hold, so an endless pipe is refused too."""
    data = stream.read(_MAX_QUESTION_BYTES + 1)
    if len(data) > _MAX_QUESTION_BYTES:
        raise HayforkError(TOO_LONG)
    return decode(data)


def targets_of(options: argparse.Namespace, cwd: str) -> tuple[list[Path], list[str]]:
    """The paths that exist, and a message for each of the others. It raises if none does."""

    def find(path: StrPath) -> Path:
        try:
            return resolve(cwd, path)
        except HayforkError as error:
            if options.left_out or " " in options.query:
                raise
            raise HayforkError(f"{error}. Put a question of several words in quotes") from error

    return those_found(options.paths, find)


def question_of(options: argparse.Namespace, cwd: str, env: Mapping[str, str]) -> Question:
    """The paths are filled in, and the globs made relative, once the tree is known."""
    types = tuple(options.types)
    if types and (config := env.get("RIPGREP_CONFIG_PATH")):
        types = types_as_configured(types, os.path.join(cwd, config))
    return Question(
        options.query,
        (),
        options.profile,
        options.limit,
        tuple(options.glob),
        tuple(name for names in options.languages for name in names.split(",")),
        options.include_tests,
        options.rerank,
        semantic_weight=options.semantic_weight,
        lexical_weight=options.lexical_weight,
        one_per_file=options.files,
        types=types,
    )
