"""A file's nodes, and the names that they bind.

Nothing is worked out for a whole file. To find what a scope binds to a name, only the places in it
with that word are looked at.
"""

import bisect
import functools
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from operator import attrgetter

from tree_sitter import Node

from hayfork.navigation.resolving.imports import ALL, Import, read_imports
from hayfork.navigation.resolving.rules import (
    BODIES,
    FUNCTIONS,
    NAMESPACES,
    NOT_IN_PATTERNS,
    PATTERNS,
    RULES,
    Binder,
    Kind,
    Rules,
)
from hayfork.navigation.source import Source
from hayfork.navigation.uses import is_plain_use
from hayfork.syntax.definitions import Definition, follow
from hayfork.syntax.dialects import DIALECTS
from hayfork.syntax.finder import MAX_DEPTH, Piece
from hayfork.syntax.nodes import FUNCTION_KINDS, SELF, TYPE_KINDS, words
from hayfork.syntax.parsing import Meter

_MAX_LEAD_BYTES = 200
_START = attrgetter("start_byte")
_BETWEEN_NAMES = words(
    "type_arguments template comment line_comment block_comment marker_annotation annotation"
)
_WITH_ARGUMENTS = words("generic_name generic_type template_type template_function template_method")
_DOTS = words(". ?. optional_chain ::")
_PACKAGE = re.compile(rb"(?m)^(?:package|namespace(?=\s+[\w.]+\s*;))[ \t]+([\w.]+)")
_DOTTED = re.compile(rb"\.\w")
_NAMES_A_PATH = re.compile(rb"(?:import|namespace|module)\b[\w., ]*\Z")
_IS_FIELD = re.compile(r"(?:public|private|protected|readonly|override|va[lr])\b")


