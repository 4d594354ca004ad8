"""Which parts of which files, under each of its paths, a search has to read."""

import functools
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hayfork.grep.arguments import Arguments, NeedsScan
from hayfork.grep.index.arrays import NO_IDS, ids_of, mask_of, within
from hayfork.grep.index.builder import SegmentBuilder
from hayfork.grep.index.paths import Ids
from hayfork.grep.index.probe import Probe, pieces_of
from hayfork.grep.index.snapshot import Layer, Snapshot
from hayfork.grep.kernels.names import ABSENT, ARCHIVE
from hayfork.grep.kernels.records import EARLY_NUL, PACKED
from hayfork.grep.live.scope import Scope
from hayfork.grep.live.tree import Tree
from hayfork.grep.selection.chosen import Chosen
from hayfork.system.files import slashed

# Files that the index does not hold are indexed on the spot up to this much, and left to ripgrep
# beyond it. With more than MAX_UNINDEXED_FILES, a scan is quicker than listing them.
_SPOT_FILES = 256
_SPOT_BYTES = 2 << 20
MAX_UNINDEXED_FILES = 5000
_FUTILE_SECONDS = 60


@dataclass(slots=True)
class Candidates:
    chosen: Chosen
    pieces: NDArray[np.void]
    unread: Ids  # nothing is known of their content

    @property
    def scope(self) -> Scope:
        return self.chosen.scope

    def files(self) -> Ids:
        paths = self.pieces["path"]
        is_first = np.ones(len(paths), np.bool_)
        np.not_equal(paths[1:], paths[:-1], out=is_first[1:])
        return np.concatenate((paths[is_first], self.unread))


def share_of_files(found: Sequence[Candidates]) -> float:
    """Of all that the search covers."""
    return sum(len(each.files()) for each in found) / sum(len(e.chosen.files()) for e in found)


def find_candidates(
    tree: Tree,
    choices: Sequence[Chosen],
    arguments: Arguments,
    probe: Probe,
    stdout_id: int,
    opaque: int = 0,
) -> list[Candidates]:
    """`stdout_id` is the path that the answer is written to, or ABSENT.

    Files with any of the `opaque` flags count as unread, whatever the index says of their text.
    """
    masks = {id(chosen.possible): chosen.possible for chosen in choices}.values()
    size = max(map(len, masks))
    possible = choices[0].possible
    if len(masks) > 1:
        possible = np.zeros(size, np.bool_)
        for each in masks:
            possible[: len(each)] |= each
    snapshot, changed, unsure = tree.monitor.doubted(possible)
    bases = [each.scope.base for each in choices if each.scope.base or not each.scope.is_file]
    hits = probe.pieces(snapshot.layers, bases)
    hit_files = hits["path"].copy()
    archives, dialect = NO_IDS, tree.site.dialect
    if unpacks := arguments.is_on("search-zip"):
        archives = ids_of(tree.paths.described()[1] & ARCHIVE)
    if unpacks and dialect.unpacks_by_content:
        opaque |= PACKED
    if opaque and len(flagged := _flagged(snapshot.layers, opaque)):
        archives = np.union1d(archives, flagged)
    skips_binary = dialect.is_checked and not arguments.has("text", "binary", "null-data")
    found = []
    for chosen in choices:
        barred = EARLY_NUL if skips_binary and not chosen.scope.is_file else 0
        wanted = mask_of(chosen.among(hit_files), size)
        unindexed, unread = (
            _unindexed(tree, snapshot, chosen, changed, unsure),
            chosen.among(archives),
        )
        if 0 <= stdout_id < size:
            wanted[stdout_id] = False
            unindexed, unread = unindexed[unindexed != stdout_id], unread[unread != stdout_id]
        if len(unindexed) or len(unread):
            wanted[unindexed] = wanted[unread] = False
            unindexed = np.setdiff1d(unindexed, unread) if len(unread) else unindexed
        pieces = pieces_of(hits, wanted, barred)
        if chosen.links:
            unindexed, more = _through_links(tree, chosen, unindexed, probe, opaque, barred)
            pieces = np.concatenate((pieces, more))
        if len(unindexed):
            _require_few(tree, chosen, unindexed)
            layers, failed = _index_on_the_spot(tree, unindexed)
            if len(flagged := _flagged(layers, opaque)):
                failed = np.concatenate((failed, flagged))
                unindexed = np.setdiff1d(unindexed, failed)
            if len(more := pieces_of(probe.pieces(layers), mask_of(unindexed, size), barred)):
                pieces = np.concatenate((pieces, more))
            unread = np.concatenate((unread, failed))
        found.append(Candidates(chosen, pieces, unread))
    return found


