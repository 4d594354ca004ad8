"""The words that go with a result's line, for people and for models."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from hayfork.navigation.records import Link, Match, Reference, Symbol

_ROLES = {"definition": "", "declaration": "declaration of ", "mention": "may define "}


def symbol_label(symbol: Symbol) -> str:
    """Such as "method Pool.acquire, lines 26-39"."""
    if symbol.kind == "line":
        return "mention"
    first, last = symbol.start_line, symbol.end_line
    lines = f", lines {first}-{last}" if first != last else ""
    return f"{_ROLES[symbol.role]}{symbol.kind} {symbol.qualified_name}{lines}{_doubt(symbol)}"


def doubt_label(symbol: Symbol) -> str:
    """Empty for a sure one."""
    return "mention" if symbol.role == "mention" else "guessed" if symbol.guessed else ""


def _doubt(symbol: Symbol) -> str:
    return ", guessed" if symbol.guessed else ""


def outline_row(symbol: Symbol) -> tuple[str, str]:
    """Its indented signature, and a label that names it where the signature leaves doubt."""
    is_clear = symbol.kind not in ("field", "variable", "constant") or "," not in symbol.signature
    is_named = is_clear and symbol.name.partition(":")[0] in symbol.signature
    name = "" if is_named else f" {symbol.name}"
    label = f"{symbol.kind}{name} {symbol.start_line}-{symbol.end_line}{_doubt(symbol)}"
    return "  " * symbol.depth + symbol.signature, label


def by_line(references: Iterable[Reference]) -> Iterator[list[Reference]]:
    return (list(same) for _, same in groupby(references, lambda each: (each.path, each.line)))


def uses_label(same_line: list[Reference]) -> str:
    """Such as "write, call in Pool.acquire", or "call in main, maybe"."""
    kinds = ", ".join(dict.fromkeys(each.kind for each in same_line))
    first = same_line[0]
    label = f"{kinds} in {first.enclosing}" if first.enclosing else kinds
    return label + _match_label(first.match, first.via)


def link_row(link: Link) -> tuple[str, str]:
    """Its indented name, and a label such as "call, maybe" or "changed method"."""
    doubt = _match_label(link.match, link.via)
    if link.relation == "test":
        return link.name or "(all)", f"test{doubt}"
    is_change = link.relation in ("changed", "removed")
    label = f"{link.relation} {link.kind}" if is_change else link.kind + doubt
    return "  " * link.depth + (link.name or "(top level)"), label


def _match_label(match: Match, via: str) -> str:
    return {"indirect": f", via {via}", "maybe": ", maybe", "other": ", another's"}.get(match, "")
