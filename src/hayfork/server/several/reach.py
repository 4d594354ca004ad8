"""Which of the trees below a folder ripgrep's walk enters, and how to keep it out of them."""

import functools
import os
import re
import stat
from collections.abc import Iterator, Sequence
from itertools import islice

from hayfork.grep.arguments import NeedsScan
from hayfork.grep.live.lister import Selection
from hayfork.grep.live.rules import RuleFile, rules_above
from hayfork.system import spawn
from hayfork.system.watchers.events import join
from hayfork.workspace.ripgrep import LIST_FLAGS, Said, read_messages

_MAX_PRUNED = 500


def pruning_flag(selection: Selection, glob: str) -> str:
    """The last glob to match wins, and ripgrep reads every --iglob after the others."""
    has_iglob = any(flag.startswith("--iglob=") for flag in selection.flags)
    return f"--{'iglob' if has_iglob else 'glob'}=!{glob}"


def plain_ways(folder: bytes, ways: Sequence[bytes]) -> list[bytes]:
    """The relative paths that go through real folders only, with no symbolic link.

    A path is also dropped if one of its names has a sibling that differs only in case, since a
    case-insensitive glob would match both.
    """

    names: dict[bytes, list[bytes]] = {}

    def is_plain(way: bytes) -> bool:
        outer, _, name = way.rpartition(b"/")
        try:
            if outer not in names:
                names[outer] = [each.lower() for each in os.listdir(folder + b"/" + outer)]
            is_folder = stat.S_ISDIR(os.lstat(folder + b"/" + way).st_mode)
        except OSError:
            return False
        is_alone = names[outer].count(name.lower()) == 1
        return is_alone and is_folder and (not outer or is_plain(outer))

    return list(filter(is_plain, ways))


def holds_only(folder: bytes, ways: Sequence[bytes]) -> bool:
    """Whether the folder holds nothing outside these relative paths."""
    return next(_off_the_ways(folder, ways), None) is None


def _off_the_ways(folder: bytes, ways: Sequence[bytes]) -> Iterator[bytes]:
    """The entries that lie beside the relative paths `ways`, in the folders that lead to them."""
    onward: dict[bytes, set[bytes]] = {}
    for way in ways:
        while way:
            way, _, name = way.rpartition(b"/")
            onward.setdefault(way, set()).add(name)
    for way, names in onward.items():
        yield from (join(way, name) for name in {*os.listdir(folder + b"/" + way)} - names)


def entered(
    ripgrep: str, selection: Selection, folder: bytes, ways: tuple[bytes, ...]
) -> tuple[bytes, ...]:
    """Which of the relative paths ripgrep's walk enters. `folder` is the selection's real path."""
    rules, taken = _verdict(ripgrep, selection, folder, ways)
    if any(rule.changed() for rule in rules):
        _verdict.cache_clear()
        _, taken = _verdict.__wrapped__(ripgrep, selection, folder, ways)
    return taken


@functools.lru_cache(maxsize=64)
def _verdict(
    ripgrep: str, selection: Selection, folder: bytes, ways: tuple[bytes, ...]
) -> tuple[list[RuleFile], tuple[bytes, ...]]:
    """The rule files are stamped before ripgrep runs, so that no change to them is missed."""
    rules = selection.global_rules()
    # Trees in one folder have the same rules above them.
    for way in {os.path.dirname(way): way for way in ways}.values():
        rules += rules_above(os.path.join(folder, way), selection.scope.cwd)
    return rules, _ask_ripgrep(ripgrep, selection, folder, ways)


def _ask_ripgrep(
    ripgrep: str, selection: Selection, folder: bytes, ways: Sequence[bytes]
) -> tuple[bytes, ...]:
    """A tree counts as entered only if ripgrep says that it has left out something inside."""
    scope = selection.scope
    depths = [flag for flag in selection.flags if flag.startswith(("--max-depth=", "--maxdepth="))]
    deepest = max(way.count(b"/") for way in ways) + 2
    limit = min([deepest, *(int(flag.partition("=")[2]) for flag in depths[-1:])])
    # Pruned only to save time: a home folder holds much besides its repositories.
    aside = (each for each in _off_the_ways(folder, ways) if os.path.isdir(folder + b"/" + each))
    globs = [f"{glob}/" for glob in map(scope.glob, islice(aside, _MAX_PRUNED)) if glob]
    globs += (f"{scope.glob(way)}/*" for way in ways)
    command = [
        ripgrep, *LIST_FLAGS, *selection.flags, "--debug", f"--max-depth={limit}",
        *(pruning_flag(selection, glob) for glob in globs), "--", os.fsdecode(scope.operand),
    ]  # fmt: skip
    said = list(read_messages(spawn.run(command, cwd=scope.cwd, env=dict(selection.env)).stderr))
    if any(message.kind is Said.BAD_IGNORE_RULE for message in said):
        raise NeedsScan("an ignore file above the trees has an invalid line")
    inside = (message.path for message in said if re.fullmatch(rb"!/.*/\*", message.glob))
    seen = {path.rpartition(b"/")[0] for path in inside}
    return tuple(way for way in ways if scope.prefix + way in seen)