def _flagged(layers: Sequence[Layer], flags: int) -> Ids:
    odd = (layer.odd_files for layer in layers)
    return np.concatenate((NO_IDS, *(ids[each & flags != 0] for ids, each in odd if len(ids))))


def _unindexed(tree: Tree, snapshot: Snapshot, chosen: Chosen, changed: Ids, unsure: Ids) -> Ids:
    changed, unsure = chosen.among(changed), chosen.among(unsure)
    if not len(unsure):
        return changed
    unchanged = snapshot.unchanged(unsure, tree.paths, tree.descriptor)
    return np.concatenate((changed, unsure[~unchanged]))


def _require_few(tree: Tree, chosen: Chosen, unindexed: Ids) -> None:
    if tree.monitor.any_wanted(unindexed):
        tree.on_change()  # without a watcher, this is how the writer learns of changes
    elif len(unindexed) > MAX_UNINDEXED_FILES and chosen.listing and not chosen.links:
        chosen.listing.futile_until = time.monotonic() + _FUTILE_SECONDS
    if len(unindexed) > MAX_UNINDEXED_FILES:
        raise NeedsScan(f"{len(unindexed)} of the files to search are not indexed")


def _through_links(
    tree: Tree, chosen: Chosen, ids: Ids, probe: Probe, opaque: int, barred: int
) -> tuple[Ids, NDArray[np.void]]:
    """The paths that do not lead through a link to an indexed file, and the pieces of the rest."""
    inside = slashed(os.path.join(tree.root, b""))

    @functools.cache
    def real_folder(folder: bytes) -> bytes:
        outer, _, name = folder.rpartition(b"/")
        if folder in chosen.links:
            return slashed(os.path.realpath(inside + folder)).removeprefix(inside)
        return real_folder(outer) + b"/" + name if outer else folder

    paths, targets = tree.paths.split(ids), []
    for path in paths:
        folder, slash, name = path.rpartition(b"/")
        is_link = path in chosen.links
        targets.append(real_folder(path) if is_link else real_folder(folder) + slash + name)
    real = tree.paths.find(targets)
    wanted = mask_of(real[real != ABSENT], len(tree.paths))
    snapshot, changed, unsure = tree.monitor.doubted(wanted)
    is_known = np.append(wanted, False)  # the extra element is what ABSENT selects
    is_known[changed] = is_known[unsure] = False
    if opaque:
        is_known[within(_flagged(snapshot.layers, opaque), wanted)] = False
    hits = pieces_of(probe.pieces(snapshot.layers), is_known, barred)
    hits = hits[np.argsort(hits["path"], kind="stable")]
    starts, ends = (np.searchsorted(hits["path"], real, side) for side in ("left", "right"))
    # A piece's flags say whether its own name is UTF-8, and not whether the link's is.
    is_done = is_known[real] & ((starts == ends) | np.array([*map(bytes.isascii, paths)], np.bool_))
    counts = (ends - starts) * is_done
    pieces = hits[np.arange(counts.sum()) + np.repeat(ends - counts.cumsum(), counts)]
    pieces["path"] = np.repeat(ids, counts)
    return ids.compress(~is_done), pieces


def _index_on_the_spot(tree: Tree, ids: Ids) -> tuple[list[Layer], Ids]:
    builder = SegmentBuilder(tree.descriptor)
    read, unread = [], ids[_SPOT_FILES:].tolist()
    for path_id in ids[:_SPOT_FILES].tolist():
        try:
            builder.add(tree.paths[path_id], _SPOT_BYTES - builder.bytes_read)
            read.append(path_id)
        except (FileNotFoundError, NotADirectoryError):
            pass  # deleted since the search began
        except (OSError, UnicodeError):
            unread.append(path_id)
    layers = [Layer(builder.finish(has_postings=False), np.array(read, np.int32))] if read else []
    return layers, np.array(unread, np.int32)


def stdout_in_tree(tree: Tree, stdout: str) -> bytes | None:
    """The path, relative to the root, of the file that the answer is being written to."""
    if stdout == "unknown file":
        raise NeedsScan("the output goes to a file that may be in the tree")
    path, inside = os.fsencode(stdout), os.path.join(tree.root, b"")
    return slashed(path[len(inside) :]) if path.startswith(inside) else None
