"""Taking the direct route for a `grep -r`, where that prints just what ugrep would."""

import contextlib
import os
from dataclasses import replace
from subprocess import CalledProcessError

from hayfork.grep.arguments import Arguments, Flag, NeedsScan
from hayfork.grep.kernels import records
from hayfork.grep.kernels.names import ABSENT
from hayfork.grep.live.scope import Scope
from hayfork.grep.live.tree import Tree
from hayfork.grep.pattern.syntax import UnsupportedError
from hayfork.grep.routes import router
from hayfork.grep.routes.candidates import find_candidates, stdout_in_tree
from hayfork.grep.routes.direct import DirectSearch
from hayfork.grep.routes.explanation import Explanation
from hayfork.grep.routes.matcher import Matcher
from hayfork.grep.routes.request import Output, Request
from hayfork.grep.routes.style import NotDirectError, resolve_style
from hayfork.grep.ugrep import patterns
from hayfork.grep.ugrep.files import choose
from hayfork.grep.ugrep.options import read_options


def answer(tree: Tree, request: Request, output: Output, notes: Explanation) -> int:
    """Print the answer and return its exit code. It declines wherever ugrep has a message."""
    try:
        return _answer(tree, request, output, notes)
    except (NotDirectError, UnsupportedError) as reason:
        raise NeedsScan(str(reason)) from reason


def warm_up(tree: Tree) -> None:
    """Learn ugrep's classes and the ignore files' globs, which a first search would wait for."""
    request = Request(["-rw", "word"], os.fsdecode(tree.root), {})
    with contextlib.suppress(NeedsScan, OSError, CalledProcessError):
        options = read_options(request.args, request.cwd)
        _prepare(tree, request, options.arguments)
        with tree.monitor.locked():
            ignore_files = tree.monitor.folders.ignore_files()
        choose(tree, tree.whole, options).among(ignore_files)


def _answer(tree: Tree, request: Request, output: Output, notes: Explanation) -> int:
    options = read_options(request.args[2:], request.cwd)
    arguments = options.arguments
    if request.stdout == "terminal" or stdout_in_tree(tree, request.stdout):
        raise NeedsScan("the output goes to a terminal, or to a file in the tree")
    if not (tree.site.dialect.is_checked and router.allows_direct(tree, request)):
        raise NeedsScan("the direct route is off")
    scopes = _scopes(tree, request, arguments)
    direct = _prepare(tree, request, arguments)
    notes.plan = direct.matcher.plan
    notes.lap("plan")
    router.catch_up(tree, notes)
    choices = [choose(tree, scope, options) for scope in scopes]
    # --include and --exclude apply to a named file too.
    choices = [each for each in choices if not each.scope.is_file or each.possible.any()]
    router.require_short_paths(tree, scopes)
    notes.lap("listing")
    found = find_candidates(tree, choices, arguments, direct.matcher.probe, ABSENT, records.UTF32)
    notes.lap("candidates")
    if request.explain:
        notes.count(found)
    if any(len(direct.divided(each).unread) for each in found):
        raise NeedsScan("a file that may match is not plain text, or is not indexed")
    code, _ = direct.run(found, output)
    notes.route, notes.reason = "direct", "the server searched as ugrep would"
    notes.lap("search")
    return code


def _scopes(tree: Tree, request: Request, arguments: Arguments) -> list[Scope]:
    if request.stdin_has_data and not arguments.paths:
        raise NeedsScan("the search may read standard input")
    scopes = router.resolve_paths(tree, request, arguments)
    if all(each.is_file for each in scopes) or any(
        each.is_file and not each.base for each in scopes
    ):
        raise NeedsScan("only files are named, or a path is missing or outside the tree")
    # ugrep prints no "./" for the working folder itself.
    here = (b".", b"./")
    return [replace(each, operand=b"") if each.operand in here else each for each in scopes]


def _prepare(tree: Tree, request: Request, arguments: Arguments) -> DirectSearch:
    style = replace(resolve_style(arguments, request, is_one_file=False), file_gap=b"")
    matcher = Matcher(tree.site.ripgrep, arguments, style, patterns.CLASSES)
    # ugrep's classes match invalid bytes, and it folds only ASCII.
    matcher.awkward |= records.NOT_UTF8 if matcher.is_regex else 0
    if any(map(patterns.has_line_end, arguments.patterns.texts)):
        matcher.awkward |= records.HAS_RETURN
    if Flag("ignore-case") in arguments.matching:
        matcher.awkward |= records.FOLDED
    return DirectSearch(tree, request, arguments, style, matcher)
