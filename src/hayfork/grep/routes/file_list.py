"""The answer to `--files`."""

import os
from collections.abc import Iterator, Sequence

import numpy as np

from hayfork.grep.arguments import NeedsScan
from hayfork.grep.index.arrays import ids_of, mask_of, within
from hayfork.grep.index.paths import Ids, PathTable
from hayfork.grep.kernels.printing import AS_SPELLED
from hayfork.grep.kernels.selection import LISTED, note_listed
from hayfork.grep.live.tree import Tree
from hayfork.grep.routes.request import Output
from hayfork.grep.routes.style import Style
from hayfork.grep.selection.chosen import Chosen
from hayfork.system.watchers.events import join

_NAMES_PER_FRAME = 8192


def print_files(
    tree: Tree,
    choices: Sequence[Chosen],
    style: Style,
    output: Output,
    *,
    shows_messages: bool = False,
    time_order: int = 0,
) -> int:
    """Returns the exit code. `time_order` is 1 for the oldest first, -1 for the newest, or 0."""
    old, new = b"\0", b"\0" if style.null else b"\n"
    if style.path_separator != AS_SPELLED:
        old, new = old + b"/" + os.sep.encode(), new + bytes([style.path_separator] * 2)
    marks = bytes.maketrans(old, new)
    code = 1
    if time_order:
        frames = _by_time(tree, choices, time_order)
    else:
        frames = (names for chosen in choices for names in _names(tree.paths, chosen, style))
    for names in frames:
        output.out(names if old == new else names.translate(marks))
        code = 0
    bad_links = b"".join(message for chosen in choices for message in chosen.asked.bad_links)
    if bad_links and shows_messages:
        output.err(bad_links)
    return 2 if bad_links else code


def _names(paths: PathTable, chosen: Chosen, style: Style) -> Iterator[bytes]:
    if (scope := chosen.scope).is_file:
        yield scope.operand + b"\0"
        return
    ids = chosen.files()
    if style.is_sorted:
        ids = ids[paths.order(ids)]
    for start in range(0, len(ids), _NAMES_PER_FRAME):
        yield scope.printed(paths, ids[start : start + _NAMES_PER_FRAME])


def _by_time(tree: Tree, choices: Sequence[Chosen], direction: int) -> Iterator[bytes]:
    if any(chosen.links or chosen.scope.is_file for chosen in choices):
        raise NeedsScan("--files is sorted by time, and a file is named or a link is followed")
    walks = [_as_walked(tree, chosen) for chosen in choices]
    times = tree.paths.stamps(tree.descriptor, np.concatenate(walks), mtime_only=True)
    if (times < 0).any():
        raise NeedsScan("a file has just gone, or is older than 1970")
    each = (
        chosen.scope.printed(tree.paths, ids) for chosen, ids in zip(choices, walks, strict=True)
    )
    names = np.array(b"".join(each).split(b"\0")[:-1], object)
    names = names[np.argsort(direction * times, kind="stable")]
    for start in range(0, len(names), _NAMES_PER_FRAME):
        yield b"\0".join(names[start : start + _NAMES_PER_FRAME].tolist()) + b"\0"


def _as_walked(tree: Tree, chosen: Chosen) -> Ids:
    """Its files as the system lists them. ripgrep keeps that order for files of the same age."""
    paths, ids = tree.paths, chosen.files()
    parents = paths.described()[0]
    entered = np.zeros(len(parents), np.uint16)
    note_listed(wanted := mask_of(ids, len(parents)), parents, entered, LISTED)
    folders = set(paths.split(ids_of((entered != 0) & ~wanted)))
    walked, left = [], [chosen.scope.base]
    while left:
        if (path := left.pop()) in folders:
            lead, names = join(path, b""), os.listdir(os.path.join(tree.root, path))
            left += [lead + name for name in reversed(names)]
        else:
            walked.append(path)
    if len(in_order := within(paths.add_all(walked), wanted)) != len(ids):
        raise NeedsScan("a file has just gone")
    return in_order
