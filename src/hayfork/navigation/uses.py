"""What kind of use a name is at one place."""

import functools
import re
from collections.abc import Sequence

from tree_sitter import Node

from hayfork.navigation.records import UseKind
from hayfork.syntax import uses as tables
from hayfork.syntax.definitions import is_required
from hayfork.syntax.dialects import DIALECTS
from hayfork.syntax.finder import Piece

_CALLED = re.compile(rb"[?!]?[ \t]*(?:\?\.)?\(|![ \t]*[\[{]")
_ASSIGNED = re.compile(rb"[ \t]*(?:(?:[-+*/%&|^]|<<|>>)?=(?![=>])|\+\+|--)")
_INCLUDE = re.compile(rb"[ \t]*#[ \t]*(?:include|import)\b")
_LOOK_BYTES, _COMMENT_BYTES, _LOOK_NODES = 200, 4000, 20


def is_plain_use(language: str, data: bytes, start: int, end: int) -> bool:
    """Most occurrences of a common name are like `a.name(`, and need no parse to rule out."""
    if language not in DIALECTS or data[start:end] == b"operator":
        return False
    earliest = max(start - _LOOK_BYTES, 0)
    line = max(data.rfind(b"\n", earliest, start) + 1, earliest)
    if language in ("c", "cpp") and data[line:start].lstrip().startswith((b"* ", b"*\t")):
        earliest = max(start - _COMMENT_BYTES, 0)
        if data.rfind(b"/*", earliest, start) > data.rfind(b"*/", earliest, start):
            return True
    for before, after in _plain_uses(language):
        if after.match(data, end, end + _LOOK_BYTES) and before.search(data, line, start):
            return True
    return False


@functools.cache
def _plain_uses(language: str) -> list[tuple[re.Pattern[bytes], re.Pattern[bytes]]]:
    return [
        (re.compile(rf"(?m)(?:{before})\Z".encode()), re.compile(after.encode()))
        for before, after in DIALECTS[language].plain_uses
    ]


def kind_of_use(piece: Piece, start: int, end: int) -> UseKind | None:
    """Of a word that is not being defined. None in a comment, a string or a longer name."""
    if not (steps := piece.descend(start, end)):
        return "unparsed"
    path = [step.node for step in steps[-_LOOK_NODES:]]
    leaf, text = path[-1], piece.text
    if piece.code is not None and piece.code[start : start + 1] in b' "0()':
        return None
    if piece.code is not None and text[start:end] != piece.code[start:end]:
        earliest = max(start - _LOOK_BYTES, 0)
        line_start = max(piece.code.rfind(b"\n", earliest, start) + 1, earliest)
        return "import" if _INCLUDE.match(piece.code, line_start) else _by_text(piece.code, end)
    # SQL's strings may be code, and so may Elixir's sigils.
    is_quoted = leaf.type == "literal" and text.startswith(b"'", leaf.start_byte)
    if is_quoted or path[-2:][0].type == "sigil":
        return "unparsed"
    if piece.code is None and tables.NOT_CODE.search(leaf.type):
        # One missing quote turns code into strings, far from where the parser finds an error.
        is_broken = steps[0].node.has_error
        return _in_string(piece, path, start, end) or ("unparsed" if is_broken else None)
    around = text[max(start - 1, leaf.start_byte) : start] + text[end : min(end + 1, leaf.end_byte)]
    if b"-" in around and leaf.type in ("word", "identifier"):  # as `build` in `build-docs`
        return None
    if steps[-1].is_in_import:
        return "import"
    call_start = DIALECTS[piece.language].call_start
    if call_start and re.match(call_start, text[end : end + _LOOK_BYTES]):
        return "call"
    if path[-1].named_child_count or path[-2:][0].type in ("token_tree", "ERROR"):
        # With no node of its own it may be in a string that the parser did not see.
        is_lost = piece.code is None and path[-1].is_error
        return "unparsed" if is_lost else _by_text(piece.text, end)
    return _by_tree(piece.text, path, end)


def _in_string(piece: Piece, path: Sequence[Node], start: int, end: int) -> UseKind | None:
    if "comment" in path[-1].type:
        return None
    if piece.language == "python" and _is_annotation(piece.text, path):
        return "type"
    if around := tables.INTERPOLATED.get(piece.language):
        before, after = around
        lead = piece.text[max(start - _LOOK_BYTES, 0) : start]
        if before.search(lead) and after.match(piece.text, end):
            return "other"
    return None


def _is_annotation(text: bytes, path: Sequence[Node]) -> bool:
    """Python names a type in a string if it is not defined yet."""
    for node in reversed(path):
        if node.type == "type" and node.parent and node.parent.type != "type_parameter":
            return True
        is_literal = text.startswith((b"Literal", b"t.Literal", b"typing.Literal"), node.start_byte)
        is_value = is_literal and node.type in ("generic_type", "subscript")
        if is_value or node.type in ("call", "block"):
            return False
    return False


def _by_text(text: bytes, end: int) -> UseKind:
    return (
        "call" if _CALLED.match(text, end) else "write" if _ASSIGNED.match(text, end) else "other"
    )


def _by_tree(text: bytes, path: Sequence[Node], end: int) -> UseKind:
    at = len(path) - 1
    while at > 1 and (
        path[at - 1].type in tables.LISTS
        or (path[at - 1].type in tables.PATHS and path[at - 1].end_byte == path[at].end_byte)
        or (path[at - 1].type == "call" and _is_written_member(path[at - 2], path[at - 1], end))
    ):
        at -= 1
    node, parent = path[at], path[max(at - 1, 0)]
    field = _field_of(node, parent)
    places = {parent.type, f"{parent.type}.{field}"}
    value = parent.child_by_field_name("value") if parent.type == "variable_declarator" else None
    if is_required(value, text):
        return "import"
    is_first = node.start_byte == parent.start_byte
    if parent.type == "variable_declaration" and not (is_first and field is None):
        places.clear()  # only in Kotlin is that the variable
    if places & tables.WRITES and field != "value":
        return "write"
    if places & tables.CALLS or (is_first and parent.type in tables.CALLS_OF_FIRST):
        return "call"
    if parent.type == "object_reference":  # in SQL a table's columns follow it in parentheses
        return "call" if path[at - 2].type == "invocation" else "other"
    if _CALLED.match(text, end if parent.type != "generic_name" else parent.end_byte):
        return "call"
    types = {path[-1].type, parent.type, *(each.type for each in path[-4:] if each.type == "type")}
    is_base = parent.type == "argument_list" and path[at - 2].type == "class_definition"
    if types & tables.TYPES or field in tables.TYPE_FIELDS or is_base:
        return "type"
    return "write" if text.startswith((b"++", b"--"), end) else "other"


def _is_written_member(parent: Node, call: Node, end: int) -> bool:
    """Ruby's `a.b = 1` is an assignment to a call."""
    return call.end_byte == end and parent.child_by_field_name("left") == call


def _field_of(node: Node, parent: Node) -> str | None:
    if parent.child_count > _LOOK_BYTES:
        return None
    children = parent.children
    return parent.field_name_for_child(children.index(node)) if node in children else None
