"""Which definition of a name is the likeliest to be meant."""

import posixpath
import re
from collections.abc import Sequence

from hayfork.navigation.names import squeezed
from hayfork.navigation.records import Symbol
from hayfork.syntax.languages import language_of
from hayfork.workspace.roles import is_side_code

_ROLES = {"definition": 0, "mention": 1, "declaration": 2}
# Every other kind comes first.
_LESSER_KINDS = {
    "method": 1, "constant": 1, "variable": 2, "constructor": 2, "property": 3, "field": 3,
    "module": 3, "namespace": 4,
}  # fmt: skip
_HEADER = re.compile(r"\.h\w*$")


def rank(symbol: Symbol, name: str, inner_path: str) -> tuple[object, ...]:
    """A sort key, likeliest first. `inner_path` is the symbol's path within its repository."""
    stem = posixpath.basename(symbol.path).partition(".")[0]
    is_private = symbol.signature.startswith(("static ", "#")) and not _HEADER.search(symbol.path)
    return (
        _ROLES[symbol.role],
        is_side_code(inner_path),
        symbol.guessed,
        symbol.name.partition(":")[0] != name,
        _LESSER_KINDS.get(symbol.kind, 0),
        is_private and not symbol.owner,
        squeezed(stem) != squeezed(symbol.name),
        # Such as the stub for when a feature is switched off.
        symbol.end_line - symbol.start_line < 4 and symbol.signature.startswith("static inline"),
        not inner_path.removeprefix("./").startswith("include/"),
        inner_path.count("/"),
        symbol.path,
        symbol.line,
    )


def worth_showing(symbols: Sequence[Symbol]) -> list[Symbol]:
    """A mention is left out if it probably only refers to one of the definitions.

    C's `DEFINE_MUTEX(lock)` always stays, and so does `self.x = 1` if its type has no other `x`.
    """
    owners = {each.owner for each in symbols if each.role == "definition"}
    return [
        each
        for each in symbols
        if each.role != "mention"
        or not owners
        or (each.kind == "field" and each.owner not in owners)
        or (each.kind == "variable" and language_of(each.path) in ("c", "cpp"))
    ]


def owned_by(symbols: Sequence[Symbol], owners: Sequence[str]) -> list[Symbol]:
    """Those in the type or scope that is named. Failing that, in the module, file or folder."""
    if not owners:
        return list(symbols)

    def leads_to(symbol: Symbol) -> bool:
        parts = iter(_parts(f"{symbol.path}/{symbol.owner}"))
        return all(squeezed(owner) in parts for owner in owners)

    inside = [each for each in symbols if each.owner.rpartition(".")[2] == owners[-1]]
    within = list(filter(leads_to, inside)) or inside
    return within or [each for each in symbols if leads_to(each) and not _is_member(each, owners)]


def is_in_path(owner: str, path: str) -> bool:
    return squeezed(owner) in _parts(path)


def _parts(path: str) -> list[str]:
    return re.split("[/.]", squeezed(path))


def _is_member(symbol: Symbol, owners: Sequence[str]) -> bool:
    """A method of another type in `Reader.java` is not `Reader.read`."""
    is_type_named = owners[-1][:1].isupper() and owners[-1] not in symbol.owner.split(".")
    return is_type_named and symbol.kind in ("method", "field", "property")
