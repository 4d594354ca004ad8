"""The definitions, references and outline of one file."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from hayfork.navigation.names import Name
from hayfork.navigation.records import Reference, Symbol, UseKind
from hayfork.navigation.source import Source, UnreadableError
from hayfork.navigation.uses import is_plain_use, kind_of_use
from hayfork.syntax.definitions import Definition
from hayfork.syntax.finder import Piece
from hayfork.syntax.guessing import comment_start
from hayfork.syntax.languages import PURE_DATA
from hayfork.syntax.nodes import FUNCTION_KINDS, TITLE_KINDS, VALUE_KINDS
from hayfork.syntax.parsing import Meter
from hayfork.syntax.uses import DOLLAR_IS_A_LETTER

_MAX_SIGNATURE_CHARS = 200
_DECLARING_FILE = re.compile(r"\.d\.[cm]?ts$|\.pyi$", re.IGNORECASE)
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|(?<=\s)(?://|# |-- ).*?$", re.DOTALL | re.MULTILINE)
_MAY_MISS = "{}, so its definitions are guessed and some may be missed"


def definitions_of(
    source: Source, name: Name, meter: Meter, *, full: bool = False
) -> Iterator[Symbol]:
    """Raises UnreadableError after them, if one may be missing."""
    size, fault = len(os.fsencode(name.word)), ""
    language, data = source.language, source.data
    places = (at for at in _places(source, name) if not is_plain_use(language, data, at, at + size))
    for _, piece, found in _defined_at(source, places, size, meter):
        if found and name.fits(found.name):
            yield _symbol(source, found.moved(piece.start), full=full)
        fault = fault if found else fault or piece.fault
    if fault:
        raise UnreadableError(_MAY_MISS.format(fault))


def uses_in(
    source: Source, name: Name, meter: Meter
) -> Iterator[tuple[int, UseKind, Definition | None]]:
    """The offset of each, its kind, and the function it is in, or else the type or variable."""
    size = len(os.fsencode(name.word))
    for offset, piece, found in _defined_at(source, _places(source, name), size, meter):
        start = offset - piece.start
        is_defined = found and found.role != "mention" and name.fits(found.name)
        if kind := "definition" if is_defined else kind_of_use(piece, start, start + size):
            holder = piece.holder_at(start, start + size)
            yield offset, kind, holder and holder.moved(piece.start)


def plain_matches(source: Source, name: Name) -> Iterator[Reference]:
    return (Reference(*source.place(offset), "unparsed", "") for offset in _places(source, name))


def outline_of(source: Source, meter: Meter, *, full: bool, line: int = 0) -> Iterator[Symbol]:
    """With `line`, only what holds it. Raises UnreadableError after them, if one may be missing."""
    if source.language in PURE_DATA:
        raise UnreadableError("outlines are not supported for this type of file")
    found: list[Definition] = []
    fault = ""
    for region in source.regions():
        piece = Piece(source.path, source.data, region, meter)
        macros = {each.name_start + piece.start for each in piece.macros}
        every = piece.definitions()
        found += (each for each in every if each.role != "mention" or each.name_start in macros)
        fault = fault or piece.fault
    found = [each for each in found if each.kind != "alias"] or found
    if line:
        line_of = source.line_of
        found = [each for each in found if line_of(each.start) <= line <= line_of(each.end - 1)]
    elif not full:
        found = _main_ones(found, source.data) or found
    holders: list[Definition] = []
    for each in found:
        meter(0)
        while holders and not _holds(holders[-1], each):
            holders.pop()
        yield replace(_symbol(source, each, full=False), depth=len(holders))
        holders.append(each)
    if fault:
        raise UnreadableError(_MAY_MISS.format(fault))


def _places(source: Source, name: Name) -> Iterator[int]:
    """Where the name's word stands, unless it is part of another name."""
    offsets, typed = source.occurrences(os.fsencode(name.word)), name.last.lstrip("@#")
    if name.word == "operator":
        pattern = r"\s*".join(re.escape(each) for each in typed if each != " ")
    elif name.word in typed and typed.endswith(("?", "!")):
        pattern = re.escape(typed)
    elif source.language in DOLLAR_IS_A_LETTER and name.word in typed:
        pattern = rf"(?<!\$){re.escape(typed)}(?!\$)"
    else:
        return offsets
    whole, lead = re.compile(os.fsencode(pattern)), typed.index(name.word)
    return (at for at in offsets if whole.match(source.data, at - lead))


