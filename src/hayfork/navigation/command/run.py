"""The whole command, from its words to its exit code."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Protocol

from hayfork.navigation import runners
from hayfork.navigation.command.parser import HelpRequestedError, parse
from hayfork.navigation.command.render import Printer
from hayfork.navigation.files import Files, Grep
from hayfork.navigation.records import DEFAULT_PATHS
from hayfork.navigation.search import Search
from hayfork.navigation.source import UnreadableError
from hayfork.system.errors import HayforkError
from hayfork.workspace.text import printable

_LINES_PER_WRITE = 256


class Output(Protocol):
    gone: bool  # nobody is reading any longer

    def out(self, data: bytes) -> None: ...

    def err(self, data: bytes) -> None: ...


class Captured:
    """An output that collects what is written to it."""

    gone = False

    def __init__(self) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()

    def out(self, data: bytes | memoryview) -> None:
        self.stdout += data

    def err(self, data: bytes) -> None:
        self.stderr += data


def run(
    words: Sequence[str],
    cwd: str,
    environ: Mapping[str, str],
    grep: Grep,
    output: Output,
    *,
    terminal: bool,
    check_input: Callable[[], None] = lambda: None,
) -> int:
    """Nothing is printed before the last call of `grep`, so `grep` may raise to cancel the run.

    So may `check_input`, which is called if there are no paths, where ripgrep would read stdin.
    """

    def check() -> None:
        if output.gone:
            raise BrokenPipeError

    def say(message: str) -> None:
        output.err(f"hayfork: {printable(message)}\n".encode(errors="replace"))

    try:
        options = parse(words)
        if not options.paths and options.search != "--impact":
            check_input()
        files = Files(cwd, options.paths, options.flags, grep, check=check)
        search = Search(files, is_bounded=not options.all)
        lines = iter(_lines(search, options, Printer(options, cwd, environ, terminal=terminal)))
        is_found = False
        while some := list(islice(lines, _LINES_PER_WRITE)):
            output.out("\n".join([*some, ""]).encode(errors="surrogateescape"))
            is_found = True
    except HelpRequestedError as help_text:
        output.out(str(help_text).encode())
        return 0
    except (HayforkError, UnreadableError) as error:
        say(str(error))
        return 2
    search.release()
    remarks = search.remarks("Give a path, -g or -t, or else --all", "--others shows them")
    for message in (*files.errors, *remarks):
        say(message)
    if search.has_more_paths and not options.limit:
        say(f"these are the best {DEFAULT_PATHS}. --limit shows more")
    if files.errors or search.files_left:
        return 2
    return 0 if is_found and not search.mentions else 1


def _lines(search: Search, options: Namespace, printer: Printer) -> Iterable[str]:
    subject, limit = options.subject, options.limit
    match options.search:
        case "--def":
            found = search.definitions(subject, full=options.full)
            is_listing = options.files_with_matches or options.count
            return printer.results((found if found or is_listing else search.mentions)[:limit])
        case "--refs":
            uses = search.references(subject, with_others=options.others)
            return printer.results(islice(uses, limit))
        case "--callers":
            levels = 1 if options.levels is None else options.levels
            return printer.results(search.callers(subject, levels)[:limit])
        case "--impls":
            return printer.results(search.implementations(subject)[:limit])
        case "--impact":
            links = search.impact(subject)
            if options.tests:
                return printer.commands(runners.commands(search.tests, search.files.cwd))
            return printer.results(links[:limit])
        case "--outline":
            return printer.results(islice(search.outline(full=options.full), limit))
        case _:
            return printer.paths(search.paths(subject, limit or DEFAULT_PATHS))