class Spot:
    """A node that knows its parent and its file. Offsets are the file's."""

    __slots__ = (
        "_made", "_nodes", "end", "index", "node", "parent", "piece", "start", "type", "unit",
    )  # fmt: skip

    def __init__(
        self, node: Node, parent: "Spot | None", index: int, piece: Piece, unit: "Unit"
    ) -> None:
        self.node, self.parent, self.index, self.piece, self.unit = node, parent, index, piece, unit
        self.type = node.type
        self.start, self.end = piece.start + node.start_byte, piece.start + node.end_byte
        self._nodes: list[Node] | None = None  # its children's
        self._made: dict[int, Spot] = {}  # only the children that have been asked for

    @property
    def rules(self) -> Rules:
        return self.unit.rules

    @property
    def key(self) -> tuple[str, int, str]:
        """It stays the same when the file is read again."""
        return self.unit.path, self.start, self.type

    @property
    def text(self) -> str:
        return self.unit.data[self.start : self.end].decode(errors="replace")

    @property
    def field(self) -> str | None:
        return self.parent.node.field_name_for_child(self.index) if self.parent else None

    @property
    def children(self) -> list["Spot"]:
        return list(map(self.child, range(len(self._child_nodes()))))

    @property
    def named(self) -> list["Spot"]:
        nodes = enumerate(self._child_nodes())
        return [self.child(at) for at, node in nodes if node.is_named and not node.is_extra]

    @property
    def last(self) -> "Spot":
        """Its last child."""
        return self.child(len(self._child_nodes()) - 1)

    def child(self, index: int) -> "Spot":
        if (made := self._made.get(index)) is None:
            node = self._child_nodes()[index]
            made = self._made[index] = Spot(node, self, index, self.piece, self.unit)
        return made

    @property
    def above(self) -> "Spot":
        """The parent, or the root itself."""
        return self.parent or self

    @property
    def is_type(self) -> bool:
        types = self.rules.types
        if self.type in BODIES:
            return self.above.type not in types
        if self.type.endswith("_specifier") and not self.node.child_by_field_name("body"):
            return False  # it only refers to one
        return self.type in types

    @property
    def is_scope(self) -> bool:
        if self.type == "parameter_list" and self.rules.family == "c":  # only that of a prototype
            holders = (each for each in self.ancestors() if not each.type.endswith("declarator"))
            return next(holders).type not in FUNCTIONS
        is_block = self.type in self.rules.scopes or self.type in FUNCTIONS
        return is_block or self.parent is None or self.is_type

    @property
    def scope(self) -> "Spot":
        return next((each for each in self.ancestors() if each.is_scope), self)

    @property
    def namespace(self) -> str:
        names = [each.first("name") for each in self.ancestors() if each.type in NAMESPACES]
        inner = ".".join(each.text.replace("::", ".") for each in reversed(names) if each)
        return self.unit.package or inner

    def ancestors(self) -> Iterator["Spot"]:
        spot = self.parent
        while spot:
            yield spot
            spot = spot.parent

    def enclosing(self, types: Container[str]) -> "Spot | None":
        return next((each for each in self.ancestors() if each.type in types), None)

    def holds(self, other: "Spot") -> bool:
        return self.unit is other.unit and self.start <= other.start and other.end <= self.end

    def all(self, paths: str) -> list["Spot"]:
        """`rules` describes the paths."""
        if " & " in paths:
            return [each for path in paths.split(" & ") for each in self.all(path)]
        for path in paths.split():
            spot = self
            while path.startswith("../"):
                spot, path = spot.above, path[3:]
            nodes = follow(spot.node, path.removesuffix("/+"), self.piece.text)
            found = [spot._down_to(node) for node in nodes]
            if path.endswith("/+"):
                siblings = (each.above.children[each.index + 1 :] for each in found)
                found = [later[0] for later in siblings if later]
            if found:
                return found
        return []

    def first(self, paths: str) -> "Spot | None":
        return next(iter(self.all(paths)), None)

    def at(self, offset: int) -> "Spot":
        """The smallest node that holds an offset."""
        spot = self
        for _ in range(MAX_DEPTH):
            if (child := spot._child_at(offset)) is None:
                break
            spot = child
        return spot

    def definition(self) -> Definition | None:
        """What the finder of definitions says that this name defines."""
        piece = self.piece
        found = piece.definition_at(self.start - piece.start, self.end - piece.start)
        return found and found.moved(piece.start)

    def qualifier(self) -> "tuple[str, Spot | None]":
        """The dot before a name, or else an empty text, and what stands before the dot."""
        spot = self
        while spot.index == 0 and spot.above.type in (*_WITH_ARGUMENTS, "qualified_identifier"):
            spot = spot.above
        dot = spot._previous()
        is_arrow = dot is not None and dot.type == "->" and spot.above.type == "field_expression"
        if dot is None or not (dot.type in _DOTS or is_arrow):
            return "", None
        if spot.above.type == "member_binding_expression":  # C#'s `a?.b`
            holders = (each.first("condition") for each in spot.ancestors())
            return ".", next(filter(None, holders), None)
        return dot.type if dot.type in ("::", "->") else ".", dot._previous()

    def _previous(self) -> "Spot | None":
        before = (self.above.child(at) for at in range(self.index - 1, -1, -1))
        return next((each for each in before if each.type not in _BETWEEN_NAMES), None)

    def _child_nodes(self) -> list[Node]:
        if self._nodes is None:
            is_macro = self.type == "token_tree" and self.above.type == "macro_invocation"
            inner = self.piece.macro_input(self.node) if is_macro else None
            self._nodes = [inner] if inner else self.node.children
        return self._nodes

    def _child_at(self, offset: int) -> "Spot | None":
        nodes, offset = self._child_nodes(), offset - self.piece.start
        at = bisect.bisect(nodes, offset, key=_START) - 1
        return self.child(at) if at >= 0 and offset < nodes[at].end_byte else None

    def _down_to(self, node: Node) -> "Spot":
        spot = self
        while spot.node != node and (child := spot._child_at(self.piece.start + node.start_byte)):
            spot = child
        return spot


