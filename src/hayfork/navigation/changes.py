"""Which definitions differ between two versions of a file."""

import re
from typing import NamedTuple

from hayfork.navigation.source import Source
from hayfork.syntax.definitions import Definition
from hayfork.syntax.finder import Piece
from hayfork.syntax.nodes import FUNCTION_KINDS
from hayfork.syntax.parsing import Meter

# A line outside every definition that does nothing by itself.
_INERT = re.compile(
    rb"""(?:import|from|use|pub use|using|package|mod|export \{|const|var|type)\b|[#@*]|/[/*]"""
    rb"""|[\w .]*(?:"[^"]*")?[(){}\[\],; ]*$|\} from """
)
_COMMENT = re.compile(rb"\s*(?://|# |/\*.*\*/\s*$)")
_Key = tuple[tuple[str, ...], str, str]


class Changes(NamedTuple):
    changed: list[Definition]  # or added, as they are now
    removed: list[Definition]
    is_top_changed: bool  # code outside every definition


def compare(old: Source, new: Source, meter: Meter) -> Changes:
    """A definition has changed if its own text has, apart from that of its members."""
    (before, top_before), (after, top_after) = _own_lines(old, meter), _own_lines(new, meter)
    changed = [
        each
        for key, versions in after.items()
        for each, lines in versions
        if lines not in (other for _, other in before.get(key, ()))
    ]
    removed = [versions[0][0] for key, versions in before.items() if key not in after]
    moved = set(top_before) ^ set(top_after)
    is_top_changed = any(not _INERT.match(line.strip()) for line in moved)
    return Changes(sorted(changed, key=lambda each: each.start), removed, is_top_changed)


def _own_lines(
    source: Source, meter: Meter
) -> tuple[dict[_Key, list[tuple[Definition, list[bytes]]]], list[bytes]]:
    """The lines of each definition, and those of none."""
    inner: dict[Definition | None, list[Definition]] = {None: []}
    holders: list[Definition] = []
    for region in source.regions():
        for each in Piece(source.path, source.data, region, meter).definitions(is_quick=True):
            while holders and each.start >= holders[-1].end:
                holders.pop()
            holder = holders[-1] if holders else None
            outer = holder.kind if holder else ""
            is_local = outer in FUNCTION_KINDS or (outer == "test" and each.kind != "test")
            is_defined = each.role != "mention" or each.kind == "function"
            if is_defined and not is_local and each.kind != "alias":
                inner[holder].append(each)
                inner[each] = []
                holders.append(each)

    def lines(start: int, end: int, members: list[Definition]) -> list[bytes]:
        starts = [start, *(each.end for each in members)]
        ends = [*(each.start for each in members), end]
        text = b"\n".join(source.data[first:last] for first, last in zip(starts, ends, strict=True))
        filled = (line for line in text.split(b"\n") if line.strip(b" \t,;"))
        return [line.rstrip() for line in filled if not _COMMENT.match(line)]

    found: dict[_Key, list[tuple[Definition, list[bytes]]]] = {}
    for own, members in inner.items():
        if own:
            versions = found.setdefault((own.owners, own.name, own.kind), [])
            versions.append((own, lines(own.start, own.end, members)))
    return found, lines(0, len(source.data), inner[None])