def _defined_at(
    source: Source, offsets: Iterator[int], size: int, meter: Meter
) -> Iterator[tuple[int, Piece, Definition | None]]:
    """Each offset of a word, with what it defines. A field is defined where it is first set."""
    seen = set()
    for offset in offsets:
        piece = source.piece_at(offset, meter)
        found = piece.definition_at(offset - piece.start, offset - piece.start + size)
        if found and not (piece.language or source.is_code):
            found = found._replace(role="mention")
        if found and (found.owners or found.role == "mention"):
            key = found.owners, found.name, found.role
            found = None if found.is_assignment and key in seen else found
            seen.add(key)
        # A title that is a mention, such as GoogleTest's, has no other definition.
        is_title = found and found.kind in TITLE_KINDS and found.role != "mention"
        yield offset, piece, None if is_title else found


def _main_ones(found: list[Definition], data: bytes) -> list[Definition]:
    """The types and functions, and whatever holds one."""
    kept: list[Definition] = []
    for each in reversed(found):
        is_define = each.kind == "macro" and data.startswith((b"#", b" "), each.start)
        is_constant = is_define and not data.startswith(b"(", each.name_end)
        if not (each.kind in VALUE_KINDS or is_constant) or (kept and _holds(each, kept[-1])):
            kept.append(each)
    return kept[::-1]


def _holds(outer: Definition, inner: Definition) -> bool:
    return inner.end <= outer.end and (inner.start, inner.end) != (outer.start, outer.end)


def _symbol(source: Source, definition: Definition, *, full: bool) -> Symbol:
    data, start, end = source.data, definition.start, min(definition.end, len(source.data))
    while end > definition.name_end and data[end - 1 : end].isspace():
        end -= 1
    role = definition.role
    if role == "definition" and _DECLARING_FILE.search(source.path):
        role = "declaration"
    if full and start - (line := source.line_span(start)[0]) < _MAX_SIGNATURE_CHARS:
        start = comment_start(data, line)
    return Symbol(
        *source.place(definition.name_start), definition.name, ".".join(definition.owners),
        definition.kind, role, _signature(source, definition), source.line_of(start),
        source.line_of(end), body=source.whole_lines(start, end) if full else None,
        guessed=definition.is_guess and definition.kind != "section",
    )  # fmt: skip


def _signature(source: Source, definition: Definition) -> str:
    """On one line, and without the decorators on the lines above it."""
    line_start, line_end = source.line_span(definition.name_start)
    has_type_above = source.language in ("c", "cpp") and definition.kind in FUNCTION_KINDS
    start = definition.start if has_type_above else max(definition.start, line_start)
    end = min(line_end, definition.end, start + 4 * _MAX_SIGNATURE_CHARS)
    if definition.signature_end:  # it may have indentation and comments to lose
        end = min(definition.signature_end, start + 20 * _MAX_SIGNATURE_CHARS)
    text = source.data[start:end].decode(errors="replace")
    if definition.signature_end:
        text = _COMMENT.sub("", text)
    text = re.sub(r"(?<=[(\[]) |,? (?=[)\]])", "", " ".join(text.split())).rstrip("{:;,=\\ ")
    return text if len(text) <= _MAX_SIGNATURE_CHARS else text[:_MAX_SIGNATURE_CHARS] + "…"
