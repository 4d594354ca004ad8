"""The one finder of definitions, for navigation and for `ask`.

A file is a row of `Piece`s. Each answers from its parse tree where it can, and else from a guess.
"""

import bisect
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

from tree_sitter import Node, Range

from hayfork.syntax import preprocessor
from hayfork.syntax.definitions import Context, Definition, LexicalScope, defined_by
from hayfork.syntax.dialects import DIALECTS
from hayfork.syntax.guessing import guess_definitions
from hayfork.syntax.nodes import FUNCTION_KINDS, VALUE_KINDS
from hayfork.syntax.parsing import MAX_PARSED_BYTES, Meter, Parse, Region, parse
from hayfork.syntax.uses import IMPORTS, NOT_CODE

MAX_DEPTH = 1000
_SMALL_BYTES = 800
_CALLERS = FUNCTION_KINDS | {"macro", "test"}


@dataclass(slots=True)
class Step:
    """A node on the way down a tree."""

    node: Node
    defines: Sequence[Definition]
    scope: LexicalScope  # of its children
    holder: Definition | None = None  # the function that it is in, or else the type or variable
    is_in_import: bool = False
    is_in_error: bool = False
    children: list[Node] | None = None


class Piece:
    """A region of a file, parsed if it can be. Its offsets count from `start`."""

    def __init__(
        self, path: str, data: bytes, region: Region, meter: Meter, parse: Parse = parse
    ) -> None:
        self.start, self.end, self.language = region
        self.text = data[self.start : self.end] + b"\n"  # some grammars need the newline
        self.root: Node | None = None
        self.fault = ""  # why it could not all be parsed, though it has a parser
        # In the C family: the text with macros but no comments or strings, and what they define.
        self.code: bytes | None = None
        self.macros: list[Definition] = []
        self._meter, self._parser, self._reparsed_bytes = meter, parse, 0
        self._macro_inputs: dict[int, Node | None] = {}
        if self.language in DIALECTS:
            self._dialect = DIALECTS[self.language]
            if len(self.text) > MAX_PARSED_BYTES:
                self.fault = f"over {MAX_PARSED_BYTES >> 20} MB"
            elif (root := self._parse(path)) is None:
                self.fault = "too slow to parse"
            else:
                self.root = root
                self._path = [Step(root, (), LexicalScope(), is_in_error=root.is_error)]
        self._is_doubtful = self.root is None or self.root.has_error or self._dialect.misparses
        self._named = {each.name_start: each for each in self.macros}

    def descend(self, start: int, end: int) -> Sequence[Step]:
        """From the root to the smallest named node that holds a range. Empty if there is none.

        It goes on from the last call, whose result it changes, so a file is walked only once.
        """
        if self.root is None:
            return ()
        path = self._path
        while (
            len(path) > 1 and not path[-1].node.start_byte <= start < end <= path[-1].node.end_byte
        ):
            path.pop()
        while len(path) < MAX_DEPTH:
            children = self._children(path)
            at = bisect.bisect(children, start, key=attrgetter("start_byte")) - 1
            if at < 0 or children[at].end_byte < end:
                return path
            path.append(self._step(children[at], path))
        self.fault = "too deeply nested"
        return ()

    def definition_at(self, start: int, end: int) -> Definition | None:
        """The one whose name is, or has, the word in that range."""
        path = self.descend(start, end)
        for at in (start, start - 1, start - 2):  # as in `@@name`
            if (found := self._named.get(at)) and start < found.name_end:
                return found
        if not path or path[-1].is_in_error:
            return self._guesses.get(start)
        # An error also misleads the parser further on, but in C most are only macros.
        is_doubtful = self._is_doubtful and self.language not in ("c", "cpp")
        if is_doubtful and not NOT_CODE.search(path[-1].node.type):
            found = self._guesses.get(start)
            return None if found and found.kind in VALUE_KINDS else found
        return None

    def definitions(self, *, is_quick: bool = False) -> list[Definition]:
        """With the file's offsets, the outer ones first.

        Most of a tree is inside functions. A quick walk skips what is small there.
        """
        path = self._path[:1] if self.root else []
        pending = [iter(self._children(path))] if path else []
        while pending:
            if (node := next(pending[-1], None)) is None:
                del pending[-1], path[-1]
            elif len(path) >= MAX_DEPTH:
                self.fault, self._is_doubtful = "too deeply nested", True
            elif node.child_count:
                size = node.end_byte - node.start_byte
                is_small = is_quick and (self.code is not None or size < _SMALL_BYTES)
                may_define = node.type in self._dialect.rules_by_type
                if is_small and path[-1].scope.is_local and not may_define:
                    continue
                path.append(step := self._step(node, path))
                if step.defines:
                    self._meter(0)
                is_leaf = is_small and (step.scope.is_local or step.is_in_import or _is_value(step))
                pending.append(iter(() if is_leaf else self._children(path)))
        guesses = self._guesses.values() if self._is_doubtful else ()
        found = [
            each for each in guesses if self.definition_at(each.name_start, each.name_end) is each
        ]
        found += self._named.values()
        found.sort(key=lambda each: (each.start, -each.end, each.name_start))
        return [each.moved(self.start) for each in found] if self.start else found

    def holder_at(self, start: int, end: int) -> Definition | None:
        """The function that a word is in, or else the type or variable, but not its own."""
        own = self.definition_at(start, end)
        at = bisect.bisect(self.macros, start, key=attrgetter("start")) - 1
        if at >= 0 and start < self.macros[at].end and self.macros[at] is not own:
            return self.macros[at]
        holders = (step.holder for step in reversed(self.descend(start, end)))
        return next((each for each in holders if each is None or each != own), None)

    def macro_input(self, node: Node) -> Node | None:
        """Rust's grammar leaves a macro's input as tokens. It often holds items or expressions."""
        # A macro inside another is parsed once more.
        is_allowed = node.named_child_count and self._reparsed_bytes <= 8 * len(self.text)
        if is_allowed and node.start_byte not in self._macro_inputs:
            self._reparsed_bytes += node.end_byte - node.start_byte
            first, last = node.children[0], node.children[-1]
            inner = Range(first.end_point, last.start_point, first.end_byte, last.start_byte)
            only = inner if first.type == "{" else node.range
            parsed = self._parser(self.language, self.text, self._meter, only)
            self._macro_inputs[node.start_byte] = parsed
        return self._macro_inputs.get(node.start_byte)

    @functools.cached_property
    def _guesses(self) -> dict[int, Definition]:
        self._meter(len(self.text) // 4)
        return {each.name_start: each for each in guess_definitions(self.language, self.text)}

    def _parse(self, path: str) -> Node | None:
        def parse(language: str) -> Node | None:
            return self._parser(language, self.text, self._meter, None)

        language = self.language
        if language not in ("c", "cpp", "objc"):
            return parse(language)
        prepared = preprocessor.prepare(self.text, language)
        self.text, self.code = prepared.parsable, prepared.code
        self.macros = sorted(prepared.definitions, key=attrgetter("start"))
        # C and C++ share `.h`, and C may use `new` or `class` as a name.
        if language != "cpp" or prepared.is_surely_cpp or not path.lower().endswith(".h"):
            return parse(language)
        root = parse("c")
        other = parse(language) if root and root.has_error else None
        return other if other and not other.has_error else root

    def _step(self, node: Node, path: Sequence[Step]) -> Step:
        above, dialect, node_type = path[-1], self._dialect, node.type
        heading: Node | None = node
        if node_type == dialect.detached_body:
            heading = node.prev_named_sibling
            if heading and heading.type == "method_signature":
                heading = heading.named_child(0)
        defines: Sequence[Definition] = ()
        if heading and heading.type in dialect.rules_by_type:
            parents = [step.node for step in path[:-5:-1]]
            found = defined_by(heading, Context(parents, above.scope, dialect, self.text))
            defines = [self._named.setdefault(each.name_start, each) for each in found]
        holder = above.holder
        if len(defines) == 1 and defines[0].kind != "alias":
            is_local = above.scope.is_local or (holder is not None and holder.kind in _CALLERS)
            holder = defines[0] if defines[0].kind in _CALLERS or not is_local else holder
        return Step(
            node, defines, above.scope.inside(node_type, defines, dialect), holder,
            above.is_in_import or node_type in IMPORTS, above.is_in_error or node_type == "ERROR",
        )  # fmt: skip

    def _children(self, path: Sequence[Step]) -> list[Node]:
        step = path[-1]
        if step.children is None:
            is_input = step.node.type == "token_tree" and path[-2].node.type == "macro_invocation"
            is_braced = is_input and self.text[step.node.start_byte] == ord("{")
            inner = self.macro_input(step.node) if is_braced else None
            step.children = [inner] if inner else step.node.named_children
        return step.children


def _is_value(step: Step) -> bool:
    """In C a variable's declaration may define its type too."""
    if not any(each.kind in VALUE_KINDS and each.role != "mention" for each in step.defines):
        return False
    held = step.node.child_by_field_name("type")
    return not (held and held.child_by_field_name("body"))
