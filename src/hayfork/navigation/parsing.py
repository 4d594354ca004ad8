"""Parsing a file, or in C and C++ only the parts of it that matter."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tree_sitter import Node, Parser, Range

from hayfork.navigation import preprocessor
from hayfork.navigation.definitions import Definition, Scope, defined_by
from hayfork.navigation.source import Source
from hayfork.syntax.definitions import DIALECTS
from hayfork.syntax.grammars import load_grammar

# A tree takes some 30 bytes for each byte parsed.
MAX_PARSED_BYTES = 4 << 20
_READ_BYTES = 16 << 10
_BYTES_PER_PLACE = 150  # classifying one occurrence costs as much as parsing this
_MAX_DEPTH = 1000

# Called with the amount of work ahead, in bytes parsed. It may raise, to end the search.
Meter = Callable[[int], None]


class Step(NamedTuple):
    """A node on the way down a tree."""

    node: Node
    defines: list[Definition]
    scope: Scope  # of its children


@dataclass(slots=True)
class Piece:
    """Part of a file, parsed. Its offsets count from `start`."""

    grammar: str
    start: int
    text: bytes  # as it was parsed
    root: Node
    meter: Meter
    # For C and C++: the text with its macros but no comments or strings, and what they define.
    code: bytes | None = None
    macros: Sequence[Definition] = ()
    _steps: dict[int, Step] = field(default_factory=dict)
    _macro_inputs: dict[int, Node] = field(default_factory=dict)
    _reparsed_bytes: int = 0

    def descend(self, start: int, end: int) -> list[Step]:
        """From the root to the smallest named node that holds a range."""
        steps = [Step(self.root, [], Scope())]
        node: Node | None = self.root
        while node is not None and len(steps) < _MAX_DEPTH:
            leaf = node.named_descendant_for_byte_range(start, end)
            while leaf and node and node != leaf and len(steps) < _MAX_DEPTH:
                if (node := node.child_with_descendant(leaf)) is not None:
                    steps.append(self._step(node, steps[-1].scope))
                    if self._is_macro_input(node) and node.start_byte < start < end < node.end_byte:
                        break
            else:
                break
            assert node
            node = self._macro_input(node)
            steps.append(Step(node, [], steps[-1].scope))
        return steps

    def definitions(self) -> Iterator[Definition]:
        yield from self.macros
        dialect = DIALECTS[self.grammar]
        pending = [(self.root, Scope())]
        while pending:
            self.meter(0)
            parent, scope = pending.pop()
            for node in parent.named_children:
                defined = defined_by(node, scope, dialect, self.text)
                yield from defined
                if self._is_macro_input(node):
                    pending.append((self._macro_input(node), scope))
                elif node.child_count:
                    pending.append((node, scope.inside(node.type, defined, dialect)))

    def _step(self, node: Node, scope: Scope) -> Step:
        if (step := self._steps.get(node.id)) is None:
            dialect = DIALECTS[self.grammar]
            defined = defined_by(node, scope, dialect, self.text)
            step = Step(node, defined, scope.inside(node.type, defined, dialect))
            self._steps[node.id] = step
        return step

    def _is_macro_input(self, node: Node) -> bool:
        """Rust's grammar leaves a macro's input as tokens. In braces it often holds items."""
        if node.type != "token_tree" or self.text[node.start_byte] != ord("{"):
            return False
        # A macro inside another is parsed once more, and each tree is kept.
        has_room = node.id in self._macro_inputs or self._reparsed_bytes < 4 * len(self.text)
        parent = node.parent if has_room and node.named_child_count else None
        return parent is not None and parent.type == "macro_invocation"

    def _macro_input(self, node: Node) -> Node:
        if node.id not in self._macro_inputs:
            first, last = node.children[0], node.children[-1]
            inner = Range(first.end_point, last.start_point, first.end_byte, last.start_byte)
            self._macro_inputs[node.id] = _parse(self.grammar, self.text, self.meter, inner)
            self._reparsed_bytes += node.end_byte - node.start_byte
        return self._macro_inputs[node.id]


def pieces(source: Source, meter: Meter) -> Iterator[Piece | None]:
    """The whole file. None stands for a part that is too large to parse."""
    for span in _spans(source):
        yield _piece(source, span, meter)


def pieces_at(
    source: Source, offsets: Iterator[int], meter: Meter
) -> Iterator[tuple[int, Piece | None]]:
    """Pair each offset (ascending) with the piece that holds it, or None if that is unparsed."""
    spans = _spans(source)
    span, piece = (0, 0), None
    for offset in offsets:
        meter(_BYTES_PER_PLACE)
        if offset >= span[1]:
            if _is_c(source) and (line := preprocessor.define_span(source.data, offset)):
                yield offset, _piece(source, line, meter)
                continue
            span = next(each for each in spans if offset < each[1])
            piece = _piece(source, span, meter)
        yield offset, piece


def _is_c(source: Source) -> bool:
    return source.grammar in ("c", "cpp")


def _spans(source: Source) -> Iterator[tuple[int, int]]:
    return preprocessor.item_spans(source.data) if _is_c(source) else iter([(0, len(source.data))])


def _piece(source: Source, span: tuple[int, int], meter: Meter) -> Piece | None:
    (start, end), grammar = span, source.grammar
    if not grammar or end - start > MAX_PARSED_BYTES:
        return None
    text = source.data[start:end]
    if not _is_c(source):
        # Some grammars need a newline at the end of the file.
        return Piece(grammar, start, text + b"\n", _parse(grammar, text + b"\n", meter), meter)
    prepared = preprocessor.prepare(text, may_be_cpp=grammar == "cpp")
    text = prepared.parsable
    # C and C++ share `.h`, and C may use `new` or `class` as a name.
    may_be_c = source.path.lower().endswith(".h") and not prepared.is_surely_cpp
    root = _parse("c" if may_be_c else grammar, text, meter)
    if may_be_c and root.has_error and not (other := _parse(grammar, text, meter)).has_error:
        root = other
    return Piece(grammar, start, text, root, meter, prepared.code, prepared.definitions)


def _parse(grammar: str, text: bytes, meter: Meter, only: Range | None = None) -> Node:
    parser = Parser(load_grammar(grammar), included_ranges=[only] if only else [])
    size = only.end_byte - only.start_byte if only else len(text)
    meter(size)
    if size <= _READ_BYTES:
        return parser.parse(text).root_node
    failures: list[Exception] = []
    is_parsed = False

    # Between reads other threads get their turn, and the search can be stopped.
    def read(offset: int, _: object) -> bytes:
        try:
            if not failures and not is_parsed:
                meter(0)
        except Exception as error:
            failures.append(error)
        return b"" if failures else text[offset : offset + _READ_BYTES]

    root = parser.parse(read).root_node
    is_parsed = True
    if failures:
        raise failures[0]
    return root
