"""The top-level help, and the flags of the commands that build and serve an index."""

import argparse
from collections.abc import Mapping, Sequence
from typing import Any

from hayfork import __version__
from hayfork.commands.commands import FAMILIES

_DESCRIPTION = """\
Local search: indexed ripgrep, code by meaning, and coding agents' conversations.

  hayfork [search] RG_ARGS...    search, with ripgrep's flags, output and exit codes
  hfgrep RG_ARGS...              the same, but the pattern may be a command's name
  hayfork --def NAME [PATH...]   where a name is defined; --full prints the body
  hayfork --refs NAME [PATH...]  where it is used in code
  hayfork --callers NAME         what calls it; --levels N goes further up
  hayfork --impls NAME           its subclasses, implementations or overrides
  hayfork --impact [REV]         what a change affects, and the tests to run
  hayfork --outline FILE...      the symbols in a file
  hayfork --find WORDS [PATH...] the files whose paths are most like the words

A search also takes:
  --explain          say on stderr whether the index was used, and if not, why
  --no-index         run plain ripgrep
  --index-path DIR   use the index in DIR

`hfgrep --help` lists ripgrep's flags. `hayfork --def --help` lists the options
of --def and the flags below it."""

_EXAMPLES = """\
examples:
  hayfork index --serve          index this folder, and have it served
  hayfork -n -t py 'def \\w+_config'
  hayfork search index           search for a word that is also a command
  hayfork --def Router.match     find a definition
  hayfork --impact --tests       list the tests for your uncommitted changes
  hayfork ask 'where are failed requests retried'
  hayfork ask - < report.txt     find the code that a bug report is about
  hayfork conv index             read your agents' conversations, once; then:
  hayfork conv 'why did we drop redis'
  hayfork conv list --since 1w   list the last week's sessions
  hayfork install rg             give your editor an `rg` that uses the index
  hayfork install claude-code    give a coding agent the index and the tools
  hayfork doctor                 see whether its searches use the index
  hayfork stop --all             stop all background work
  hayfork install --uninstall    undo every install, and see how to remove the rest

`hayfork COMMAND --help` describes a command."""


def make_parser(
    search: Sequence[argparse.ArgumentParser] = (),
    families: Mapping[str, Sequence[argparse.ArgumentParser]] | None = None,
) -> argparse.ArgumentParser:
    """`search` and `families` add the flags that other parsers read, for the completions."""
    parser = argparse.ArgumentParser(
        "hayfork",
        usage="hayfork [search] RG_ARGS... | hayfork COMMAND [PATH] [options]",
        description=_DESCRIPTION,
        epilog=_EXAMPLES,
        parents=search,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("-V", "--version", action="version", version=f"hayfork {__version__}")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="", prog="hayfork")

    def command(name: str, purpose: str, *examples: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, **described(purpose, *examples))
        added.add_argument("path", nargs="?", default=".", help="the top folder (default: .)")
        return added

    index = command(
        "index",
        "build or update the index",
        "hayfork index --serve",
        "hayfork index ~/src/linux --max-cpu 100",
        "hayfork index --semantic",
    )
    serve = command(
        "serve",
        "serve one tree in the foreground",
        "hayfork serve",
        "hayfork serve . --exclude vendor",
    )
    status = command(
        "status", "say whether the tree is indexed and served", "hayfork status --json"
    )
    stop = command(
        "stop",
        "stop serving the tree, or with --all, stop all background work",
        "hayfork stop ~/src/linux",
        "hayfork stop --all",
    )
    count = command(
        "count-files",
        "count the files that an index would hold",
        "hayfork count-files --exclude vendor",
    )
    for each in (index, serve, status, stop):
        each.add_argument(
            "--index-path", metavar="DIR", help="the index's folder (default: in the cache)"
        )
    for each in (index, serve, count):
        each.add_argument(
            "--exclude", metavar="GLOB", action="append", default=[],
            help="keep out of the index; searches still cover it, more slowly",
        )  # fmt: skip
    for each in (index, serve):
        each.add_argument(
            "--max-memory", metavar="MB", type=int,
            help="the most memory for the build (default: half of RAM, 512 to 16384)",
        )  # fmt: skip
        each.add_argument(
            "--max-cpu", metavar="PERCENT", type=int, help="share of the cores (default: 50)"
        )
    index.add_argument(
        "--serve",
        action="store_true",
        help="then have the one background server for all trees load it, and wait for that",
    )
    index.add_argument(
        "--semantic",
        action="store_true",
        help="build the index for `ask` instead (with --serve, as well), and embed every file"
        " now, with no limit on CPU time",
    )
    index.add_argument("--cluster", metavar="ADDRESS", help="embed on this Dask cluster")
    serve.add_argument(
        "--no-watch", action="store_true", help="watch no files; check for changes on every search"
    )
    stop.add_argument(
        "--all",
        action="store_true",
        help="stop the server of all trees, the model process and all other background work",
    )
    status.add_argument("--json", action="store_true", help="print one JSON object")
    for name, (_, purpose) in FAMILIES.items():
        commands.add_parser(
            name, help=purpose, add_help=False, parents=(families or {}).get(name, ())
        )
    return parser


def command_parser(name: str, purpose: str, *examples: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(f"hayfork {name}", **described(purpose, *examples))


def described(purpose: str, *examples: str) -> dict[str, Any]:
    """The arguments that give a parser its help."""
    return {
        "description": purpose,
        "epilog": "\n  ".join(["examples:", *examples]),
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }
