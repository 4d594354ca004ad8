"""The files that a search covers under one of its paths."""

import contextlib
import time
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hayfork.grep.arguments import Arguments, NeedsScan
from hayfork.grep.index.arrays import address_of, from_integers, ids_of, mask_of, padded, within
from hayfork.grep.index.paths import ROOT, Ids, PathTable
from hayfork.grep.index.probe import Probe, pieces_of
from hayfork.grep.kernels import selection as kernels
from hayfork.grep.kernels.names import ABSENT
from hayfork.grep.kernels.selection import FILE, FRONTIER, IN
from hayfork.grep.live.catalog import FEW_FOLDERS, Catalog, Entries, Relisting
from hayfork.grep.live.changes import is_dotted
from hayfork.grep.live.lister import Selection
from hayfork.grep.live.listing import Listed, Listing
from hayfork.grep.live.scope import Scope
from hayfork.grep.live.tree import Tree
from hayfork.grep.selection.filters import Filters, read_filters
from hayfork.grep.selection.globs import Glob, UncertainError
from hayfork.system.files import can_list

# With these the rules are relative to where the walk begins, or to the working folder.
_LOCAL_RULES = ("--ignore-file=", "--no-ignore-parent", "--one-file-system")
_NOTHING_ASKED = Listed()
_FIRST_TRY = 256
_SHARE_OF_FOLDERS = 0.1


class Judge:
    """`rules_base` is the folder that the entries' listings began at."""

    def __init__(
        self,
        paths: PathTable,
        entries: Entries,
        scope: Scope,
        rules_base: bytes,
        filters: Filters,
        more_globs: Sequence[Glob] = (),
    ) -> None:
        self._paths, self._entries = paths, entries
        overrides = (*filters.overrides, *more_globs)
        if (prefix := scope.glob_prefix) is None and overrides:
            raise UncertainError
        self._prefix = array("B", prefix or b"")
        self._globs = overrides, filters.types  # kept, as the records point into them
        fields = b"".join([glob.fields for glob in (*overrides, *filters.types)])
        self._records = np.frombuffer(fields, kernels.GLOB)
        self._choice = from_integers(
            (
                len(overrides), filters.has_positive, filters.has_type, filters.hidden,
                filters.max_depth, address_of(self._prefix), len(self._prefix), scope.skip,
            ),
            kernels.CHOICE,
        )  # fmt: skip
        self._states = np.zeros(len(entries.facts), np.uint16)
        self._states[ROOT] = kernels.OUT
        base, state = ROOT, kernels.IN
        if scope.base:
            (base,) = paths.find([scope.base])
            if not 0 <= base < len(entries.facts) or not entries.facts[base] & kernels.WATCHED:
                raise UncertainError
        if scope.base != rules_base:
            if not entries.facts[base] & kernels.LISTED:
                state |= kernels.BEYOND_LISTED | kernels.BEYOND_SHOWN
            elif is_dotted(scope.base) and not entries.facts[base] & kernels.SHOWN:
                state |= kernels.BEYOND_SHOWN
        self._states[base] = state

    def not_out(self, ids: Ids, possible: NDArray[np.bool_]) -> tuple[Ids, NDArray[np.uint8]]:
        """Those of the possible ids that are in or unsure, with their verdicts."""
        kept, verdicts = np.empty(len(ids), np.int32), np.empty(len(ids), np.uint8)
        count = kernels.judge_paths(
            self._choice, self._records, self._paths.names, self._paths.starts,
            self._entries.parents, self._entries.facts, self._states, ids, possible, kept, verdicts,
        )  # fmt: skip
        return kept[:count], verdicts[:count]


@dataclass(slots=True)
class Chosen:
    """Globs are tried only on the files that a search asks about, which are usually few."""

    scope: Scope
    possible: NDArray[np.bool_]  # by path id; if `judge` is None, exactly the files
    asked: Listed = _NOTHING_ASKED  # what ripgrep listed itself
    listing: Listing | None = None  # the listing that `asked` came from
    judge: Judge | None = None
    links: set[bytes] = field(default_factory=set)  # the links that ripgrep was asked to follow

    def among(self, ids: Ids) -> Ids:
        if not len(ids):
            return ids
        if self.judge is None:
            return within(ids, self.possible)
        judged = self.judge.not_out(ids, self.possible)[0]
        if self.asked is _NOTHING_ASKED:
            return judged
        return np.concatenate((judged[~self.asked.files[judged]], within(ids, self.asked.files)))

    def files(self) -> Ids:
        return self.among(ids_of(self.possible))

    def some_files(self) -> Ids:
        """Some of the files, found quickly. Empty only if there are none at all."""
        first = self.among(ids_of(self.possible[: self.possible.argmax() + _FIRST_TRY]))
        return first if len(first) else self.files()


