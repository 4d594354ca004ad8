"""Work done at startup, so that the first search need not wait for it."""

import contextlib
import functools
import gc
import os

from hayfork.compiler import has_compiled
from hayfork.grep.arguments import NeedsScan, parse_arguments
from hayfork.grep.index.arrays import mask_of
from hayfork.grep.index.builder import SegmentBuilder
from hayfork.grep.index.probe import pieces_of
from hayfork.grep.index.snapshot import Layer
from hayfork.grep.live.tree import Tree
from hayfork.grep.routes.candidates import Candidates
from hayfork.grep.routes.direct import DirectSearch
from hayfork.grep.routes.request import Request
from hayfork.grep.selection.chosen import Chosen, choose
from hayfork.workspace.ripgrep import has_pcre2


class _Nowhere:
    gone = False

    def out(self, data: bytes | memoryview) -> None: ...

    def err(self, data: bytes) -> None: ...


def load_kernels(tree: Tree) -> None:
    """Load or compile the kernels, and the Unicode tables, by searching this very file."""
    request = Request(["-iw", r"\u00dcnlikely|load_\w+"], "/", {})
    arguments = parse_arguments(request.args, request.cwd, request.env, tree.site.dialect)
    builder = SegmentBuilder(tree.descriptor)
    builder.add(os.fsencode(os.path.realpath(__file__)))
    segment = builder.finish()
    ids = tree.paths.add(segment.paths.tobytes())
    direct = DirectSearch.prepare(tree, request, arguments)
    hits = direct.matcher.probe.pieces([Layer(segment, ids)])
    chosen = Chosen(tree.whole, mask_of(ids, len(tree.paths)))
    direct.run([Candidates(chosen, pieces_of(hits, chosen.possible), ids[:0])], _Nowhere())
    tree.paths.under([b""], 1)
    tree.paths.joined(ids)
    tree.paths.stamps(tree.descriptor, ids)
    has_pcre2(tree.site.ripgrep)
    for layer in tree.monitor.snapshot.layers:
        layer.segment.map_in()
    if has_compiled():
        _collect_once()
    # A full collection of Numba's objects would add 50 ms to whichever search set it off.
    gc.freeze()


@functools.cache
def _collect_once() -> None:
    gc.unfreeze()
    gc.collect()


def learn_usual_rules(tree: Tree) -> None:
    """Refresh the cached listings and file types that a search with default flags needs."""
    if tree.monitor.watcher:
        with contextlib.suppress(NeedsScan):
            arguments = parse_arguments(["--files", "--type=c"], "/", {}, tree.site.dialect)
            choose(tree, [tree.whole], arguments, os.environ, waits=True)