@dataclass(frozen=True, eq=False)
class Binding:
    name: str
    leaf: Spot
    node: Spot  # the declaration
    kind: Kind
    scope: Spot
    binder: Binder | None = None
    steps: tuple[tuple[str, Spot], ...] = ()  # through a pattern, each with the node it leads to
    imported: Import | None = None

    @property
    def place(self) -> tuple[str, int]:
        return self.leaf.unit.path, self.leaf.start

    @property
    def is_top(self) -> bool:
        return _past_template(self.scope).parent is None

    @functools.cached_property
    def extended(self) -> Spot | None:
        """The type to which a function outside it adds a method, as in Go, Kotlin and C#."""
        if self.kind != "function":
            return None
        if self.leaf.rules.family == "jvm":
            return self.leaf.qualifier()[1]
        return self.node.first(r"receiver/*/type parameters/parameter:0=(?s)this\s.*/type")

    @functools.cached_property
    def is_member(self) -> bool:
        return not self.imported and bool(
            self.scope.is_type
            or self.scope.type == "template_declaration"
            or self.extended
            or self.leaf.qualifier()[0] == "::"
        )

    @property
    def heading(self) -> str:
        """The text before the name, with any decorators."""
        node = self.node.above if self.node.above.type == "decorated_definition" else self.node
        return node.unit.data[node.start : self.leaf.start].decode(errors="replace")


class Unit:
    """A file in a language that has rules."""

    def __init__(self, path: str, source: Source, meter: Meter) -> None:
        self.path, self.source, self.data, self._meter = path, source, source.data, meter
        self.rules = RULES[source.language]
        self._roots: dict[Piece, Spot] = {}
        self._offsets: dict[str, list[int]] = {}
        self._bindings: dict[tuple[Spot | None, str], list[Binding]] = {}
        self._imports: dict[Spot, list[Import]] = {}
        self._bound: dict[int, Binding | None] = {}

    def at(self, offset: int) -> Spot | None:
        """The smallest node there. None if that part of the file is not parsed."""
        piece = self.source.piece_at(offset, self._meter)
        if piece.root is None or RULES.get(piece.language) is not self.rules:
            return None
        if piece not in self._roots:
            self._roots[piece] = Spot(piece.root, None, 0, piece, self)
        return self._roots[piece].at(offset)

    def matches(self, regex: str) -> Iterator[Spot]:
        """The node at the start of each match."""
        found = re.finditer(regex.encode(), self.data) if regex else ()
        return filter(None, (self.at(each.start()) for each in found))

    def offsets(self, name: str, scope: Spot | None = None) -> list[int]:
        if name not in self._offsets:
            self._offsets[name] = [each.start() for each in _word(name).finditer(self.data)]
        every = self._offsets[name]
        if scope is None:
            return every
        return every[bisect.bisect_left(every, scope.start) : bisect.bisect_left(every, scope.end)]

    def leaves(self, name: str, scope: Spot | None = None) -> Iterator[Spot]:
        return filter(None, map(self.at, self.offsets(name, scope)))

    def may_declare(self, name: str) -> bool:
        """At its top level, by the text before each place with the word."""
        return name.encode() in self.data and any(map(self._may_be_top, self.offsets(name)))

    def bindings(self, name: str, scope: Spot | None = None) -> list[Binding]:
        """Those of a scope, or else of the file's top level, in order."""
        scope = scope if scope and scope.parent else None
        if (scope, name) not in self._bindings:
            offsets = self.offsets(name, scope)
            if scope is None and self.rules.family == "go":  # which saves parsing the other items
                offsets = list(filter(self._may_be_top, offsets))
            found = (self.binding_at(at, name) for at in offsets)
            self._bindings[scope, name] = [
                each for each in found if each and (each.scope is scope if scope else each.is_top)
            ]
        return self._bindings[scope, name]

    def binding_at(self, offset: int, name: str) -> Binding | None:
        if offset not in self._bound:
            language, end = self.source.language, offset + len(name.encode())
            is_use = language in ("c", "cpp") and is_plain_use(language, self.data, offset, end)
            is_use = is_use and not self.data.startswith((b",", b")"), end)  # may be a parameter
            leaf = None if is_use or self._is_before_dot(offset, end) else self.at(offset)
            found = (self._imported(leaf, name) or _binding(leaf, name)) if leaf else None
            self._bound[offset] = found
        return self._bound[offset]

    def imports_around(self, leaf: Spot) -> tuple[Spot, list[Import]]:
        """The import statement that a node is in, and what that imports."""
        for spot in leaf.ancestors():
            if "import" in spot.type or spot.type in _MAY_IMPORT:
                if spot not in self._imports:
                    text = self.data[spot.start : spot.end]
                    self._imports[spot] = read_imports(self.rules.family, spot.type, text)
                if self._imports[spot]:
                    return spot, self._imports[spot]
            elif spot.type in FUNCTIONS:
                break
        return leaf, []

    @functools.cached_property
    def wildcards(self) -> list[Binding]:
        statements = dict(map(self.imports_around, self.matches(self.rules.wildcard)))
        return [
            Binding(ALL, node, node, "import", node.scope, imported=each)
            for node, imports in statements.items()
            for each in imports
            if each.local == ALL
        ]

    @functools.cached_property
    def package(self) -> str:
        found = self.rules.family in ("jvm", "go", "csharp") and _PACKAGE.search(self.data)
        return found[1].decode() if found else ""

    def _may_be_top(self, offset: int) -> bool:
        _, newline, lead = self.data[max(offset - _MAX_LEAD_BYTES, 0) : offset].rpartition(b"\n")
        return not newline or re.search(self.rules.top_lead.encode(), lead) is not None

    def _is_before_dot(self, start: int, end: int) -> bool:
        """As `a` in `a.b`, which needs no parse to tell that it declares nothing."""
        is_dotted = _DOTTED.match(self.data, end) is not None
        return is_dotted and not _NAMES_A_PATH.search(self.data, max(start - 200, 0), start)

    def _imported(self, leaf: Spot, name: str) -> Binding | None:
        node, imports = self.imports_around(leaf)
        if found := next((each for each in imports if each.local == name), None):
            return Binding(name, leaf, node, "import", node.scope, imported=found)
        return None


