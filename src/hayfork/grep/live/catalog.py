"""What is known of every entry of the watched folders, under one set of ignore rules.

ripgrep applies the rules, in two listings. One with `--hidden` shows what is ignored. One without
shows the hidden names that a rule includes. Globs, types and depth can then be decided from names
alone.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from hayfork.grep.arguments import NeedsScan
from hayfork.grep.index.arrays import ids_of
from hayfork.grep.index.paths import Ids, PathTable
from hayfork.grep.kernels import selection as known
from hayfork.grep.kernels.names import DOTTED
from hayfork.grep.live.lister import Selection
from hayfork.grep.live.listing import Listed, Listing, Purpose
from hayfork.grep.live.monitor import Monitor
from hayfork.grep.live.rules import RuleFile

# Whether a rule ignores `.git` is worth knowing, but what it holds is not.
_WITH_HIDDEN = ("--hidden", "--glob=!**/.git/*")
# With more, ripgrep is done with a search sooner than with the two listings.
FEW_FOLDERS = 300
_SMALL_SEARCH_FOLDERS = 10  # a scan of so few is done sooner than the shortest listings
_HEAD_START_SECONDS = 0.05  # for the scan that the listings would compete with


class Relisting(NeedsScan):
    def __init__(self) -> None:
        super().__init__("the server is listing the tree's files again")


@dataclass(frozen=True, slots=True, eq=False)
class Entries:
    """The arrays are indexed by path id."""

    facts: NDArray[np.uint16]
    parents: Ids
    plain: NDArray[np.bool_]  # files that are not ignored, and have nothing hidden in their path
    is_other: NDArray[np.bool_]  # the other entries, except the folders that are watched
    others: Ids  # of those, all but the links
    links: Ids
    position: int  # of the journal, when they were known to be right
    rules: list[RuleFile]  # what else they depend on


class Catalog:
    def __init__(
        self,
        paths: PathTable,
        monitor: Monitor,
        new_listing: Callable[[Selection, Purpose], Listing],
        selection: Selection,
    ) -> None:
        self._paths, self._monitor = paths, monitor
        hidden = replace(selection, flags=(*selection.flags, *_WITH_HIDDEN))
        self.listing = new_listing(hidden, Purpose.RULES)
        self._shown = new_listing(selection, Purpose.HIDDEN_NAMES)
        self._latest: dict[bool, tuple[tuple[object, ...], Entries | None]] = {}
        self._catching_up = threading.Lock()

    def for_search(self, bases: Collection[bytes], *, hidden: bool) -> Entries | None:
        """Like `current`, but right only in these folders.

        Raises Relisting if they would be scanned sooner than listed, and begins to list them.
        """
        entries, folders = self._latest.get(hidden, ((), None))[1], self._monitor.folders
        if entries and self._still_hold(entries, bases):
            return entries
        if len(folders.children) > FEW_FOLDERS:
            with self._monitor.locked():
                inside = chain.from_iterable(map(folders.descend, bases))
                is_small = next(islice(inside, _SMALL_SEARCH_FOLDERS, None), None) is None
            listings = [self.listing] if hidden else [self.listing, self._shown]
            is_small &= bool(entries) or hidden not in self._latest  # else it may never be current
            if is_small or any(listing.needs_whole_walk() for listing in listings):
                if self._catching_up.acquire(blocking=False):
                    threading.Thread(target=self._catch_up, args=[hidden], daemon=True).start()
                raise Relisting
        return self.current(hidden=hidden)

    def _still_hold(self, entries: Entries, bases: Collection[bytes]) -> bool:
        """Whether no name has changed in or above the folders, and no rule outside the tree."""
        if entries.position != self._monitor.position:
            with self._monitor.locked():
                if not all(self._monitor.is_untouched(base, entries.position) for base in bases):
                    return False
        return not any(rule.changed() for rule in entries.rules)

    def _catch_up(self, hidden: bool) -> None:
        try:
            time.sleep(_HEAD_START_SECONDS)
            with contextlib.suppress(NeedsScan, OSError):
                self.current(hidden=hidden)
        finally:
            self._catching_up.release()

    def current(self, *, hidden: bool) -> Entries | None:
        """As of the monitor's latest barrier, or later. None if ripgrep reported a problem."""
        monitor = self._monitor
        key = monitor.position, *self._listed(hidden)
        if (latest := self._latest.get(hidden)) and latest[0] == key:
            return latest[1]
        with monitor.locked():
            position, kinds = monitor.position, monitor.folders.kinds.copy()
        # The listings must be no older than the kinds, or a new file would count as ignored.
        rules, listings = self.listing.rules, self._listed(hidden)
        is_sound = not any(listed.error or listed.warnings for listed in listings)
        entries = self._entries(kinds, listings, position, rules) if is_sound else None
        self._latest[hidden] = (position, *listings), entries
        return entries

    def _listed(self, hidden: bool) -> list[Listed]:
        return [self.listing.current(), *([] if hidden else [self._shown.current()])]

    def _entries(
        self, kinds: NDArray[np.uint8], listings: list[Listed], position: int, rules: list[RuleFile]
    ) -> Entries:
        skipped = [self._paths.add_all(listed.skipped) for listed in listings]
        parents, traits = self._paths.described()
        facts = np.zeros(len(parents), np.uint16)
        facts[: len(kinds)] = kinds[: len(facts)]
        pairs = (known.LISTED, known.IGNORED), (known.SHOWN, known.SKIPPED)
        for listed, folders, (entered, left) in zip(listings, skipped, pairs, strict=False):
            known.note_listed(listed.files, parents, facts, entered)
            facts[folders[facts[folders] & entered == 0]] |= left
        plain = facts & (known.FILE | known.LISTED) == known.FILE | known.LISTED
        plain &= traits & DOTTED == 0
        is_other = (facts & (known.FILE | known.FRONTIER | known.UNSEEN) != 0) & ~plain
        is_link = facts & known.LINK != 0
        others, links = ids_of(is_other), ids_of(is_link)
        return Entries(facts, parents, plain, is_other | is_link, others, links, position, rules)
