"""Answering a question about one tree or several, each from its own store.

The server's worker comes here with the searchers that it keeps, and a client that has no server
with searchers made for the one question.
"""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from hayfork.semantic.answering import OpenTree, answer_from
from hayfork.semantic.indexing.feed import WalkingFeed
from hayfork.semantic.indexing.indexer import Need, OnProgress
from hayfork.semantic.indexing.view import JoinedView
from hayfork.semantic.question import Answer, Question
from hayfork.semantic.searcher import SemanticSearcher, checked_query
from hayfork.semantic.selection import holds_dependencies
from hayfork.semantic.store.schema import StoreDamagedError
from hayfork.semantic.trees import Division, Part, question_in
from hayfork.system import programs
from hayfork.system.errors import HayforkError
from hayfork.system.settings import Settings
from hayfork.system.users import allow_open_files
from hayfork.workspace.location import TreeLocation
from hayfork.workspace.ripgrep import lists_nothing
from hayfork.workspace.roles import may_be_vendored
from hayfork.workspace.roots import tree_root

SearcherOf = Callable[[Part], contextlib.AbstractContextManager[SemanticSearcher]]

# Each tree's reading time is scaled by the share of these seconds that is left, so that a large
# first tree leaves time for the others.
_READING_SECONDS, _LEAST_SHARE = 7.0, 0.1
_OPEN_FILES_PER_TREE = 8


def walker(part: Part, kind: type[WalkingFeed] = WalkingFeed) -> WalkingFeed:
    # ripgrep refuses a glob that is not text. The part's rules keep such a folder out.
    pruned = tuple(glob for glob in part.inner_globs() if glob.isprintable())
    root, ripgrep = part.tree.root, programs.ripgrep_for_scan()
    # Git's rules are not about the inside of a dependency, where `dist/` or a virtual environment's
    # `*` would hide the code. Nor do they hold in a named folder that they cover entirely.
    top = Path(tree_root(str(root)) or root)
    is_inside = top != root
    is_exempt = holds_dependencies(root) or (
        is_inside and (may_be_vendored(part.prefix(top)) or lists_nothing(ripgrep, root))
    )
    return kind(root, ripgrep, pruned, ("--no-ignore-vcs",) if is_exempt else ())


def ask(
    division: Division, question: Question, glob_starts: Sequence[str | Path], settings: Settings,
    searcher_of: SearcherOf, on_progress: OnProgress | None = None,
) -> tuple[Answer, Sequence[Part]]:  # fmt: skip
    """The answer, and the parts that still need reading or embedding.

    A path that cannot be searched is named in a note, unless none can.
    """
    query, began = checked_query(question), time.monotonic()
    opened: dict[Path, OpenTree] = {}
    rebuilt: set[Path] = set()
    allow_open_files(_OPEN_FILES_PER_TREE * len(division.parts))

    def open_tree(part: Part, cleanup: contextlib.ExitStack) -> OpenTree:
        share = max(1 - (time.monotonic() - began) / _READING_SECONDS, _LEAST_SHARE)
        searcher = cleanup.enter_context(searcher_of(part))
        scopes, is_first = part.tree.scopes(part.targets), not part.tree.is_indexed()
        need = Need(scopes, query.terms, searcher.has_deadline, on_progress, share)
        if part.tree.root in rebuilt:
            searcher.indexer.reset()
        view = searcher.indexer.open_view(part.rules(settings, question), need)
        cleanup.callback(view.snapshot.close)
        return searcher.opened(view, is_first=is_first)

    def answer_all() -> Answer:
        parts, root = division.parts, division.root
        trees = [opened[part.tree.root] for part in parts]
        views, prefixes = [each.view for each in trees], [part.prefix(root) for part in parts]
        view = views[0] if prefixes == [""] else JoinedView(views, prefixes)
        targets = [target for part in parts for target in part.targets]
        from_root = question_in(TreeLocation.at(root), question, targets, glob_starts)
        answer = answer_from(root, view, trees, from_root, query, settings, began)
        return replace(answer, notes=(*map(str, division.faults), *answer.notes))

    with contextlib.ExitStack() as cleanup:
        while True:
            if part := next((p for p in division.parts if p.tree.root not in opened), None):
                try:
                    opened[part.tree.root] = open_tree(part, cleanup)
                except HayforkError as error:
                    division.leave_out(part, error)
                    # Its paths may now be a new tree that overlaps an open one, so reopen all.
                    opened.clear()
                    cleanup.close()
                continue
            try:
                return answer_all(), [p for p in division.parts if opened[p.tree.root].has_work]
            except StoreDamagedError:
                damaged = {root for root, tree in opened.items() if tree.view.snapshot.is_damaged}
                if damaged <= rebuilt:
                    raise
                rebuilt |= damaged
                for root in damaged:
                    opened.pop(root).view.snapshot.close()