_MAY_IMPORT = words(
    "use_declaration using_directive using_declaration export_statement variable_declarator"
)


@functools.lru_cache(1024)
def _word(name: str) -> re.Pattern[bytes]:
    # The literal comes first, since that makes the search quick.
    word, letter = re.escape(name.encode(errors="replace")), rb"[\w$\x80-\xff]"
    return re.compile(rb"%s(?<!%s%s)(?!%s)" % (word, letter, word, letter))


def _past_template(scope: Spot) -> Spot:
    return scope.scope if scope.type == "template_declaration" else scope


def _binding(leaf: Spot, name: str) -> Binding | None:
    """What a word declares, by the language's binders or else by the finder of definitions."""
    if leaf.end - leaf.start != len(name.encode()) or not leaf.node.is_named:
        return None
    rules, spot, steps = leaf.rules, leaf, []
    while spot.above.type in PATTERNS and spot.field not in NOT_IN_PATTERNS and spot.parent:
        if step := PATTERNS[spot.above.type]:
            steps.append((step, spot))
        spot = spot.above
    node, binder = spot.above, rules.binders.get(spot.above.type)
    if binder and spot not in node.all(binder.name):
        binder = None
    found = None
    if node.type in DIALECTS[leaf.piece.language].rules_by_type and (
        binder is None or "function_declarator" in (leaf.above.type, spot.type)
    ):
        found = leaf.definition()
    is_set = node.type in ("pair", "assignment_expression")
    if found and not found.is_guess and found.kind in FUNCTION_KINDS and not is_set:
        scope = node if node.type in ("function_expression", "generator_function") else node.scope
        return Binding(name, leaf, node, "function", _past_template(scope))
    if found and not found.is_guess and found.kind in TYPE_KINDS and found.role == "definition":
        kind: Kind = "type" if node.is_type else "alias"
        return Binding(name, leaf, node, kind, _past_template(node.scope))
    if leaf.type == "shorthand_property_identifier":  # `{a}` is `{a: a}`
        return Binding(name, leaf, leaf, "value", leaf.above, Binder(value="."))
    if binder is None:
        return None
    is_constant = name[0].isupper() and binder.name == "pattern"
    if rules.family == "rust" and (is_constant or name == "self"):
        return None
    scope = node if node.is_scope and binder.kind in ("value", "parameter") else node.scope
    dot, before = leaf.qualifier()
    if before and before.text in ("exports", "module.exports"):
        return Binding(name, leaf, node, "value", [*leaf.ancestors()][-1], binder)
    if dot == "." and not (before and before.text in SELF):
        return None
    is_field = binder.kind == "parameter" and rules.family == "javascript"
    if dot == "." or (is_field and _IS_FIELD.match(node.text)):
        if (owner := next((each for each in leaf.ancestors() if each.is_type), None)) is None:
            return None
        scope = owner
    return Binding(name, leaf, node, binder.kind, scope, binder, tuple(steps[::-1]))