def choose(
    tree: Tree, scopes: Sequence[Scope], arguments: Arguments, env: Mapping[str, str],
    probe: Probe | None = None, *, waits: bool = False,
) -> list[Chosen]:  # fmt: skip
    """As of the latest barrier. Raises NeedsScan if ripgrep cannot list the files either.

    Unless it `waits`, it also does if listing them would take longer than a scan. With a `probe`,
    files that cannot match may be missing.
    """
    watched, filters = tree.monitor.folders.children, None
    with contextlib.suppress(UncertainError):
        filters = read_filters(tree.site.dialect, tuple(arguments.selecting))
    bases = [scope.base for scope in scopes if not scope.is_file]
    # Filters do not apply to a named file, but ripgrep would refuse a bad one.
    if len(bases) < len(scopes) and (not filters or filters.reads_rule_file):
        raise NeedsScan("a file is named, and ripgrep must check a glob, type or ignore file")
    if b"" in watched and not all(base in watched for base in bases):
        raise NeedsScan("a path is in a folder that is not indexed")
    known: dict[Catalog, Entries | None] = {}

    def one(scope: Scope) -> Chosen:
        if scope.is_file:
            ids = tree.paths.find([scope.base] if scope.base else [])
            return Chosen(scope, mask_of(ids[ids != ABSENT], len(tree.paths)))
        try:
            if filters and scope.base in watched and tree.site.dialect.is_checked:
                catalog, rules_base = _catalog_for(tree, scope, filters, env)
                if waits:
                    known[catalog] = catalog.current(hidden=filters.hidden)
                elif catalog not in known:
                    known[catalog] = catalog.for_search(bases, hidden=filters.hidden)
                if entries := known[catalog]:
                    return _worked_out(tree, scope, arguments, env, entries, rules_base, filters)
        except UncertainError:
            pass
        except Relisting:
            if not (probe and filters and (places := _few_places(tree, scope, filters, probe))):
                raise
            listing = _listing(tree, scope, arguments, env)
            if (listed := _checked(listing.ask(places))).warnings or tree.has_warnings:
                raise  # there may be more in the folders that were left out
            return Chosen(scope, listed.files, listed, listing)
        if arguments.is_on("follow"):
            raise NeedsScan("--follow is given, and the server does not know the tree's links")
        listing = _listing(tree, scope, arguments, env)
        listed = _checked(listing.current())
        return Chosen(scope, listed.files, listed, listing)

    return [*map(one, scopes)]


def _catalog_for(
    tree: Tree, scope: Scope, filters: Filters, env: Mapping[str, str]
) -> tuple[Catalog, bytes]:
    """Also the folder that its listings begin at."""
    catalog = tree.catalog(Selection.of(tree.whole, filters.rule_flags, env))
    if scope.cwd != tree.root or scope.base or scope.prefix not in (b"", b"./"):
        is_local = any(flag.startswith(_LOCAL_RULES) for flag in filters.rule_flags)
        if is_local or catalog.listing.rules_depend_on(scope):
            return tree.catalog(Selection.of(scope, filters.rule_flags, env)), scope.base
    return catalog, b""


def _few_places(tree: Tree, scope: Scope, filters: Filters, probe: Probe) -> set[bytes]:
    """The files and unwatched folders that may hold a match, whatever the rules say of them.

    Empty unless ripgrep lists these much sooner than it scans.
    """
    # Other flags bring in ignore files that ripgrep may have warnings about.
    if filters.follow or not all(flag.startswith("--no-ignore") for flag in filters.rule_flags):
        return set()
    with tree.monitor.locked():
        folders = tree.monitor.folders
        inside = [*folders.descend(scope.base)]
        if len(inside) <= FEW_FOLDERS:
            return set()
        frontier = folders.frontier.intersection(inside)
        files = folders.kinds[: len(tree.paths)] & (FILE | kernels.UNSEEN) != 0
    files &= tree.paths.under([scope.base], len(files))
    snapshot, changed, unsure = tree.monitor.doubted(files)
    hits = pieces_of(probe.pieces(snapshot.layers, [scope.base]), files)["path"]
    ids = np.unique(np.concatenate((changed, unsure, hits)))
    most = len(inside) * _SHARE_OF_FOLDERS
    return frontier.union(tree.paths.split(ids)) if len(ids) + len(frontier) < most else set()


def _worked_out(
    tree: Tree, scope: Scope, arguments: Arguments, env: Mapping[str, str], entries: Entries,
    rules_base: bytes, filters: Filters,
) -> Chosen:  # fmt: skip
    judge = Judge(tree.paths, entries, scope, rules_base, filters)
    chosen = Chosen(scope, entries.plain, judge=judge)
    ids, verdicts = judge.not_out(entries.others, entries.is_other)
    places: set[bytes] = set()
    if len(ids):
        is_sure = (verdicts == IN) & (entries.facts[ids] & FILE != 0)
        chosen.possible = entries.plain.copy()
        chosen.possible[ids[is_sure]] = True
        if not is_sure.all():
            places = _to_ask_about(tree, entries, scope, rules_base, filters, ids[~is_sure])
    if filters.follow:
        chosen.links = set(tree.paths.split(judge.not_out(entries.links, entries.is_other)[0]))
    if places or chosen.links:
        chosen.listing = _listing(tree, scope, arguments, env)
        chosen.asked = _checked(chosen.listing.ask(places | chosen.links))
        files = chosen.asked.files
        chosen.possible = padded(chosen.possible, len(files), False) | files
    return chosen


def _to_ask_about(
    tree: Tree, entries: Entries, scope: Scope, rules_base: bytes, filters: Filters, ids: Ids
) -> set[bytes]:
    """These paths, less the folders whose every entry a glob leaves out."""
    places = set(tree.paths.split(ids))
    if filters.emptied and not filters.follow:  # a broken link is reported before any glob is tried
        judge = Judge(tree.paths, entries, scope, rules_base, filters, filters.emptied)
        folders = ids[entries.facts[ids] & FRONTIER != 0]
        entered = judge.not_out(folders, entries.is_other)[0]
        for folder in places.difference(tree.paths.split(entered)) & {*tree.paths.split(folders)}:
            if can_list(tree.root + b"/" + folder):
                places.remove(folder)
    return places


def _listing(tree: Tree, scope: Scope, arguments: Arguments, env: Mapping[str, str]) -> Listing:
    listing = tree.listing(Selection.of(scope, map(str, arguments.selecting), env))
    if time.monotonic() < listing.futile_until:
        raise NeedsScan("most of the files to search are not indexed")
    return listing


def _checked(listed: Listed) -> Listed:
    if listed.error:
        raise NeedsScan(listed.error)
    return listed
