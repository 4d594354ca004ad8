"""Choosing a route for a search, and taking it."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hayfork.grep.arguments import Arguments, Engine, Flag, NeedsScan, parse_arguments
from hayfork.grep.index.probe import Probe
from hayfork.grep.kernels.names import ABSENT
from hayfork.grep.kernels.records import HAS_NUL
from hayfork.grep.live.scope import Scope
from hayfork.grep.live.tree import Tree
from hayfork.grep.pattern import ANY, plan
from hayfork.grep.pattern.planner import MAX_TEXTS
from hayfork.grep.routes.candidates import find_candidates, stdout_in_tree
from hayfork.grep.routes.direct import DirectSearch
from hayfork.grep.routes.explanation import Explanation
from hayfork.grep.routes.file_list import print_files
from hayfork.grep.routes.narrowed import narrowed_command
from hayfork.grep.routes.request import Command, NoFiles, Output, Request
from hayfork.grep.routes.style import NotDirectError, listing_style
from hayfork.grep.selection.chosen import Chosen, choose
from hayfork.system.errors import HayforkError
from hayfork.system.files import MAX_PATH_BYTES
from hayfork.system.protocol import MAX_PATHS
from hayfork.system.settings import parse_setting
from hayfork.workspace.ripgrep import has_pcre2

# Each path costs the server more than a named file costs ripgrep.
_MAX_FILES_ALONE = 8
# Planning so many characters takes a quarter to a half of the time that a file takes to scan.
_LONG_PATTERN, _CHARACTERS_PER_FILE = 1000, 2
_WITHOUT_MATCH = "files-without-match"
_TIME_ORDERS: dict[tuple[Flag, ...], int] = {
    (Flag("sort", "modified"),): 1, (Flag("sortr", "modified"),): -1,
}  # fmt: skip


def answer(tree: Tree, request: Request, output: Output, notes: Explanation) -> int | Command:
    """Print the answer and return its exit code, or return the ripgrep command that will.

    Raises NeedsScan where the index cannot help or cannot be trusted.
    """
    dialect = tree.site.dialect
    arguments = parse_arguments(request.args, request.cwd, request.env, dialect, {_WITHOUT_MATCH})
    unchecked = "" if dialect.is_checked else f"ripgrep {dialect.version} is unknown to Hayfork"
    if unchecked and arguments.has("files", "search-zip"):
        raise NeedsScan(unchecked)
    if arguments.engine is not Engine.DEFAULT and not has_pcre2(dialect.path):
        raise NeedsScan("the server's ripgrep has no PCRE2")
    if arguments.has("files"):
        return _list_files(tree, request, arguments, output, notes)
    if request.stdin_has_data and not arguments.paths:
        raise NeedsScan("the search reads standard input")
    if arguments.has("max-filesize") and not arguments.paths:
        raise NeedsScan("--max-filesize is given without a path")
    scopes = resolve_paths(tree, request, arguments)
    _require_worth_planning(tree, arguments, scopes)
    direct = None
    try:
        if unchecked or not allows_direct(tree, request):
            raise NotDirectError(unchecked or "the direct route is off")
        is_one_file = len(scopes) == 1 and scopes[0].is_file
        direct = DirectSearch.prepare(tree, request, arguments, is_one_file=is_one_file)
    except NotDirectError as reason:
        _leave_to_ripgrep(arguments, reason, notes)
    notes.plan = query = direct.matcher.plan if direct else plan(arguments.patterns)
    if not direct and query == ANY:
        raise NeedsScan("the index needs three or more bytes that every match must contain")
    spans_lines = arguments.has("multiline", "null-data")
    probe = direct.matcher.probe if direct else Probe(query, whole_files=spans_lines)
    notes.lap("plan")

    inverts = arguments.has(_WITHOUT_MATCH)
    needs_all = inverts or request.needs_files or arguments.has("search-zip")
    choices = _choose_files(tree, request, arguments, scopes, notes, None if needs_all else probe)
    stdout_id = _id_of_stdout(tree, request, choices)
    # ripgrep leaves out a file in which it meets a NUL, though it has no match.
    found = find_candidates(tree, choices, arguments, probe, stdout_id, HAS_NUL if inverts else 0)
    if not arguments.paths and not len(found[0].pieces):
        some = choices[0].files() if stdout_id != ABSENT else choices[0].some_files()
        if not (some != stdout_id).any():
            raise NoFiles
    if request.needs_files and not any(len(each.pieces) for each in found):
        _require_files(choices)
    notes.lap("candidates")
    if request.explain:
        notes.count(found)

    if direct:
        try:
            code, left = direct.run(found, output)
        except NotDirectError as reason:
            _leave_to_ripgrep(arguments, reason, notes)
            if query == ANY:
                raise NeedsScan(str(reason)) from reason
        else:
            _repeat_warnings(arguments, choices, output)
            kind = "a regex" if direct.matcher.is_regex else "literals"
            notes.route, notes.reason = "direct", f"the server searched for {kind} itself"
            notes.reason += f"; {left} of the files went to ripgrep" if left else ""
            notes.lap("search")
            return code
    command = narrowed_command(tree, arguments, found)
    _repeat_warnings(arguments, choices, output)
    notes.route = "narrowed"
    notes.lap("command")
    return command


def _require_worth_planning(tree: Tree, arguments: Arguments, scopes: Sequence[Scope]) -> None:
    texts = arguments.patterns.texts
    if (size := sum(map(len, texts))) > _LONG_PATTERN:
        inside = tree.paths.under([scope.base for scope in scopes], len(tree.paths))
        if np.count_nonzero(inside) * _CHARACTERS_PER_FILE < size or len(texts) > MAX_TEXTS:
            raise NeedsScan("the patterns would take longer to plan than the files to scan")


def _leave_to_ripgrep(arguments: Arguments, reason: NotDirectError, notes: Explanation) -> None:
    if arguments.has(_WITHOUT_MATCH):
        raise NeedsScan(f"--{_WITHOUT_MATCH} needs plain ripgrep: {reason}") from reason
    notes.reason = f"ripgrep searches the candidates: {reason}"


def _require_files(choices: Sequence[Chosen]) -> None:
    if not any(len(chosen.some_files()) for chosen in choices):
        said = (
            each.asked.denied or each.asked.bad_links or each.asked.warnings for each in choices
        )
        if any(said):
            raise NeedsScan("there are no files, and ripgrep has errors or warnings to print")
        raise NoFiles


def allows_direct(tree: Tree, request: Request) -> bool:
    if not (choice := request.env.get("HAYFORK_DIRECT", "").strip()):
        return tree.site.settings.direct
    try:
        return bool(parse_setting("direct", choice, "HAYFORK_DIRECT"))
    except HayforkError as error:
        raise NotDirectError(str(error)) from error


def resolve_paths(tree: Tree, request: Request, arguments: Arguments) -> list[Scope]:
    cwd = os.fsencode(request.cwd)
    if not arguments.paths:
        return [Scope.of_folder(tree.root, cwd, b"")]
    if len(arguments.paths) > MAX_PATHS:
        raise NeedsScan("too many paths are named")
    scopes = []
    for path in map(os.fsencode, arguments.paths):
        if path in (b"", b"-"):
            raise NeedsScan("a path is empty or means standard input")
        if path == b"." or os.path.isdir(os.path.join(cwd, path)):
            scopes.append(Scope.of_folder(tree.root, cwd, path))
        elif arguments.has("search-zip"):  # the name decides, and a link's name may differ
            scopes.append(replace(Scope.of_file(tree.root, cwd, path), base=b""))
        else:
            scopes.append(Scope.of_file(tree.root, cwd, path))
    if all(scope.is_file for scope in scopes) and len(scopes) > _MAX_FILES_ALONE:
        raise NeedsScan("many files are named, and no folder")
    return scopes


def catch_up(tree: Tree, notes: Explanation) -> None:
    tree.monitor.barrier()
    if not tree.is_in_place():
        raise NeedsScan("the indexed tree has been moved or deleted")
    if not tree.store.segments_are_intact():
        tree.on_change()
        raise NeedsScan("another program has changed the index's files")
    notes.lap("barrier")


def require_short_paths(tree: Tree, scopes: Sequence[Scope]) -> None:
    tree.paths.described()
    if any(
        len(scope.prefix) - scope.skip + tree.paths.longest >= MAX_PATH_BYTES for scope in scopes
    ):
        raise NeedsScan("a path in the tree may be too long for ripgrep to open")


def _choose_files(
    tree: Tree, request: Request, arguments: Arguments, scopes: Sequence[Scope], notes: Explanation,
    probe: Probe | None = None,
) -> list[Chosen]:  # fmt: skip
    catch_up(tree, notes)
    choices = choose(tree, scopes, arguments, request.env, probe)
    require_short_paths(tree, scopes)
    for asked in (chosen.asked for chosen in choices if chosen.listing):
        messages = (line.rstrip(b"\n") for line in (*asked.bad_links, *asked.warnings))
        if any(map(tree.site.dialect.may_alter, (*messages, *asked.denied))):
            raise NeedsScan("a message would hold a control character")
    notes.lap("listing")
    return choices


def _id_of_stdout(tree: Tree, request: Request, choices: Sequence[Chosen]) -> int:
    """A walk skips the file that ripgrep writes to, by whatever name it is met."""
    if request.stdout in ("pipe", "terminal"):
        return ABSENT
    path = stdout_in_tree(tree, request.stdout)
    if any(each.links or (each.scope.is_file and each.scope.base == path) for each in choices):
        raise NeedsScan("the output goes to a file that may be searched")
    return ABSENT if path is None else int(tree.paths.find([path])[0])


def _repeat_warnings(arguments: Arguments, choices: Sequence[Chosen], output: Output) -> None:
    """Print ripgrep's warnings about ignore files, which it gave when the files were listed."""
    warnings = [warning for chosen in choices for warning in chosen.asked.warnings]
    if warnings and arguments.shows_messages and arguments.is_on("ignore-messages", default=True):
        output.err(b"".join(warnings))


def _list_files(
    tree: Tree, request: Request, arguments: Arguments, output: Output, notes: Explanation
) -> int:
    scopes = resolve_paths(tree, request, arguments)
    sorts = [flag for flag in arguments.others if "sort" in flag.name]
    if time_order := _TIME_ORDERS.get(tuple(sorts), 0):
        arguments.others.remove(sorts[0])
    try:
        style = listing_style(arguments, request)
    except NotDirectError as reason:
        raise NeedsScan(f"--files needs plain ripgrep: {reason}") from reason
    if stdout_in_tree(tree, request.stdout):
        raise NeedsScan("--files writes to a file in the tree")
    if any(scope.is_file and not scope.base for scope in scopes):
        raise NeedsScan("a path is missing, outside the tree or not a regular file")
    choices = _choose_files(tree, request, arguments, scopes, notes)
    _id_of_stdout(tree, request, choices)
    if any(chosen.asked.denied for chosen in choices):
        raise NeedsScan("a folder cannot be read")
    code = print_files(
        tree, choices, style, output, shows_messages=arguments.shows_messages, time_order=time_order
    )
    _repeat_warnings(arguments, choices, output)
    notes.route, notes.reason = "direct", "the server already has the list of files"
    notes.lap("search")
    return code
